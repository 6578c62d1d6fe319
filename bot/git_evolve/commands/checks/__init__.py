"""What `check` tries: the runner, the grader and the models."""
