"""The keys for prompts, backends and strategies. Each docstring is its entry in the reference."""

from rl.core.schema import Operational
from rl.core.settings import Settings
from rl.methods.scratchpads import Traces
from rl.sampling.settings.backends import Server, Vllm
from rl.sampling.settings.prompt import Prompt, Sampling
from rl.sampling.settings.strategy import Strategy
from rl.tasks.base import AnyTask


class SamplingSettings(Settings):
    """What any step needs that puts problems to a model."""

    task: AnyTask
    """The problems: `{name: ...}`, `{path: ...}`, `{hub: ...}` or `{mix: ...}`."""
    prompt: Prompt = Prompt()
    sampling: Sampling = Sampling()
    traces: Traces = Traces()
    strategy: Strategy = Strategy()
    openai: Operational[Server] = Server()
    vllm: Vllm = Vllm()
