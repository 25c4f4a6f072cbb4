"""Starts a command on many ranks: with torchrun, and under Slurm."""
