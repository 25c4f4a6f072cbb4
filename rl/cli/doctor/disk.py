"""The disk that a run needs, in bytes."""

from rl.core.store.checkpoints import KEPT
from rl.evaluation.evidence import asked_for
from rl.training.memory import Parts, Workload

BYTES_A_SAMPLED_TOKEN = 10  # its text and its id, in samples.jsonl


def disk_of(plan: Workload) -> Parts:
    """Of one run, or of one member of a study."""
    recipe, shape, train = plan.settings, plan.shape, plan.settings.train
    model = plan.weight_bytes * shape.parameters
    # DeepSpeed saves the fp32 master, and the weights both for itself and for transformers.
    checkpoint = shape.trainable * (12 if plan.sharding == "ddp" else 12 + 2 * plan.weight_bytes)
    checkpoint += shape.trainable * 4 * bool(train.kl and train.resets)  # the reference
    saves = train.most_steps // train.save_every
    # The oldest goes only when the newest is whole, and a stop saves one at any step.
    checkpoints = min(saves, KEPT) + 1
    snapshots = (train.most_steps - 1) // recipe.eval.every if recipe.eval.every else 0
    of_base = 1 + sum(each.count_evaluations(recipe) for each in asked_for(recipe).values())
    # For each of the two models: the search's samples, and those at the settings that it chose.
    evaluations = 1 + snapshots + of_base + 2 * 3 * recipe.eval.fair
    tokens = recipe.eval.problems * recipe.eval.samples * recipe.sampling.max_tokens
    return {
        "checkpoints": checkpoints * checkpoint,
        "snapshots": snapshots * model,
        "model": model,
        "samples at their longest": evaluations * tokens * BYTES_A_SAMPLED_TOKEN,
    }
