# Test many edits at once, and promote on proof. docs/policies.md has the method, and
# docs/benchmarks.md the measurements.
extends: rrsi

rounds: null
rollouts_per_task: 20         # the budget is 20 (evolve + dev), unless budget.rollouts is set
candidates: 1
parent: leaders               # draft on the edits that look best; `incumbent` drafts on the branch

curriculum:
  kind: survey                # run the tasks once, then aim at the widest failure pattern
  batch: 5                    # failures shown for one proposal
  phases: false

steering:
  stall_window: 12            # rounds without a new leader
  prune_window: 12

critic:
  smoke_tasks: 0              # a candidate's first mix is its smoke test

mixes:                        # every constant that was tuned in the arena benchmark
  survey_share: 0.05          # of the budget, at most, to run the evolve tasks once
  proof_share: 0.2            # of the budget, at most, kept back for the proof
  drafting_share: 0.15        # of the search, by when the last proposal is drafted
  kept_out_share: 0.5         # of the tasks, kept from proposers and mixes for the proof
  rollouts_per_candidate: 7   # the search drafts no more candidates than it has these for
  rollouts_per_task: 4        # and uses no more tasks than it has these for
  tasks_per_mix: 8            # at most; fewer where the budget is small for the number of proposals
  undecided: 30               # the most candidates that are switched on and off at a time
  aimed_effect: 0.1           # the first guess at what an edit adds on the tasks that it aims at
  aimed_spread: 0.25          # the standard deviation of that guess
  broad_spread: 0.04          # the same for what it adds on other tasks, where the guess is 0
  luck: 0.05                  # the variance of one edit's luck on one task, against the noise
  noise_floor: 0.4            # a task that has never varied keeps this share of the mean noise
  least_gain: 0.002           # what an edit must gain beyond its cost, to be worth reading and keeping

gate:
  kind: sequential
  error_rate: 0.05            # how often a review may accept an unchanged harness; a proof, twice that
  run_error_rate: 0.10        # how often a whole run may promote anything falsely
  free_token_growth: 0
  token_growth_per_gain: 20   # a point is worth 20% more cost, unless evolve.yaml sets point_worth
  margin: 0.05                # the most score that a saving may put at risk, however large it is
  max_rollouts: 480           # for one comparison, both sides counted, unless the budget gives more
  max_token_growth: 0.5       # at most 50% more tokens than at the run's start
