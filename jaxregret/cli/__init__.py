"""The command line. It owns stdout, exit codes, and JAX's options and cache."""
