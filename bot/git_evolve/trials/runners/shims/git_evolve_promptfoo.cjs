// A promptfoo extension that lists the tests, or keeps only those in wanted.json.

const crypto = require("crypto");
const fs = require("fs");
const path = require("path");

const wanted = path.join(process.env.GIT_EVOLVE_SCRATCH, "wanted.json");
const worktree = path.dirname(process.env.GIT_EVOLVE_SCRATCH);

// promptfoo makes paths absolute, and each worktree has another.
const portable = (value) => JSON.stringify(value).replaceAll(`${worktree}/`, "");

// A description names a test if no other has it; else its content does.
function idsOf(tests) {
  const descriptions = tests.map((test) => String(test.description ?? "").trim());
  const counts = new Map();
  descriptions.forEach((text) => counts.set(text, (counts.get(text) ?? 0) + 1));
  return tests.map((test, index) => {
    const text = descriptions[index];
    const hash = crypto.createHash("sha256").update(portable([test.vars, test.assert]));
    return text && counts.get(text) === 1 ? text : `${text} ${hash.digest("hex").slice(0, 12)}`.trim();
  });
}

async function beforeAll({ suite }) {
  if (suite.scenarios?.length) {
    throw new Error("git-evolve cannot pick tests out of `scenarios`. Write them as `tests`.");
  }
  const tests = suite.tests ?? [];
  const ids = idsOf(tests);
  if (!fs.existsSync(wanted)) {
    const lines = tests.map((test, index) => {
      const record = { ...test.vars, assert: test.assert ?? [], id: ids[index] };
      return `\n${process.env.GIT_EVOLVE_MARK} record ${portable(record)}\n`;
    });
    await new Promise((resolve) => process.stdout.write(lines.join(""), resolve));
    process.exit(0);
  }
  const asked = new Set(JSON.parse(fs.readFileSync(wanted, "utf8")));
  const marked = tests.map((test, index) => ({
    ...test,
    metadata: { ...test.metadata, gitEvolveId: ids[index] },
  }));
  const kept = marked.filter((_, index) => asked.delete(ids[index]));
  if (!kept.length) {
    throw new Error("None of the tests that git-evolve asked for is in the config.");
  }
  return { suite: { ...suite, tests: kept } };
}

module.exports = { beforeAll };
