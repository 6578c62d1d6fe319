"""What trials depend on beyond the config, and whether stored ones are still true."""
