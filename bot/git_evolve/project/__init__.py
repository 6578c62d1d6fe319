"""The user's project at the trusted commit: its config, its tasks and its harness."""
