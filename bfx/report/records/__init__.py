"""What each kind of run holds, and what that says in words. Pages and the terminal read these."""
