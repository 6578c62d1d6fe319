# yaml-language-server: $$schema=$schema

# What the bot may edit. Everything else is protected.
harness: $harness

$tasks

$runner
  jobs: $jobs
  ${env}   # it sees no other keys or settings of your environment
  ${copy}   # files that git ignores, for each fresh checkout
  # setup: uv sync   # runs once in each
$grader
# Or {model: claude-sonnet-5-5}, {agent: claude-code}, {command: ./propose.sh}, or external.
proposer: {search: {}}
# instructions: Work on the tool descriptions first.   # for any proposer but `search`

# model: claude-sonnet-5-5   # analyst and critic; without it they are rule-based
# sandbox: {image: python:3.12-slim, network: true}   # Docker, in place of the built-in sandbox
policy: default
budget: {rollouts: 1400, proposals: 70}   # also usd and minutes
