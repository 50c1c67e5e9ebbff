"""Files in and out, and model files. `registry.py` lists the readers."""
