"""Samplers: each implements `rl.core.types.Sampler`."""
