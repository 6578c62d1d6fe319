"""Who drafts edits: a model, a command, or a search over declared settings."""
