"""Joining the sources of evidence into one fitted model."""
