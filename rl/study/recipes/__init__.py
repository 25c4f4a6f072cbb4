"""Recipes: strict models, overrides and validation. Nothing here is slow to import."""
