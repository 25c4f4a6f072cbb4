"""The probe's key. Its docstring is its entry in the reference."""

from rl.evaluation.settings import Eval


class ProbeKeys(Eval):
    probe: bool = False
    """Corrupt and cut the trained model's chain of thought, to see whether its answer follows."""
