"""Streaming a frozen recogniser that was trained offline, with a generated future and an inferred wait."""
