"""The commands by which a person decides something, on the record."""
