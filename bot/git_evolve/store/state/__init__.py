"""What follows from the journal: a run's state, its notes and its branches."""
