name: Evolve review$title
on: [pull_request, merge_group]
permissions: {}
concurrency:
  group: git-evolve-review$group-${{ github.ref }}
  cancel-in-progress: true
jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: write # the journal, so that no rollout is paid for twice
      pull-requests: write
      checks: write
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      # Install what your runner needs here.
      - id: review
        uses: $action
        with: {mode: review, minutes: 100, usd: $usd$config}
        $env
