"""A stand-in for GitHub, and the jobs of the action."""
