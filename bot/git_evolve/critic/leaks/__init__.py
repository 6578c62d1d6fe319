"""Finding what points to one task in the text that a diff adds. Start at `index.py`."""
