"""Running tasks, and paying for them."""
