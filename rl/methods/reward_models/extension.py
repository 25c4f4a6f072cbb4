"""What this folder adds to the core."""

from rl.core.key_rules import COUNT_LIMITS, NEEDS, Need
from rl.methods.reward_models.stage import REWARD_MODEL
from rl.training.kinds import KINDS


def register() -> None:
    KINDS["reward-model"] = REWARD_MODEL
    COUNT_LIMITS["rollouts"] = 10**5
    NEEDS.append(
        Need(
            "reward_model.rollouts reward_model.soft",
            "reward_model.labels=rollouts",
            lambda recipe: recipe.reward_model.labels == "rollouts",
        )
    )
