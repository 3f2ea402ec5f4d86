"""Plain results in; JSON values, sentences, charts and pages out. Nothing here imports JAX."""
