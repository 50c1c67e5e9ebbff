"""The map from one clock to another."""
