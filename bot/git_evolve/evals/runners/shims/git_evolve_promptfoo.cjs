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

// A value with the text of the files that it names, which may be scripts that read variables.
function withFiles(value) {
  const flag = process.argv.findIndex((word) => word === "-c" || word === "--config");
  const folders = [".", path.dirname(flag < 0 ? "." : process.argv[flag + 1])];
  const names = new Set(JSON.stringify(value).match(/(?<=file:\/\/)[^":]+/g));
  const files = [...names].flatMap((name) => folders.map((folder) => path.resolve(folder, name)));
  const found = files.filter((file) => fs.statSync(file, { throwIfNoEntry: false })?.isFile());
  return [value, found.map((file) => fs.readFileSync(file, "utf8"))];
}

// What reads the tests' variables, from which the bot works out those that hold an answer.
function readersOf(suite) {
  const tests = [suite.defaultTest ?? {}, ...(suite.tests ?? [])];
  const checks = tests.map((test) => [test.assert, test.options?.rubricPrompt, test.options?.transform]);
  return { prompts: (suite.prompts ?? []).map((prompt) => prompt.raw), checks: withFiles(checks) };
}

async function beforeAll({ suite }) {
  if (suite.scenarios?.length) {
    throw new Error("git-evolve cannot pick tests out of `scenarios`. Write them as `tests`.");
  }
  const tests = suite.tests ?? [];
  const ids = idsOf(tests);
  if (!fs.existsSync(wanted)) {
    const records = tests.map((test, index) => ({ ...test.vars, assert: test.assert ?? [], id: ids[index] }));
    const lines = [readersOf(suite), ...records].map(
      (record) => `\n${process.env.GIT_EVOLVE_MARK} record ${portable(record)}\n`,
    );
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
