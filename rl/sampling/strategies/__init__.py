"""How one attempt at a problem is made, and the scheduler that drives many at once."""
