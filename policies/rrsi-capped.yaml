# RRSI with a cap on token growth against the run's start.
extends: rrsi
gate:
  max_token_growth: 0.5
