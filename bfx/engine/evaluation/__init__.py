"""Judging a run: performance, error bars, overfitting and leak checks."""
