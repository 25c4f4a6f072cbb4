"""The keys of `controls`. Each docstring is that key's entry in the reference."""

from pydantic import PositiveFloat

from rl.core.schema import Config, OneOrMore, Operational
from rl.evaluation.settings import EvaluationSettings
from rl.sampling.settings.prompt import Prompts


class Controls(Config):
    resample: bool = False
    """Sample the base a second time: the gap that chance alone gives."""
    sharpened: bool = False
    """Evaluate the sharpened base: greedy decoding, and power sampling."""
    temperatures: OneOrMore[PositiveFloat] = ()
    """Evaluate the base at the best of these, chosen on the validation split."""
    prompts: Prompts = ()
    """Evaluate the base under each of these: a template, or keys as in `prompt`."""


class ControlsKeys(EvaluationSettings):
    controls: Operational[Controls] = Controls()


def controls_of(settings: EvaluationSettings) -> Controls:
    return settings.keys_of(ControlsKeys).controls
