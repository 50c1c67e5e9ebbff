"""A batched integrator in which every sample has its own time span."""
