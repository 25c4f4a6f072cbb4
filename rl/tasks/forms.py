"""The forms of a user's reward or grader: ours, TRL's and verl's. Its parameters say which."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from rl.core.plugins import load_plugin
from rl.core.types import Problem, Response, UserError
from rl.tasks.cells import columns_of, plain_copy
from rl.tasks.conversations import messages_in
from rl.tasks.tables import Row

TRL_BATCHES = ("prompts", "completions", "completion_ids")
TRL_EXTRAS = ("trainer_state", "log_extra", "log_metric")
VERL_NAMES = ("data_source", "solution_str", "ground_truth", "extra_info")
# A function that needs one of these gets the gold answer, where the row has no such column.
GOLD_NAMES = ("answer", "solution", "ground_truth", "gold")
# A second parameter with such a name expects text or a list, and would get a `Problem`.
NOT_A_PROBLEM = re.compile(
    r"(?:^|_)(?:ans|answer|gold|truth|gt|target|label|solution|ref|reference|expected"
    r"|completion|response|output)s?(?:_|$)"
)
THE_FORMS = (
    "Write it as (response, problem), as TRL's (completions, **kwargs), or as verl's "
    "(data_source, solution_str, ground_truth, extra_info) or (solution_str, ground_truth)."
)


@dataclass(frozen=True)
class Form:
    style: Literal["ours", "trl", "verl"]
    names: tuple[str, ...] = ()  # of its parameters
    required: tuple[str, ...] = ()
    takes_any: bool = False  # it has **kwargs
    response: str = "solution_str"  # the parameter that takes the response, in verl's form

    def accepted(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        return {key: each for key, each in keywords.items() if self.takes_any or key in self.names}


def _can_bind(signature: inspect.Signature, *positional: str, **keywords: None) -> bool:
    try:
        signature.bind(*positional, **keywords)
    except TypeError:
        return False
    return True


def _expects_text(parameter: inspect.Parameter) -> bool:
    if parameter.name == "problem" or "Problem" in str(parameter.annotation):
        return False
    return parameter.annotation in (str, "str") or bool(
        NOT_A_PROBLEM.search(parameter.name.lower())
    )


def _form(signature: inspect.Signature) -> Form | None:
    """Returns None for parameters that fit no form, or more than one."""
    parameters = signature.parameters.values()
    kinds = {each.kind for each in parameters}
    takes_any = inspect.Parameter.VAR_KEYWORD in kinds
    named = [
        each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]
    names = tuple(each.name for each in named)
    required = tuple(each.name for each in named if each.default is each.empty)
    by_name = _can_bind(signature, **dict.fromkeys(required))
    has_problem_second = names[1:2] == ("problem",)

    if set(names) & set(TRL_BATCHES) or kinds == {inspect.Parameter.VAR_KEYWORD}:
        is_mixed = "solution_str" in names or (has_problem_second and not takes_any)
        return Form("trl", names, required, takes_any) if by_name and not is_mixed else None
    if {"solution_str", "ground_truth"} & set(names) and not has_problem_second:
        # verl's own scorers also call the response `model_output` or `predict_str`.
        before = names[: names.index("ground_truth")] if "ground_truth" in names else ()
        others = [name for name in before if name not in VERL_NAMES]
        response = ["solution_str"] if "solution_str" in names else others
        is_clear = by_name and len(response) == 1
        return Form("verl", names, required, takes_any, response[0]) if is_clear else None
    if takes_any and not named:  # a wrapper that hides the parameters
        return None
    if len(named) > 1 and _expects_text(named[1]):
        return None
    return Form("ours") if _can_bind(signature, "response", "problem") else None


def form_of(spec: str) -> Form:
    """Returns the form of the function that `spec` names, or refuses one whose form is unclear."""
    try:
        signature = inspect.signature(load_plugin(spec))
    except ValueError:  # some built-in functions have none
        return Form("ours")
    form = _form(signature)
    if form is None:
        raise UserError(f"{spec} takes {signature}, which does not say how to call it. {THE_FORMS}")
    return form


class _Letter(str):
    """The first or last letter of a `TextOrChat`, which also answers as its one message."""

    message: dict[str, str]

    def __getitem__(self, key: Any) -> str:
        return self.message[key] if isinstance(key, str) else super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self.message.get(key, default)


class TextOrChat(str):
    """Text that can also be read as a chat of one message, as in `text[0]["content"]`.

    TRL chooses between the two by the `prompt` column. Where the rows have none, a script would
    have made one, and there is no telling which kind the function was written for.
    """

    role: str

    @classmethod
    def of(cls, role: str, content: str) -> Self:
        text = cls(content)
        text.role = role
        return text

    def __getitem__(self, at: Any) -> str:
        if at not in (0, -1):
            return super().__getitem__(at)
        letter = _Letter(self and super().__getitem__(at))
        letter.message = {"role": self.role, "content": str(self)}
        return letter


def _prompt_and_completion(response: Response) -> tuple[Any, Any]:
    problem, text = response.problem, response.completion
    messages = messages_in(Row(problem.columns, ""), "prompt") or list(problem.chat)
    if messages:
        return plain_copy(messages), [{"role": "assistant", "content": text}]
    if isinstance(prompt := problem.columns.get("prompt"), str):
        return prompt, text
    return TextOrChat.of("user", problem.text), TextOrChat.of("assistant", text)


def _cell(problem: Problem, name: str) -> Any:
    columns = columns_of(problem)
    if name not in columns and name in GOLD_NAMES:
        return problem.gold or None
    return plain_copy(columns.get(name))


def trl_keywords(
    responses: Sequence[Response], columns: Sequence[str], notes: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    """Returns what TRL passes for a batch, but for its state. What is logged goes into `notes`."""

    def log_extra(column: str, values: Sequence[Any]) -> None:
        for own, value in zip(notes, values, strict=False):
            own[column] = value

    def log_metric(name: str, value: float) -> None:
        log_extra(name, [value] * len(notes))

    keywords: dict[str, list[Any] | Callable[..., None]] = {}
    for name in columns:
        if name not in ("prompt", "completion"):
            keywords[name] = [_cell(response.problem, name) for response in responses]
    prompts, completions = zip(*map(_prompt_and_completion, responses), strict=True)
    return keywords | {
        "prompts": list(prompts),
        "completions": list(completions),
        "completion_ids": [list(response.tokens) for response in responses],
        "log_extra": log_extra,
        "log_metric": log_metric,
    }


def verl_keywords(form: Form, response: Response) -> dict[str, Any]:
    """Returns what verl passes for one response, and any column that the function requires.

    A parameter with a default keeps it, as in verl: `score=1.0` does not ask for a column `score`.
    """
    problem = response.problem
    columns = columns_of(problem)
    row = Row(columns, "")
    truth = row.find(["reward_model.ground_truth", "ground_truth"])
    # Outside verl's layout, this is the only way for the other columns to reach its functions.
    extra_info = (columns["extra_info"] or {}) if "extra_info" in columns else columns
    return {name: _cell(problem, name) for name in form.required} | {
        "data_source": columns.get("data_source", problem.tags.get("source", "")),
        "ground_truth": plain_copy(row.get(truth)) if truth else problem.gold,
        "extra_info": plain_copy(extra_info),
        form.response: response.completion,
    }
