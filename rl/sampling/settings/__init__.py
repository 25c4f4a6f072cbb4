"""The keys for prompts, backends and strategies. Each docstring is its entry in the reference."""

from rl.core.schema import Operational
from rl.core.settings import Settings
from rl.sampling.response_format import ResponseFormat
from rl.sampling.settings.backends import Server, Vllm
from rl.sampling.settings.prompt import Prompt, Sampling
from rl.sampling.settings.strategy import Strategy, StrategyRow
from rl.tasks.base import AnyTask


class SamplingSettings(Settings):
    """What any step needs that puts problems to a model."""

    task: AnyTask
    """The problems: `{name: ...}`, `{path: ...}`, `{hub: ...}` or `{mix: ...}`."""
    prompt: Prompt = Prompt()
    sampling: Sampling = Sampling()
    strategy: Strategy = Strategy()
    openai: Operational[Server] = Server()
    vllm: Vllm = Vllm()

    def strategies_used(self) -> list[StrategyRow]:
        """Lists the strategies whose keys the step reads, to run them or to write examples."""
        return [self.strategy.row]

    @property
    def response_format(self) -> ResponseFormat:
        """How responses are laid out. A method that adds keys for this overrides it."""
        return ResponseFormat()
