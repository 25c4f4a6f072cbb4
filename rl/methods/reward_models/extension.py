"""What this folder adds to the core."""

from rl.core.key_rules import COUNT_LIMITS, NEEDS, Need
from rl.core.store.layout import PREPARED
from rl.core.store.ownership import FIELDS
from rl.core.types import RewardModel
from rl.methods.reward_models.files import LABELS, RATINGS
from rl.methods.reward_models.section import SCORES, reward_model_section
from rl.methods.reward_models.stage import REWARD_MODEL
from rl.sampling.strategies.scoring import REWARD_MODEL_LOADERS
from rl.training.kinds import KINDS
from rl.verdict.readers.hooks import RUN_DATA
from rl.verdict.report.topic import TOPICS, Topic


def _load(folder: str) -> RewardModel:
    from rl.methods.reward_models.scorer import shared_reward_model

    return shared_reward_model(folder)


def register() -> None:
    REWARD_MODEL_LOADERS.append(_load)
    KINDS["reward-model"] = REWARD_MODEL
    COUNT_LIMITS["rollouts"] = 10**5
    NEEDS.append(
        Need(
            "reward_model.rollouts reward_model.soft",
            "reward_model.labels=rollouts",
            lambda recipe: recipe.reward_model.labels == "rollouts",
        )
    )
    PREPARED.append(LABELS)
    FIELDS[LABELS] = {"key", "share"}
    FIELDS[RATINGS] = {"problem_id", "scores", "labels"}
    RUN_DATA.append(SCORES)
    TOPICS.append(Topic(of_run=reward_model_section))
