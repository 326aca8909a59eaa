"""Intervals that learn from matured labels, and how forecasts compare with what happened."""
