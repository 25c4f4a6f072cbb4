"""Shojaee et al.'s four puzzles, each with an exact simulator. Any legal solution counts."""
