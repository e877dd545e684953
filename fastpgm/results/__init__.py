"""The catalogue of figures and tables."""
