"""The recipe's keys for prompts, backends and strategies."""
