"""Further samples of chosen problems, for sampling that stops on a problem once it is solved."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from rl.core.console import say
from rl.core.ranks import on_first_rank
from rl.core.store.evaluations import set_aside
from rl.core.store.files import Json, drop_torn_line, read_rows, write_json, write_rows
from rl.core.store.layout import EvalFolder
from rl.core.store.records import stored_record
from rl.core.store.samples import before_first_gap, stored_grades
from rl.core.types import Sampler, stable_hash
from rl.evaluation.sampling import Draw, Workload, draw_all
from rl.evaluation.spec import EvalSpec
from rl.sampling.harness import with_strategy

# What a top-up shares with the evaluation that it belongs to, so that both are graded alike.
INHERITED = ("format", "model", "weights", "grading", "task", "opened_tag", "thinking", "verifiers")


def _described(rotation: Sequence[EvalSpec]) -> list[Json]:
    return [
        {"prompt": spec.prompt.model_dump(mode="json"), "temperature": spec.decoding.temperature}
        for spec in rotation
    ]


@on_first_rank
def holds_other_settings(folder: EvalFolder, rotation: Sequence[EvalSpec]) -> bool:
    stored = stored_record(folder.record)
    return bool(stored) and stored["settings"] != _described(rotation)


@on_first_rank
def claim(
    folder: EvalFolder, rotation: Sequence[EvalSpec], about: Json
) -> dict[str, dict[int, bool]]:
    """Marks the folder as one of stopped sampling. Returns the grades that it already holds."""
    home = EvalFolder(folder.root.parent)
    record = {key: value for key, value in stored_record(home.record).items() if key in INHERITED}
    record |= {"stops_at_success": True, "settings": _described(rotation)}
    write_rows(folder.problems, read_rows(home.problems))
    write_json(folder.record, record | about)
    drop_torn_line(folder.samples)
    return stored_grades(folder.samples)


class TopUp:
    """The samples in a subfolder of an evaluation. A problem's tries rotate over `rotation`."""

    def __init__(
        self,
        folder: EvalFolder,
        rotation: Sequence[EvalSpec],
        open_sampler: Callable[[], Sampler],
        about: Json,
    ):
        self.rotation = [replace(spec, folder=folder) for spec in rotation]
        self.open_sampler = open_sampler
        if holds_other_settings(folder, rotation):
            set_aside(folder, "holds samples under other prompts")
        self.grades = claim(folder, rotation, about)

    def in_order(self, problem_id: str) -> list[bool]:
        """Returns a problem's grades in the order of their numbers, up to the first gap."""
        return before_first_gap(self.grades[problem_id])

    @cached_property
    def _workloads(self) -> list[Workload]:
        """One workload for each setting. It is lazy, so that a model loads only when needed."""
        say(f"Sampling {self.rotation[0].model} further, into {self.rotation[0].folder.root}")
        sampler = self.open_sampler()
        workloads = []
        for spec in self.rotation:
            harness = with_strategy(spec.harness(sampler), spec.strategy)
            workloads.append(Workload(spec, harness))
        return workloads

    def draw(self, more: Mapping[str, int]) -> dict[str, list[bool]]:
        """Draws so many samples more of each problem, filling any gaps. Returns their grades."""
        first = self.rotation[0]
        problems = {problem.id: problem for problem in first.problems}
        draws: dict[Workload, list[Draw]] = {workload: [] for workload in self._workloads}
        for id_, count in more.items():
            problem, have = problems[id_], self.grades[id_]
            fitting = [each for each in self._workloads if each.harness.fits(problem)]
            missing = [number for number in range(len(have) + count) if number not in have]
            for number in missing[:count]:
                seed = stable_hash(first.seed, first.purpose, first.folder.root.name, id_, number)
                draws[fitting[number % len(fitting)]].append((problem, number, seed))
        batches = {workload: workload.in_batches(own) for workload, own in draws.items()}
        drawn: dict[str, list[bool]] = {id_: [] for id_ in more}
        for rows in draw_all(batches, self.open_sampler()):
            for row in rows:
                self.grades[row.problem_id][row.sample] = row.correct
                drawn[row.problem_id].append(row.correct)
        return drawn
