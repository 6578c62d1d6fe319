"""What the bot keeps in the repository: `git`, then the `journal` on it, then the `state`."""
