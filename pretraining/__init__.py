"""How the shipped weights are made. `make weights` runs this, and it is no part of the wheel."""
