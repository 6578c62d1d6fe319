about: >
  A 135M-parameter model routes each message to one tool. It follows examples far better than
  instructions. The runner calls Router().route(message) in agent/router.py.
harness: [agent/]
tasks:
  evolve: evals/evolve.jsonl
  dev: $dev
  heldout: evals/heldout.jsonl
  private: [label]
runner:
  function: evals.run:solve
  command: [$python]
  jobs: 2
  usd_per_rollout: 0
  persistent: true   # importing openai takes a second
  env:   # `git evolve demo --serve .` serves the model here
    - OPENAI_BASE_URL=$url
    - OPENAI_API_KEY=none
$proposer
policy: {extends: $policy, rounds: $rounds}
