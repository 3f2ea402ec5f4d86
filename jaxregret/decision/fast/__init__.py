"""Regret without sampling, for arms with enough buyers to be bell-shaped. See `docs/method.md`."""
