"""Random recordings of every kind, with known gaps. The pretrained network learns from these alone."""
