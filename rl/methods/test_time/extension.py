"""What this folder adds to the core."""

from rl.core.key_rules import COUNT_LIMITS, NEEDS, Need
from rl.core.schema import ADDED_KEYS
from rl.evaluation.budgets import BUDGET_MEASURES, FITTERS
from rl.methods.test_time.beam import beam
from rl.methods.test_time.budget_points import BUDGETS
from rl.methods.test_time.budgets import fit_plan, measure_budgets
from rl.methods.test_time.forcing import budget_forcing
from rl.methods.test_time.optimal import optimal
from rl.methods.test_time.parallel import best_of_n, vote, weighted
from rl.methods.test_time.power import power
from rl.methods.test_time.revise import revise
from rl.methods.test_time.section import budget_section, over_seeds
from rl.methods.test_time.settings import BudgetKeys, SearchKeys
from rl.sampling.settings.strategy import STRATEGIES, StrategyRow
from rl.sampling.strategies.single import SAMPLE_VARIANTS
from rl.verdict.readers.hooks import RUN_DATA
from rl.verdict.report.topic import TOPICS, Topic

SCORED = ("samples", "reward_model", "score")
BEAM = (*SCORED, "width", "lookahead")
OPTIMAL = (*BEAM, "revise_text", "tokens", "options", "bins", "plan")
ROWS = {
    "vote": StrategyRow(vote, ("samples", "confidence"), is_parallel=True),
    "best-of-n": StrategyRow(best_of_n, SCORED, is_parallel=True),
    "weighted": StrategyRow(weighted, SCORED, is_parallel=True),
    "beam": StrategyRow(beam, BEAM, is_parallel=True),
    "revise": StrategyRow(revise, (*SCORED, "revise_text")),
    "optimal": StrategyRow(optimal, OPTIMAL, is_parallel=True),
    "power": StrategyRow(power, ("samples", "exponent"), is_parallel=True, scores_text=True),
}
FORCING = Need(
    "strategy.wait_text strategy.cue",
    "a limit on thinking, such as strategy.max_thinking",
    lambda recipe: recipe.strategy.forces,
)


def register() -> None:
    ADDED_KEYS.extend([SearchKeys, BudgetKeys])
    NEEDS.append(FORCING)
    COUNT_LIMITS.update(bins=10**4, lookahead=10**4, waits=10**4, repeats=10**5, options=10**5)
    COUNT_LIMITS.update(max_thinking=10**7, min_thinking=10**7)
    STRATEGIES.update(ROWS)
    SAMPLE_VARIANTS.append(budget_forcing)
    FITTERS["optimal"] = fit_plan
    BUDGET_MEASURES.append(measure_budgets)
    RUN_DATA.append(BUDGETS)
    TOPICS.append(Topic(of_run=budget_section, of_study=over_seeds))
