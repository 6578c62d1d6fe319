"""Pull requests, checks, and the two jobs of the action."""
