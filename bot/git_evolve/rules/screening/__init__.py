"""What is wrong with a diff, before anything is run."""
