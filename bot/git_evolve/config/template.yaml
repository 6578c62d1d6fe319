# What the bot may edit. Everything else is protected.
harness: $harness

tasks:
  file: $tasks   # split by a stable hash; or give evolve, dev and heldout files
  # private: [answer]   # fields that never reach a proposer

# Reads lines like   {"id": "t7", "trial": 0, "seed": 5121, "task": {...}}
# and writes         {"id": "t7", "trial": 0, "score": 1.0, "tokens": 1830, "usd": 0.02}
runner:
  command: $runner
  jobs: 4
  # env: [OPENAI_API_KEY]   # it sees no other keys or settings of your environment

# Or {model: claude-sonnet-5-5}, or {command: ./propose.sh}.
proposer: {search: {}}

# model: claude-sonnet-5-5   # analyst and critic; without it they are rule-based
# sandbox: {image: python:3.12-slim, network: true}   # without it, candidates run as you
policy: default
budget: {rollouts: 1400, proposals: 70}   # also usd and minutes
