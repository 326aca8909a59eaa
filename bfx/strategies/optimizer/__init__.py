"""The optimiser: one bar's problem, its solver, and the policy that poses it bar by bar."""
