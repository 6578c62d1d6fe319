"""Failure patterns: finding the causes that failing tasks share, and choosing one to work on."""
