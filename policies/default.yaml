# Search boldly, promote on proof. docs/policies.md has the method, and docs/benchmarks.md the
# measurements.
extends: rrsi

rounds: null
rollouts_per_task: 20         # the budget is 20 (evolve + dev), unless budget.rollouts is set
candidates: 1
parent: stack                 # build on the survivors; `incumbent` proves each by itself

curriculum:
  kind: survey                # run every task once, then aim at the widest failure pattern
  batch: 3
  phases: false

steering:
  stall_window: 12            # rounds without a survivor
  prune_window: 12

critic:
  smoke_tasks: 0              # a candidate's first trials are as few as a smoke test's

stack:
  proof_share: 0.26           # of the budget, kept back for the proof
  check_every: 9              # survivors between two checks for harm
  max_size: 20                # a stack this high is proved before the budget ends

gate:
  kind: sequential
  error_rate: 0.05            # how often one comparison may accept, or reject, an unchanged harness
  run_error_rate: 0.10        # how often a whole run may promote anything falsely
  margin: 0.05                # the score that a saving in tokens may put at risk, in all
  max_rollouts: 480           # for one comparison, both sides counted, unless the budget gives more
  max_token_growth: 0.5       # at most 50% more tokens than at the run's start
