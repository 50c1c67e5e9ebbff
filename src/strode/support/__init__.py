"""Small helpers that know nothing of timing."""
