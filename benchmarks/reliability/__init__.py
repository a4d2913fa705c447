"""Long runs, kills and installation."""
