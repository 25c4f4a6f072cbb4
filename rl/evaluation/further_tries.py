"""The base's further tries at the open problems, until every verdict on that base is fixed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rl.analysis.novelty import Novelty
from rl.analysis.passk import Counts
from rl.analysis.verdict import Judgement, next_tries
from rl.console import plural, say
from rl.core import Sampler
from rl.evaluation.fair import finalist_prompts
from rl.evaluation.spec import EvalSpec
from rl.evaluation.top_up import TopUp
from rl.runs.layout import EvalFolder

TEMPERATURES = (0.6, 1.0)


@dataclass(frozen=True)
class OpenVerdict:
    """A verdict that further tries may decide, with the problems and the base of each seed."""

    judgement: Judgement
    ids: Sequence[Sequence[str]]
    bases: Sequence[EvalFolder]

    def after(self, base: EvalFolder, tries: Mapping[str, Sequence[bool]]) -> Self:
        """With the grades of more tries of one base, by problem."""
        seeds = list(self.judgement.seeds)
        for at, ids in enumerate(self.ids):
            if self.bases[at] == base:
                samples = np.array([len(tries.get(id_, ())) for id_ in ids])
                correct = np.array([sum(tries.get(id_, ())) for id_ in ids])
                seeds[at] = seeds[at].after(Counts(samples, correct))
        return replace(self, judgement=replace(self.judgement, seeds=seeds))

    def waiting_on(self, base: EvalFolder, cap: int) -> list[tuple[Novelty, Sequence[str]]]:
        """Its seeds that have open problems on this base, unless the verdict is fixed."""
        if self.judgement.is_fixed(cap):
            return []
        seeds = zip(self.judgement.seeds, self.ids, self.bases, strict=True)
        return [
            (seed, ids) for seed, ids, own in seeds if own == base and seed.wants_tries(cap).any()
        ]


def rotation(base: EvalSpec) -> list[EvalSpec]:
    """Top-p and top-k are off, as they can make the chance of a right answer exactly zero."""
    settings = []
    for prompt in finalist_prompts(base):
        for temperature in TEMPERATURES:
            decoding = replace(base.decoding, temperature=temperature, top_p=1.0, top_k=0)
            settings.append(replace(base, prompt=prompt, decoding=decoding))
    return settings


def try_further(
    base: EvalSpec, verdicts: Sequence[OpenVerdict], cap: int, open_sampler: Callable[[], Sampler]
) -> list[OpenVerdict]:
    """Samples `base` until none of `verdicts` waits on it, and returns them as they then stand."""
    verdicts = list(verdicts)
    top_up = None
    while waiting := [seed for each in verdicts for seed in each.waiting_on(base.folder, cap)]:
        top_up = top_up or TopUp(base.folder.further_tries, rotation(base), open_sampler, {})
        novelty, ids = waiting[0]
        more = {ids[row]: count for row, count in next_tries(novelty, cap).items()}
        tries = top_up.draw(more)
        verdicts = [verdict.after(base.folder, tries) for verdict in verdicts]
        drawn = plural(sum(map(len, top_up.grades.values())), "further sample")
        say(f"{drawn} of the base, with {plural(int(novelty.is_open.sum()), 'problem')} open")
    return verdicts
