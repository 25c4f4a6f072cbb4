"""Sampling and grading a model: what an evaluation is, the prompt search and further tries."""
