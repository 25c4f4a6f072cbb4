"""The one registry. Importing it adds each method and piece of evidence to the core's tables.

Each row is a folder whose `extension.register` adds its stage kinds, recipe keys, tasks,
strategies, measurements and report sections. Nothing else in the core names one.
"""

from importlib import import_module

from rl.evaluation.settings import EvaluationSettings
from rl.tasks.builtin import register_tasks
from rl.training.grpo.stage import GRPO
from rl.training.kinds import KINDS, Kind
from rl.training.sft.stage import SFT

# The report shows their sections in this order.
EXTENSIONS = (
    "rl.methods.test_time",
    "rl.methods.reward_models",
    "rl.evidence.controls",
    "rl.evidence.exact",
    "rl.evidence.likelihood",
    "rl.methods.tools",
    "rl.methods.scratchpads",
    "rl.methods.scratchpads.probe",
    "rl.methods.puzzles",
    "rl.methods.star",
    "rl.methods.latent",
    "rl.methods.interpolation",
)

register_tasks()
KINDS.update(grpo=GRPO, sft=SFT, eval=Kind("evaluation", EvaluationSettings, base_first=True))
for folder in EXTENSIONS:
    import_module(f"{folder}.extension").register()
