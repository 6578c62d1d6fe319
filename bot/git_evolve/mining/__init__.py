"""Making tasks for a coding agent from the commits of a repository."""
