"""A two-sided network that learns to see long gaps from rows removed on purpose."""
