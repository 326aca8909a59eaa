"""The torch networks and their one training loop. Only fitting a model imports this package."""
