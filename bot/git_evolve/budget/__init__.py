"""What has been spent, what may still be spent, and what a model call costs."""
