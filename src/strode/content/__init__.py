"""What the content says about each gap: a folder for each source, and their calibration."""
