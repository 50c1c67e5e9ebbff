"""Figures, the self-check and the page that holds them."""
