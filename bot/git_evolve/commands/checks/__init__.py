"""What `check` tries, beyond running a task."""
