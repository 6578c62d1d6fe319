"""The scheduler: one queue of rollouts, and the processes that work it off."""
