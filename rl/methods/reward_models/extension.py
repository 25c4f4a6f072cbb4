"""What this folder adds to the core."""

from rl.methods.reward_models.stage import REWARD_MODEL
from rl.training.kinds import KINDS


def register() -> None:
    KINDS["reward-model"] = REWARD_MODEL
