"""Controls: the base again, in ways that could explain a gap without any training."""
