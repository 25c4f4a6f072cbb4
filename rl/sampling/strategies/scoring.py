"""How a strategy gets a reward model, and one score from it for a whole response."""

import math
from collections.abc import Callable, Sequence

from rl.core.types import RequestGenerator, RewardModel, RewardRequest, UserError
from rl.sampling.strategies.context import StrategyContext

AGGREGATES: dict[str, Callable[[Sequence[float]], float]] = {
    "min": min,
    "product": math.prod,
    "last": lambda scores: scores[-1],
}
# The method that trains reward models adds the function that loads one from its folder.
REWARD_MODEL_LOADERS: list[Callable[[str], RewardModel]] = []


def load_reward_model(folder: str) -> RewardModel:
    if not REWARD_MODEL_LOADERS:
        raise UserError("strategy.reward_model is set, and no method here can load one. Unset it.")
    return REWARD_MODEL_LOADERS[0](folder)


def score_responses(
    context: StrategyContext, texts: Sequence[str]
) -> RequestGenerator[list[float]]:
    # An ORM's or a value model's last score covers the whole response. A PRM judges each step.
    is_prm = context.reward_model and context.reward_model.labels in ("exact", "file")
    aggregate = AGGREGATES[context.settings.score or ("min" if is_prm else "last")]
    replies = yield [RewardRequest(context.problem, context.response(text)) for text in texts]
    return [aggregate(reply.scores[1:] or [0.0]) for reply in replies]
