"""What the user knows about time. `registry.py` lists the hints."""
