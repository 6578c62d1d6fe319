"""What the commands print and write for people to read. Nothing here changes a run."""
