"""What is worked out from decisions: intervals, checks, sweeps, test sizes and learned priors."""
