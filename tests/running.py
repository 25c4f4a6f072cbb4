"""A loaded recipe through the pipeline, with no tracker and no report."""

from rl.study.plan import plan
from rl.study.run import eval_recipe, run_study, train_study

__all__ = ["eval_recipe", "run_recipe", "train_recipe"]


def run_recipe(recipe):
    return run_study(plan(recipe))


def train_recipe(recipe):
    return train_study(plan(recipe))
