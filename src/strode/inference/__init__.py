"""The posterior over gaps and over positions in time, and its intervals."""
