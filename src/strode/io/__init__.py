"""Reading and writing tables, arrays and model files."""
