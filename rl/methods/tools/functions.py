"""A typed function as a tool: its signature and docstring describe it, and check its arguments."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import ValidationError, validate_call

from rl.core.plugins import FAILURES, load_plugin
from rl.core.types import UserError
from rl.core.watchdog import watched
from rl.methods.tools.calculator import calculator


@dataclass(frozen=True)
class Tool:
    name: str
    usage: str
    function: Callable[..., Any]
    takes_text: bool  # then all between the brackets is its argument, with no quotes

    def __call__(self, written: str) -> str:
        """Any failure is the model's to read."""
        try:
            args, keywords = ([written], {}) if self.takes_text else _literals(written)
            with watched(f"the tool {self.name}", repr(written[:60])):
                return str(self.function(*args, **keywords))
        except ValidationError as failure:
            return f"Error: {failure.errors()[0]['msg']}. Use {self.usage}"
        except FAILURES as error:
            return f"{type(error).__name__}: {error}"


def _literals(written: str) -> tuple[list[Any], dict[str, Any]]:
    try:
        call = ast.parse(f"_({written})", mode="eval").body
        if not isinstance(call, ast.Call):
            raise SyntaxError
        keywords = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
        return list(map(ast.literal_eval, call.args)), keywords
    except (SyntaxError, ValueError):
        raise ValueError("write the arguments as Python literals, with text in quotes") from None


@cache
def load_tool(spec: str) -> Tool:
    function = calculator if spec == "calculator" else load_plugin(spec)
    name = spec.rpartition(":")[2]
    try:
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        checked = validate_call(function)
    except (NameError, TypeError, ValueError):
        parameters = checked = None  # type: ignore[assignment]
    if not checked or any(each.annotation is each.empty for each in parameters):
        raise UserError(f"The tool {spec} needs a plain type on each parameter, as in `word: str`.")
    if inspect.iscoroutinefunction(function):
        raise UserError(f"The tool {spec} is async. Make it a plain function.")
    about = " ".join((inspect.getdoc(function) or "").split())
    usage = f"{name}[{', '.join(map(str, parameters))}] {about}".strip()
    return Tool(name, usage, checked, [each.annotation for each in parameters] == [str])
