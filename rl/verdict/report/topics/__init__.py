"""The evidence beside a verdict. To add a topic, write its file and list it in `TOPICS`."""

from rl.evidence.controls import section as controls
from rl.evidence.exact import section as exact
from rl.evidence.likelihood import divergence_section as divergence
from rl.evidence.likelihood import reach_section as reach
from rl.methods.reward_models import section as reward_models
from rl.methods.scratchpads import behaviours_section as behaviours
from rl.methods.scratchpads import tries_section as tries
from rl.methods.scratchpads.probe import section as probe
from rl.methods.test_time import section as budgets
from rl.methods.tools import section as calls
from rl.verdict.report.topic import Topic
from rl.verdict.report.topics import distribution, levels, prose, search, tokens

TOPICS = (
    Topic(of_run=budgets.budget_section, of_study=budgets.over_seeds),
    Topic(of_run=reward_models.reward_model_section),
    Topic(search.search),
    Topic(controls.controls),
    Topic(exact.exact),
    Topic(reach.reach),
    Topic(divergence.divergence),
    Topic(levels.levels, of_study=levels.side_by_side),
    Topic(calls.calls, of_study=calls.side_by_side),
    Topic(tries.tries, of_study=tries.side_by_side, logged=tries.TRY_LABELS),
    Topic(behaviours.reasoning),
    Topic(probe.probe),
    Topic(prose.from_prose),
    Topic(distribution.distribution),
    Topic(tokens.tokens),
)
