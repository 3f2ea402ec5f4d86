"""Regret without sampling. `docs/method.md` derives the formulas."""
