about: >
  A 135M-parameter model routes each message to one tool. It follows examples far better than
  instructions. The runner calls Router(model).route(messages) in agent/router.py.
harness: [agent/]
tasks:
  evolve: evals/evolve.jsonl
  dev: $dev
  heldout: evals/heldout.jsonl
  private: [label]
runner:
  command: [$python, evals/run.py]
  depends: [evals/model.py]
  env: ["HF_*"]
  jobs: 2
sandbox: {read: [$cache]}   # where the model is kept
$proposer
policy: {extends: $policy, rounds: $rounds}
