"""The steps that `pipeline.py` runs: reading blocks, asking the content, placing rows, and joining the results."""
