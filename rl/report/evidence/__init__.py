"""The evidence beside a verdict. To add a topic, write its file and list it in `TOPICS`."""

from rl.report.evidence import (
    behaviours,
    budgets,
    calls,
    controls,
    distribution,
    divergence,
    exact,
    levels,
    probe,
    prose,
    reach,
    reward_models,
    search,
    tokens,
    tries,
)
from rl.report.topic import Topic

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
