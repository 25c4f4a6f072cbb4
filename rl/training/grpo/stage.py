"""The stage kind `grpo`."""

from collections.abc import Sequence
from functools import partial

from rl.core.plugins import check_arguments
from rl.core.ranks import WORLD, on_first_rank
from rl.core.types import UserError
from rl.evaluation.evaluator import Evaluator
from rl.evaluation.spec import check_training_problems
from rl.sampling.backends.choose import VLLM
from rl.tasks.forms import form_of
from rl.training.grpo.algorithms import leave_one_out, no_advantage
from rl.training.grpo.problems import chosen_problems
from rl.training.grpo.reward import ADDED_TERMS, reward_terms
from rl.training.grpo.settings import GrpoSettings
from rl.training.grpo.trl_options import trl_options
from rl.training.kinds import Kind
from rl.training.sharding import check_whole_groups


def check_extensions(run: GrpoSettings) -> None:
    """The user's functions and TRL options, which do not depend on the machine or its ranks."""
    trl_options(run.train)
    for name in run.reward.custom:
        form_of(name)
    if run.train.advantage:
        check_arguments(run.train.advantage, "rewards", "correct")


def check_rollouts(settings: GrpoSettings) -> None:
    rollouts, vllm = settings.train.rollouts, settings.vllm
    backend = settings.train.rollout_backend
    if settings.train.stratified and not settings.uses_tree:
        raise UserError(
            "train.stratified needs the token tree, and train.engine is stock. "
            "Set train.stratified=false."
        )
    if not backend.uses_vllm:
        return
    if settings.train.stratified:
        raise UserError(
            f"train.stratified needs our own sampler, and train.rollouts is {rollouts}. "
            "Set train.stratified=false, or train.rollouts=local."
        )
    if settings.strategy.uses_tools:
        raise UserError(
            f"train.rollouts is {rollouts}, where all ranks sample in step, and with tools each "
            "takes its own number of turns. Set train.rollouts=local."
        )
    VLLM.check("train.rollouts", rollouts, {"train.temperature": settings.train.temperature})
    if backend.is_remote and not vllm.url:
        raise UserError(
            "train.rollouts is vllm-server, but vllm.url is not set. "
            "Set it to where `vllm serve` listens, as in vllm.url=http://HOST:PORT."
        )
    if backend.is_colocated and WORLD % vllm.tensor_parallel:
        raise UserError(
            f"vllm.tensor_parallel ({vllm.tensor_parallel}) must divide the number of ranks "
            f"({WORLD}). Lower it, or start more ranks with `rlvr launch`."
        )


def _check_answers(run: GrpoSettings) -> None:
    """Refuses problems with no answers, if any part of training goes by correctness."""
    train = run.train
    by_rewards_alone = train.method.advantage in (None, leave_one_out, no_advantage)
    uses = {
        "reward.correct": (run.reward.correct, "0"),
        "train.algorithm": (not by_rewards_alone, "grpo"),
        "train.rounds": (train.rounds > 1, "1"),
        "train.advantage": (train.advantage, "null"),
        "train.curriculum": (train.curriculum, "false"),
        "train.pass_rate": (train.pass_rate, "null"),
        "prompt.shots": (run.prompt.shots, "0"),
    }
    for key, (is_used, off) in uses.items():
        if is_used:
            run.task.check_answers("train", key, f"set {key}={off}")
    if train.validate_every:
        run.task.check_answers("validation", "train.validate_every", "set train.validate_every=0")


def _check(runs: Sequence[GrpoSettings]) -> None:
    for run in runs:
        check_rollouts(run)
        if run.train.engine == "stock":
            on_first_rank(check_whole_groups)(run.train)
        for name, term in ADDED_TERMS.items():
            if getattr(run.reward, name):
                term.check(run)
        check_extensions(run)
    check_training_problems(runs)
    for run in runs:
        reward_terms(run)  # it refuses a function that needs a column which the problems lack
        _check_answers(run)


def _make(settings: GrpoSettings, evaluator: Evaluator) -> None:
    from rl.training.grpo.setup import prepare
    from rl.training.loop import train_model

    train_model(settings, partial(prepare, chosen_problems(settings, evaluator)), evaluator.tracker)


# The base's samples show early whether RL has a chance.
GRPO = Kind(
    "policy",
    GrpoSettings,
    _make,
    models=("train.teacher",),
    check=_check,
    base_first=True,
)
