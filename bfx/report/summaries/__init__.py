"""What each kind of run prints in a terminal."""
