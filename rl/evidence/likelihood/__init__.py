"""How likely the base itself was to write the trained model's samples."""
