import assert from "node:assert";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";

const script = "import sys, agent; print(agent.answer(sys.argv[1]))";

for (const line of readFileSync("evals/tasks.jsonl", "utf8").trim().split("\n")) {
  const task = JSON.parse(line);
  test(task.id, () => {
    const reply = execFileSync("python3", ["-c", script, task.word], { stdio: "pipe" });
    assert.equal(`replied ${String(reply).trim()}`, `replied ${task.answer}`);
  });
}
