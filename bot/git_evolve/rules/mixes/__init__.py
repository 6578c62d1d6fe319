"""The statistics of mixes: which candidates to run together, and what each of them does."""
