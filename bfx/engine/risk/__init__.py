"""The factor risk model: how names move together, from past returns alone."""
