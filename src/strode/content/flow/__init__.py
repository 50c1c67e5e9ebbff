"""Evidence from a neural ODE that predicts the next rows at every possible gap."""
