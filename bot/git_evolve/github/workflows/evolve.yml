name: Evolve$title
on:
  schedule: [{cron: "17 3 * * 1"}]
  workflow_dispatch:
permissions: {}
concurrency: {group: git-evolve$group}
jobs:
  evolve:
    runs-on: ubuntu-latest
    timeout-minutes: 330
    permissions:
      contents: write # the journal, the notes and $branch
      pull-requests: write
      checks: write
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      # Install what your runner needs here.
      - id: evolve
        uses: $action
        with: {mode: evolve, minutes: 300, usd: $usd$config}
        $env
