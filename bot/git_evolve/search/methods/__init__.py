"""One folder for each method. Its `PARTS` lists what it offers to policies."""
