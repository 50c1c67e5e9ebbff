"""Evidence from frames, by following points with optical flow."""
