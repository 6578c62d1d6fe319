"""Rollouts on a Ray cluster. Import its modules only where one is configured."""
