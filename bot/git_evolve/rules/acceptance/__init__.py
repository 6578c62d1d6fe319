"""Whether figures are good enough to keep a candidate."""
