"""A network that was trained once, on simulations, and reads any table with no training of its own."""
