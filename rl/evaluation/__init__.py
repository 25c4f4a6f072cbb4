"""Sampling and grading a model, and the evidence that needs a model: controls, reach, budgets."""
