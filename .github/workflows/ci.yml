name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          # The last is the default; Harbor needs the first.
          python-version: |
            3.12
            3.11
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          package-manager-cache: false
      - run: .ci/run
