"""The keys of reach and divergence. Each docstring is that key's entry in the reference."""

from rl.evaluation.settings import Eval


class LikelihoodKeys(Eval):
    reach: bool = True
    """Score the trained model's correct samples by their likelihood under the base."""
    divergence: bool = False
    """Measure where the trained model parts from the base: its KL, and the base's ranks."""
