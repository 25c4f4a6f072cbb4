"""GRPO and its variants, on TRL. `trainer.py` holds one step from top to bottom."""
