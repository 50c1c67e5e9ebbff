"""Which stretch of which audio file holds which words."""
