"""What a model may hand work to: a calculator, sandboxed Python, and users' functions."""
