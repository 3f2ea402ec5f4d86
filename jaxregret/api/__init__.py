"""The product's steps in their order, for Python and for the command alike."""
