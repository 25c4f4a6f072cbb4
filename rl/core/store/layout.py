"""Where things are in a run folder. docs/runs.md describes each file."""

from dataclasses import dataclass
from pathlib import Path

from rl.core.store.files import Json, read_json
from rl.core.store.migration import FORMAT, upgraded
from rl.core.types import UserError

COUNTS = "counts.csv"
FROM_MEMORY = ".rlvr-weights"  # copies of models that a program holds, each in DIGEST/NAME
OWN_PROMPT = "the recipe's"  # its name in the record of a prompt search
# A study's members cannot take these.
RESERVED_NAMES = ("checkpoints", "eval", "figures", "model", "snapshots", "start", "wandb")
# Methods list here what their stages write on the way to a product, as paths within a run folder.
PREPARED: list[str] = []


def read_record(path: Path) -> Json:
    """Reads a record such as `run.json` or `eval.json`, in today's format."""
    record = read_json(path)
    if not isinstance(record.get("format"), int):
        raise UserError(f"{path} has no format version, so rlvr-lab did not write it.")
    if record["format"] > FORMAT:
        raise UserError(
            f"{path} has format {record['format']}, and this rlvr-lab reads up to {FORMAT}. "
            "Upgrade rlvr-lab."
        )
    return upgraded(record, path.name)


def _steps_in(parent: Path) -> list[int]:
    numbers = (path.name.removeprefix("step-") for path in parent.glob("step-*"))
    return sorted(int(number) for number in numbers if number.isdigit())


def adapter_of(model: Path) -> Path:
    """Returns the folder, within a merged model's, that holds its LoRA adapter alone."""
    return model / "adapter"


def training_record(model: Path) -> Path:
    """Returns the file that holds a trained model's prompt and hashes of the problems it saw."""
    return model / "training.json"


def model_card(model: Path) -> Path:
    return model / "README.md"


def reward_model_record(model: Path) -> Path:
    """Returns the file that says what a reward model learned from, and what ends a step."""
    return model / "reward_model.json"


@dataclass(frozen=True)
class EvalFolder:
    """One model's samples on one set of problems."""

    root: Path

    @property
    def record(self) -> Path:
        return self.root / "eval.json"

    @property
    def problems(self) -> Path:
        return self.root / "problems.jsonl"

    @property
    def samples(self) -> Path:
        return self.root / "samples.jsonl"

    @property
    def fair(self) -> Path:
        """What the search of prompts and temperatures tried and chose, and its subfolders."""
        return self.root / "fair.json"

    @property
    def trained_on(self) -> Path:
        """The problems that its model was trained on, or on a near copy of."""
        return self.root / "trained-on.jsonl"

    @property
    def further_tries(self) -> "EvalFolder":
        """A base's tries at the problems that were open, each until its first success."""
        return EvalFolder(self.root / "further-tries")

    @property
    def to_max_k(self) -> "EvalFolder":
        """The samples that carry its curve on to `eval.max_k`, each until its eighth success."""
        return EvalFolder(self.root / "to-max-k")


@dataclass(frozen=True)
class RunFolder:
    root: Path

    @classmethod
    def at(cls, out: str) -> "RunFolder":
        return cls(Path(out).expanduser())

    @property
    def record(self) -> Path:
        return self.root / "run.json"

    @property
    def metrics(self) -> Path:
        return self.root / "metrics.jsonl"

    @property
    def rollouts(self) -> Path:
        """Some of each step's samples."""
        return self.root / "rollouts.jsonl"

    @property
    def tracking(self) -> Path:
        """The wandb run's id. Outside `wandb`, which may be deleted once it is synced."""
        return self.root / "wandb.json"

    @property
    def wandb(self) -> Path:
        return self.root / "wandb"

    @property
    def failed_batch(self) -> Path:
        return self.root / "failed-batch.jsonl"

    @property
    def model(self) -> Path:
        return self.root / "model"

    @property
    def start(self) -> Path:
        """The random weights of `model: new`."""
        return self.root / "start"

    @property
    def data(self) -> Path:
        """The examples that a stage has made for SFT."""
        return self.root / "data.jsonl"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"

    @property
    def staging(self) -> Path:
        """Where the trainer writes a checkpoint, until it is whole."""
        return self.checkpoints / ".staging"

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / f"step-{step}"

    def checkpoint_steps(self) -> list[int]:
        return _steps_in(self.checkpoints)

    def snapshot(self, step: int) -> Path:
        return self.root / "snapshots" / f"step-{step}"

    def snapshot_steps(self) -> list[int]:
        return _steps_in(self.snapshot(0).parent)

    def evaluated_steps(self) -> list[int]:
        """Lists the steps before the last that have an evaluation, named `step-N`."""
        return _steps_in(self.evaluations)

    @property
    def work(self) -> list[Path]:
        """What making a model or a data set leaves, in the order in which it is written."""
        prepared = [self.root / name for name in PREPARED]
        on_the_way = [self.metrics, self.rollouts, self.snapshot(0).parent, self.checkpoints]
        return [*prepared, *on_the_way, self.model, self.data]

    def final_model(self) -> Path | None:
        """Returns the model of a finished run, or of the last stage that trains one, if any."""
        record = read_record(self.record) if self.record.exists() else {}
        if record.get("members_are") == "stages":
            stages = (RunFolder(self.root / name) for name in reversed(record["members"]))
            return next((stage.model for stage in stages if stage.model.exists()), None)
        return self.model if record and self.model.exists() else None

    @property
    def evaluations(self) -> Path:
        return self.root / "eval"

    def eval(self, name: str) -> EvalFolder:
        return EvalFolder(self.evaluations / name)

    def completed(self, role: str) -> Path:
        """Returns the folder that holds links to a checkpoint's files, and those that it lacks."""
        return self.evaluations / f"{role}-model"

    def benchmark(self, name: str) -> "RunFolder":
        return RunFolder(self.root / "benchmarks" / name)

    def table(self, suffix: str) -> Path:
        return self.root / f"table.{suffix}"

    @property
    def methods(self) -> Path:
        return self.root / "methods.txt"

    def report(self, suffix: str) -> Path:
        return self.root / f"report.{suffix}"

    @property
    def report_digests(self) -> Path:
        """Says which files a report wrote here, so that the next replaces only those."""
        return self.root / ".rlvr-report.json"

    @property
    def figures(self) -> Path:
        return self.root / "figures"

    def figure(self, name: str, suffix: str) -> Path:
        return self.figures / f"{name}.{suffix}"


def reward_model_folder(name: str) -> Path:
    """Returns a reward model's folder. `name` is that folder, or the run's that holds it."""
    run = RunFolder.at(name)
    for folder in (run.root, run.model):
        if reward_model_record(folder).is_file():
            return folder
    raise UserError(
        f"strategy.reward_model is {name}, which holds no reward model. "
        "Train one with kind=reward-model, and name its folder or its stage."
    )
