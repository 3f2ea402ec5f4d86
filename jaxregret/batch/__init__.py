"""Many campaigns at once, from NumPy: chunks, devices, grids and searches."""
