const { spawnSync } = require("child_process");

const script = "import sys, agent; print(agent.answer(sys.argv[1]))";

module.exports = class {
  id() {
    return "reverser";
  }

  async callApi(prompt, { vars }) {
    const done = spawnSync("python3", ["-c", script, vars.word], { encoding: "utf8" });
    if (done.status) {
      return { error: done.stderr.trim().split("\n").pop() };
    }
    return { output: `replied ${done.stdout.trim()}`, tokenUsage: { total: 100 }, cost: 0.01 };
  }
};
