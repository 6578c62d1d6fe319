"""Prompts that are written inside a file of tests, where only they may be edited."""
