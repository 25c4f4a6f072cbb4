"""The base's further tries at the open problems, until every verdict on that base is fixed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rl.core.console import plural, say
from rl.core.ranks import WORLD, on_first_rank
from rl.core.store.evaluations import set_aside
from rl.core.store.files import Json, read_rows, write_rows
from rl.core.store.layout import EvalFolder
from rl.core.types import Sampler
from rl.evaluation.fair import prompts_worth_trying
from rl.evaluation.spec import EvalSpec
from rl.evaluation.top_up import TopUp, claim, holds_other_settings
from rl.verdict.statistics.novelty import Novelty
from rl.verdict.statistics.passk import Counts
from rl.verdict.statistics.verdict import TRIES_IN_ROUND, Judgement, next_tries

TEMPERATURES = (0.6, 1.0)


@dataclass(frozen=True)
class OpenVerdict:
    """A verdict that further tries may decide, with the problems and the base of each seed."""

    judgement: Judgement
    ids: Sequence[Sequence[str]]
    bases: Sequence[EvalFolder]

    def after(self, base: EvalFolder, tries: Mapping[str, Sequence[bool]]) -> Self:
        """Returns the verdict after more tries of one base, whose grades are given by problem."""
        seeds = list(self.judgement.seeds)
        for at, ids in enumerate(self.ids):
            if self.bases[at] == base:
                samples = np.array([len(tries.get(id_, ())) for id_ in ids])
                correct = np.array([sum(tries.get(id_, ())) for id_ in ids])
                seeds[at] = seeds[at].after(Counts(samples, correct))
        return replace(self, judgement=replace(self.judgement, seeds=seeds))

    def waiting_on(self, base: EvalFolder, cap: int) -> list[tuple[Novelty, Sequence[str]]]:
        """Returns its seeds that have open problems on this base, unless the verdict is fixed."""
        if self.judgement.is_fixed(cap):
            return []
        waiting = []
        for seed, ids, own_base in zip(self.judgement.seeds, self.ids, self.bases, strict=True):
            if own_base == base and seed.wants_tries(cap).any():
                waiting.append((seed, ids))
        return waiting


def rotation(base: EvalSpec, trained: Sequence[EvalFolder]) -> list[EvalSpec]:
    """Returns the settings that the base's further tries take in turn.

    Top-p and top-k are off, as they can make the chance of a right answer exactly zero.
    """
    settings = []
    for prompt in prompts_worth_trying(base, trained):
        for temperature in TEMPERATURES:
            decoding = replace(base.decoding, temperature=temperature, top_p=1.0, top_k=0)
            settings.append(replace(base, prompt=prompt, decoding=decoding))
    return settings


def drop_outdated_failures(settings: Sequence[EvalSpec]) -> None:
    """Sets aside the further tries under other prompts, but keeps the problems they solved.

    Failures under other prompts than today's prove nothing, whereas a success still counts.
    """
    folder = settings[0].folder.further_tries
    if not holds_other_settings(folder, settings):
        return
    solved = _rows_of_solved_problems(folder)
    set_aside(folder, "holds tries under other prompts")
    claim(folder, settings, {})
    on_first_rank(write_rows)(folder.samples, solved)


@on_first_rank
def _rows_of_solved_problems(folder: EvalFolder) -> list[Json]:
    solved = {row["problem_id"] for row in read_rows(folder.samples) if row["correct"]}
    return [row for row in read_rows(folder.samples) if row["problem_id"] in solved]


def try_further(
    settings: Sequence[EvalSpec],
    verdicts: Sequence[OpenVerdict],
    cap: int,
    open_sampler: Callable[[], Sampler],
) -> list[OpenVerdict]:
    """Samples a base until none of `verdicts` waits on it, and returns them as they then stand."""
    base = settings[0]
    verdicts = list(verdicts)
    top_up = None  # made only when needed, as it writes a folder
    while True:
        waiting = []
        for verdict in verdicts:
            waiting.extend(verdict.waiting_on(base.folder, cap))
        if not waiting:
            break
        top_up = top_up or TopUp(base.folder.further_tries, settings, open_sampler, {})
        novelty, ids = waiting[0]
        size = TRIES_IN_ROUND * WORLD
        if open_sampler().schedules_itself:  # each setting is a batch, and a GPU needs large ones
            size *= len(settings)
        more = {ids[row]: count for row, count in next_tries(novelty, cap, size).items()}
        tries = top_up.draw(more)
        verdicts = [verdict.after(base.folder, tries) for verdict in verdicts]
        drawn = plural(sum(map(len, top_up.grades.values())), "further sample")
        say(f"{drawn} of the base, with {plural(int(novelty.is_open.sum()), 'problem')} open")
    return verdicts
