"""Evidence from a linear autoregression, for a steady clock."""
