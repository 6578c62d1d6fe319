"""Git itself: objects, refs, worktrees and remotes. Nothing here knows of runs."""
