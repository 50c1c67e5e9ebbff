"""Values at times where there is no row: between the rows, and after the last."""
