"""Supervised fine-tuning: its data, its trainer, rejection sampling, and new models."""
