"""Evidence from frames: points followed from gap to gap, and a steady current that carries the picture."""
