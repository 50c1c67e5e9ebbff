"""Generative models of the signal, and the evidence on gaps that their predictions give."""
