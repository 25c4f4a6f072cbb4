"""Settles `sampling.max_tokens` where a recipe gives none, before anything else is sampled."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rl.core.console import say
from rl.core.ranks import on_first_rank
from rl.core.settings import NEW
from rl.core.store.files import Json
from rl.core.store.layout import EvalFolder, RunFolder
from rl.core.store.records import flattened, stored_record
from rl.core.types import Problem, UserError, stable_hash
from rl.evaluation.evaluator import checkpoint_model, trained_model
from rl.evaluation.length import Length, allowed_length, measure_length
from rl.evaluation.spec import EvalSpec
from rl.sampling.backends.checkpoints import load_tokenizer
from rl.sampling.backends.model_types import is_language_model
from rl.sampling.settings.prompt import Prompt
from rl.study.plan import changed
from rl.study.recipes.recipe import Recipe
from rl.training.sft.data import examples_of

# An evaluation whose length is to be measured, and the training problems that must fit too.
Pilot = tuple[EvalSpec, Sequence[Problem]]


def has_limit(recipe: Recipe) -> bool:
    return "max_tokens" in recipe.sampling.model_fields_set


@on_first_rank
def _earlier_settings(folder: RunFolder) -> Json:
    """Returns what the run or evaluation in `folder` began with, if it has any work to show."""
    work = ("samples.jsonl", folder.metrics.name)
    if not any(next(folder.root.rglob(name), None) for name in work):
        return {}
    run = stored_record(folder.record).get("recipe")
    return run or stored_record(EvalFolder(folder.root).record)


def pilots_of(runs: Sequence[Recipe]) -> Iterator[Pilot]:
    """Yields a pilot for each model that `runs` take from outside.

    Later stages descend from those models, and so need no pilot of their own.
    """
    made = {str(run.product) for run in runs}
    for run in runs:
        if has_limit(run) or run.model == NEW or run.model in made:
            continue
        training = run.task.problems("train") if run.trains else ()
        yield EvalSpec.of(run, "length"), training
        for step in run.checkpoints:
            yield EvalSpec.of(run, "length", checkpoint_model(run, step)), training
        if run.trained and not run.checkpoints and run.trained[0] not in made:
            yield EvalSpec.of(run, "length", trained_model(run)), training


@on_first_rank
def taught_length(runs: Sequence[Recipe]) -> int:
    """Returns the number of tokens in the longest response of the SFT data files.

    A model that is trained on them will write responses as long.
    """
    longest = 0
    for run in runs:
        if has_limit(run) or runs[0].model == NEW or "sft.data" not in run.stage_kind.inputs:
            continue
        for source in run.sft.data:
            if source.path and Path(source.path).expanduser().exists():  # or a stage will make it
                longest_text = ""
                for example in examples_of(source, run):
                    text = "".join(piece.text for piece in example.response)
                    longest_text = max(longest_text, text, key=len)
                tokens = load_tokenizer(runs[0].model).encode(longest_text)
                longest = max(longest, len(tokens))
    return longest


def _measure(pilots: Sequence[Pilot], searches_prompts: bool) -> list[Length]:
    """Returns the length that each pilot's answers need.

    Each model is loaded once, and measured once under each prompt on each set of problems.
    """
    by_model: dict[str, dict[int, Pilot]] = {}
    for spec, training in pilots:
        if is_language_model(spec.model):  # no other type writes text
            key = stable_hash(spec.prompt.model_dump(), [p.text for p in spec.problems])
            by_model.setdefault(spec.model, {}).setdefault(key, (spec, training))

    lengths = []
    for model, distinct in by_model.items():
        say(f"Measuring how long the answers of {model} are")
        own = list(distinct.values())
        first_spec, _ = own[0]
        with first_spec.backend.open(model) as sampler:
            for spec, training in own:
                lengths.append(measure_length(spec, sampler, training))
                is_chat = spec.harness(sampler).prompt_format.style == "chat"
                if searches_prompts and sampler.has_chat_template and not is_chat:
                    # A reasoning model writes most in a chat, which the search will try.
                    in_chat = replace(spec, prompt=Prompt(style="chat"))
                    lengths.append(measure_length(in_chat, sampler, training))
    return lengths


def _one_limit(lengths: Sequence[Length], default: int, taught: int = 0) -> int:
    """Returns one limit for all models: what the longest writer needs, if all can take it."""
    if not lengths:
        return default
    for_taught = 2 ** taught.bit_length()  # the next power of two
    needed = max(for_taught, *(each.needed for each in lengths))
    return min(needed, *(each.allowed for each in lengths))


def _asks_otherwise(recipe: Recipe, earlier: Json) -> bool:
    """Returns whether the model, the task or the prompt differs from those that are stored."""
    now = flattened(recipe.model_dump(mode="json", include={"model", "task", "prompt"}))
    prompt = earlier["prompt"] if "eval" in earlier else earlier.get("asked", {})
    before = {"model": earlier.get("model"), "task": earlier.get("task", {}), "prompt": prompt}
    return any(now.get(key) != value for key, value in flattened(before).items())


def with_length(recipe: Recipe, pilots: Sequence[Pilot], taught: int = 0) -> Recipe:
    """Returns the recipe with a token limit. A folder with work keeps the one it began with."""
    if has_limit(recipe):
        return recipe
    default = recipe.sampling.max_tokens
    earlier = _earlier_settings(recipe.folder)
    is_a_run = "eval" in earlier
    # `rlvr eval` sets the samples of another model or task aside, and their limit with them.
    if earlier and (is_a_run or not _asks_otherwise(recipe, earlier)):
        limit = earlier["sampling"]["max_tokens"]
        joined = set(recipe.trained) - set(earlier.get("trained", ()))
        for step, model in recipe.checkpoints.items():
            if earlier.get("checkpoints", {}).get(str(step)) != model:
                joined |= {model, recipe.folder.completed(f"step-{step}").name}
        newcomers = [p for p in pilots if joined & {p[0].model, Path(p[0].model).name}]
        is_redone = is_a_run and recipe.trained and _asks_otherwise(recipe, earlier)
        _refuse_longer_writers(recipe, pilots if is_redone else newcomers, limit)
    else:
        if recipe.model == NEW:
            default = min(default, allowed_length(recipe.new.context))
        limit = _one_limit(_measure(pilots, recipe.eval.fair), default, taught)
        if pilots:
            say(f"A response may take {limit:,} tokens. Set sampling.max_tokens for another limit.")
    return changed(recipe, {"sampling.max_tokens": limit}, "The recipe")


def _refuse_longer_writers(recipe: Recipe, newcomers: Sequence[Pilot], limit: int) -> None:
    """Refuses a model that joins a comparison and cannot finish within its token limit."""
    at_limit = []
    for spec, training in newcomers:
        decoding = replace(spec.decoding, max_tokens=limit)
        at_limit.append((replace(spec, decoding=decoding), training))
    needed = _one_limit(_measure(at_limit, recipe.eval.fair), limit)
    if needed > limit:
        raise UserError(
            f"The samples in {recipe.out} were cut at {limit:,} tokens, and a model now "
            f"needs {needed:,}. Set out to a new folder, or set sampling.max_tokens={limit} to "
            "cut its answers off."
        )
