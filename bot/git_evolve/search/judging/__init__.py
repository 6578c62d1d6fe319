"""From trials to a verdict, for `run`, `review`, `approve` and `rejudge` alike."""
