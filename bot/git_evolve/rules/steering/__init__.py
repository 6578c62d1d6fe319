"""What the next proposal aims at, and how much it may change."""
