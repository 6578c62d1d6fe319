"""Telling an outage, which is never scored, from a failure of the agent, which scores 0."""
