"""Many campaigns at once, from NumPy: chunks, devices, and the ladder of resolutions."""
