"""Unreliable timestamps."""
