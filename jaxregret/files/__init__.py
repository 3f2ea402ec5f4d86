"""Users' files in, plain records and NumPy arrays out, and back. Nothing here imports JAX."""
