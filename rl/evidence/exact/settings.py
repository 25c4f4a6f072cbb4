"""The keys of exact pass@k. Each docstring is that key's entry in the reference."""

from pydantic import NonNegativeInt

from rl.evaluation.settings import Eval

SHORT = 16  # tokens. Up to this length, right responses are few enough to add up their chances


class ExactKeys(Eval):
    exact: bool = False
    """Bound each problem's chance of success, for [exact pass@k](evidence.md#exact-passk)."""
    exact_nodes: NonNegativeInt = 8
    """Prefixes that the walk of the token tree may add for each problem."""
