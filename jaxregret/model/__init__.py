"""The records, their rules and the closed forms. Nothing here needs JAX."""
