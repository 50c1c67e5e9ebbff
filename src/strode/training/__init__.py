"""The training loop, and the rows that are kept out of it."""
