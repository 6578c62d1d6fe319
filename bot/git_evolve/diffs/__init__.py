"""Merging and describing changes to text."""
