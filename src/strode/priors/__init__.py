"""Priors on the gaps between rows, one law to a file."""
