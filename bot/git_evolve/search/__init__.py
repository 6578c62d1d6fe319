"""The one loop, and the three parts that a policy gives it."""
