"""Running random merges of candidates, for the default policy and for `audit`."""
