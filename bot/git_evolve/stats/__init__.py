"""Statistics, as pure functions: what the trials show, and whether that is enough to accept."""
