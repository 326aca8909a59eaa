"""Factors written as text: `syntax` reads it, `compiler` makes a `graph` of `functions` from it."""
