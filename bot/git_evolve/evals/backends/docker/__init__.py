"""The Docker sandbox. Import its modules only where one is configured: the SDK loads slowly."""
