name: git-evolve
description: Improves an LLM agent's harness on a schedule, or reviews a change to it.
branding: {icon: git-branch, color: blue}

inputs:
  mode:
    description: "`evolve` or `review`."
    required: true
  token:
    description: Pushes the bot's refs, and writes pull requests, comments and checks.
    default: ${{ github.token }}
  config:
    description: The agent's evolve.yaml, if it is not the one at the repository's root.
  minutes:
    description: The most time that this job spends.
  queue-minutes:
    description: The most time for a review in a merge queue. Keep it below the queue's timeout.
    default: "45"
  usd:
    description: The most dollars that this job spends.
  name:
    description: The run to evolve.
    default: main
  rounds:
    description: The most rounds that this job plays.
  each:
    description: "`held`, `accepted` or both: such candidates get pull requests of their own too."
  include:
    description: Paths outside the harness, separated by spaces, whose changes a review measures too.
  require-gain:
    description: Fail a review that is inconclusive.
    default: "false"
  reuse-hours:
    description: A review reuses the trials that another took of its base this recently.
    default: "24"
  traces:
    description: Push and fetch traces too. Whoever can read the repository can read them.
    default: "false"
  push-seconds:
    description: The least time between two pushes of progress.
    default: "60"
  python:
    description: Python 3.11 or later, for the bot itself.
    default: python3
  extras:
    description: The bot's extras to install, such as `bedrock` or `vertex`.

outputs:
  verdict:
    description: The review's verdict; or whether this job's evolving `accepted` anything.
    value: ${{ steps.work.outputs.verdict }}
  commit:
    description: The reviewed commit, or the tip of the evolution branch.
    value: ${{ steps.work.outputs.commit }}
  pull-request:
    description: The number of the pull request, if there is one.
    value: ${{ steps.work.outputs.pull-request }}
  rollouts:
    description: Rollouts spent by the review, or by this job's search and test.
    value: ${{ steps.work.outputs.rollouts }}
  usd:
    description: Their cost, as far as it is known.
    value: ${{ steps.work.outputs.usd }}
  report:
    description: The path of the run's report, which is also uploaded as an artifact.
    value: ${{ steps.work.outputs.report }}
  bundle:
    description: The path of the records that could not be pushed, which are also an artifact.
    value: ${{ steps.rescue.outputs.bundle }}

runs:
  using: composite
  steps:
    - name: Install git-evolve
      shell: bash
      env:
        EVOLVE_PYTHON: ${{ inputs.python }}
        EVOLVE_EXTRAS: ${{ inputs.extras }}
      run: |
        if [ ! -e "$RUNNER_TEMP/git-evolve/bin/git-evolve" ]; then
          "$EVOLVE_PYTHON" -I -m venv "$RUNNER_TEMP/git-evolve"
          "$RUNNER_TEMP/git-evolve/bin/pip" install --quiet \
            "$GITHUB_ACTION_PATH${EVOLVE_EXTRAS:+[$EVOLVE_EXTRAS]}"
        fi

    - name: Run git-evolve
      id: work
      shell: bash
      env:
        EVOLVE_TOKEN: ${{ inputs.token }}
        EVOLVE_MODE: ${{ inputs.mode }}
        EVOLVE_CONFIG: ${{ inputs.config }}
        EVOLVE_NAME: ${{ inputs.name }}
        EVOLVE_MINUTES: ${{ inputs.minutes }}
        EVOLVE_QUEUE_MINUTES: ${{ inputs.queue-minutes }}
        EVOLVE_USD: ${{ inputs.usd }}
        EVOLVE_ROUNDS: ${{ inputs.rounds }}
        EVOLVE_EACH: ${{ inputs.each }}
        EVOLVE_INCLUDE: ${{ inputs.include }}
        EVOLVE_REQUIRE_GAIN: ${{ inputs.require-gain }}
        EVOLVE_REUSE_HOURS: ${{ inputs.reuse-hours }}
        EVOLVE_TRACES: ${{ inputs.traces }}
        EVOLVE_PUSH_SECONDS: ${{ inputs.push-seconds }}
      run: exec bash "$GITHUB_ACTION_PATH/action.sh" "$EVOLVE_MODE"

    - name: Upload the report
      if: steps.work.outputs.report != ''
      # A full quota, or a server without artifacts, takes nothing from the work that is pushed.
      continue-on-error: true
      uses: actions/upload-artifact@v7
      with:
        name: git-evolve-report-${{ steps.work.outputs.run }}
        path: ${{ steps.work.outputs.report }}
        overwrite: true

    # A cancelled step gets ten seconds, which may be too few for its own last push.
    - name: Push what was paid for
      id: rescue
      if: cancelled() || failure()
      shell: bash
      env:
        EVOLVE_TOKEN: ${{ inputs.token }}
        EVOLVE_CONFIG: ${{ inputs.config }}
        EVOLVE_TRACES: ${{ inputs.traces }}
      run: exec bash "$GITHUB_ACTION_PATH/action.sh" sync

    # An upload has credentials of its own, so it works after the token has expired.
    - name: Upload what could not be pushed
      if: always() && steps.rescue.outputs.bundle != ''
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.rescue.outputs.artifact }}
        path: ${{ steps.rescue.outputs.bundle }}
