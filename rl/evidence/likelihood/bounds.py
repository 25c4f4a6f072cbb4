"""From the base's log-probability of the right texts seen, to bounds on the tries it needs."""

import math

LN_10 = math.log(10)


def log10_tries(log_mass: float) -> float:
    """The bound on the expected tries, as a power of ten: a long text's overflows a float."""
    return max(-log_mass, 0) / LN_10


def probably_solved(log_mass: float, tries: int) -> bool:
    """Whether these texts alone give an even chance of a success in that many tries."""
    return log_mass >= math.log(-math.expm1(-math.log(2) / tries))
