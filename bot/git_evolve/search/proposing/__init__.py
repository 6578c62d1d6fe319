"""Getting a draft: what the proposer is told, what it may look at and try, and its repairs."""
