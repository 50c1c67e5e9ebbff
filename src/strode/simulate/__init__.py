"""Recordings whose times are known."""
