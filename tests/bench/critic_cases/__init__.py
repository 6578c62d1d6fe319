"""The edits that the critic's benchmark screens."""
