"""Carries an evaluation's curve on to `eval.max_k`, sampling each problem to its eighth success."""

from collections.abc import Callable

from rl.core.console import progress
from rl.core.ranks import on_first_rank
from rl.core.store.samples import stored_grades
from rl.core.types import Sampler
from rl.evaluation.spec import EvalSpec
from rl.evaluation.top_up import TopUp
from rl.verdict.statistics.stopping import next_total, stopped_count


def carry_on(spec: EvalSpec, open_sampler: Callable[[], Sampler]) -> None:
    """Draws the further samples that carry a finished evaluation's curve on to `max_k`.

    Its own samples are left as they are, n for every problem.
    """
    if spec.max_k <= spec.samples:
        return
    first = on_first_rank(stored_grades)(spec.folder.samples)
    top_up = TopUp(spec.folder.to_max_k, [spec], open_sampler, {"max_k": spec.max_k})

    def next_round() -> dict[str, int]:
        more = {}
        for id_, grades in first.items():
            further = top_up.in_order(id_)
            if not stopped_count(len(grades), sum(grades.values()), further, spec.max_k):
                tried = len(grades) + len(further)
                more[id_] = next_total(tried, spec.max_k) - tried
        return more

    more = next_round()
    if not more:
        return
    with progress(f"Sampling on to k = {spec.max_k}", "problems", 0, len(first)) as show:
        while more:
            top_up.draw(more)
            more = next_round()
            show(len(first) - len(more), spec.purpose)
