"""What WAV and FLAC files hold beside their samples, which libsndfile does not copy."""
