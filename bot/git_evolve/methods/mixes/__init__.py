"""The default policy: run random merges of candidates, estimate their effects, prove the best."""
