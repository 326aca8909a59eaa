"""Judging factors one by one, with no model: `outcomes` is what they predict, and `tables` the result."""
