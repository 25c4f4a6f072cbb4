"""A user's own function, named in a recipe as `module:function` or `path/to/file.py:function`."""

import ast
import importlib
import importlib.util
import inspect
import math
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, SupportsFloat

from rl.core.dependencies import local_imports, values_read
from rl.core.types import Problem, UserError, stable_hash
from rl.core.watchdog import watched

FAILURES = (Exception, SystemExit)  # or `sys.exit()` would end the run as though all were well
LARGEST_NUMBER = 1e15  # a group's variance has to fit in 32 bits
IN_MEMORY = "<python>"  # stands for the module of a function that was passed to the Python API
SHOWN_RESPONSE = 60  # characters
_in_memory: dict[str, Callable[..., Any]] = {}
# The files as one command first read them. An edit takes effect at the next command.
_sources: dict[Path, bytes] = {}


@contextmanager
def plugins_in_memory() -> Iterator[Callable[[str, Callable[..., Any]], str]]:
    """Yields `add(name, function)`, which gives the function a name that a recipe can hold."""

    def add(name: str, function: Callable[..., Any]) -> str:
        stem = f"{IN_MEMORY}:{name if name.isidentifier() else 'function'}"
        spec, number = stem, 1
        while _in_memory.setdefault(spec, function) != function:  # another function has this name
            number += 1
            spec = f"{stem}_{number}"
        return spec

    try:
        yield add
    finally:
        _in_memory.clear()
        _sources.clear()


def _module_of(spec: str) -> ModuleType:
    where, _, name = spec.rpartition(":")
    if not where or not name.isidentifier():
        raise UserError(f"Cannot read {spec!r}. Write module:function or file.py:function.")
    if where == IN_MEMORY:
        raise UserError(f"{name} was an object in a Python program. Run that program again.")
    is_file = where.endswith(".py")
    try:
        with watched(where, "its import"):
            return _from_file(Path(where).expanduser().resolve()) if is_file else _named(where)
    except UserError:
        raise
    except FAILURES as error:
        raise UserError(f"Importing {where} failed with {describe(error)}. Fix it there.") from None


def load_plugin(spec: str) -> Callable[..., Any]:
    """Returns the function that `spec` names.

    This imports its module, and so runs it. Call it when the function is needed, not before.
    """
    if spec in _in_memory:
        return _in_memory[spec]
    module = _module_of(spec)
    where, _, name = spec.rpartition(":")
    function = getattr(module, name, None)
    if not callable(function):
        own = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        ]
        advice = f"It has {', '.join(own)}." if own else "Define it there."
        raise UserError(f"{where} has no function {name}. {advice}")
    return function


def check_arguments(spec: str, *arguments: str) -> None:
    """Refuses a function that cannot be called with these arguments.

    Otherwise the first call would fail in a line of ours, after a model was loaded.
    """
    try:
        signature = inspect.signature(load_plugin(spec))
    except ValueError:  # some built-in functions have none
        return
    try:
        signature.bind(*arguments)
    except TypeError:
        raise UserError(
            f"{spec} takes {signature}, and is called with ({', '.join(arguments)}). "
            "Give it those arguments."
        ) from None


def on_response(problem: Problem, response: str) -> str:
    more = "..." if len(response) > SHOWN_RESPONSE else ""
    return f"problem {problem.id} and the response {response[:SHOWN_RESPONSE]!r}{more}"


def code_files(spec: str) -> list[Path]:
    """Lists the file that holds a function, unless it was passed in memory or has no source."""
    with suppress(OSError, TypeError):
        if spec not in _in_memory:
            return [Path(inspect.getfile(_module_of(spec)))]
    return []


@cache
def _code_of(module: ModuleType) -> str:
    """Returns the code that was imported, even if its file has been edited since."""
    path = Path(inspect.getfile(module))
    return ast.unparse(ast.parse(_sources.get(path) or path.read_bytes()))


def _code_with_imports(module: ModuleType) -> str:
    """Returns a module's code, and then that of the files beside it that it imports."""
    folder, modules = Path(inspect.getfile(module)).parent, [module]
    for each in modules:
        for imported in local_imports(each, _code_of(each), folder):
            if imported not in modules:
                modules.append(imported)
    return "\n".join(map(_code_of, modules))


def _as_json(value: Any) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return [[str(key), _as_json(value[key])] for key in sorted(value, key=str)]
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, set | frozenset):
        return sorted(map(value_digest, value))
    if isinstance(value, re.Pattern):  # its text stops after 200 characters
        return [repr(value.pattern), value.flags]
    if hasattr(value, "tolist"):  # numpy's and torch's text leaves out the middle
        return _as_json(value.tolist())
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def value_digest(value: Any) -> int:
    """Returns a digest of a user's value that is the same in every process."""
    return stable_hash(_as_json(value))


def _source_of(function: Any) -> str:
    """Returns the source of a function or of an object's class, with the values given to it."""
    if isinstance(function, partial):
        return f"{_source_of(function.func)}{value_digest([function.args, function.keywords])}"
    if inspect.isfunction(plain := inspect.unwrap(function)) and (values := values_read(plain)):
        return f"{inspect.getsource(plain)}{value_digest(values)}"
    is_object = not inspect.isroutine(inspect.unwrap(function)) and not inspect.isclass(function)
    return inspect.getsource(type(function) if is_object else function)


def code_digests(specs: Iterable[str]) -> dict[str, str]:
    """Returns a digest of each function's whole file, or of its own source if it is in memory.

    The user's helpers count too, and a file's comments and layout do not. A function that has no
    source is left out.
    """
    digests = {}
    for spec in specs:
        with suppress(OSError, TypeError, SyntaxError):
            if spec in _in_memory:
                code = _source_of(_in_memory[spec])
            else:
                code = _code_with_imports(_module_of(spec))
            digests[spec] = f"{stable_hash(code):016x}"
    return digests


@contextmanager
def calling(spec: str, on: str) -> Iterator[None]:
    """Surrounds a user's function. If that fails, the error says that it was called `on` this."""
    try:
        with watched(spec, on):
            yield
    except FAILURES as error:
        raise UserError(f"{spec} failed on {on} with {describe(error)}. Fix it there.") from None


def call_plugin(spec: str, function: Callable[..., Any], *given: Any, on: str) -> Any:
    with calling(spec, on):
        result = function(*given)
        return list(result) if isinstance(result, Iterator) else result  # it is yet to run


def is_number(value: object) -> bool:
    """Returns whether this is a number that training can use, as numpy's and torch's are too."""
    try:
        return isinstance(value, SupportsFloat) and math.fabs(value) <= LARGEST_NUMBER
    except (TypeError, ValueError, RuntimeError, OverflowError):  # an array, or a vast integer
        return False


def describe(error: BaseException) -> str:
    """Describes an exception in a user's code, with the line that raised it."""
    text = f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, SystemExit):
        text = f"a call of sys.exit({'' if error.code is None else repr(error.code)})"
        frames[:] = [each for each in frames if "_sitebuiltins" not in each.filename]  # `exit()`
    if isinstance(error, SyntaxError) or not frames:  # its text has the line
        return text
    return f"{text} ({frames[-1].filename}, line {frames[-1].lineno})"


def _look_in(folder: Path) -> None:
    # Last, so that a user's `tokenize.py` or `datasets/` cannot stand in for a library.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def _named(name: str) -> ModuleType:
    """Imports a module by its name, from the installed packages or else from this folder."""
    _look_in(Path.cwd())
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UserError(
            f"There is no module {name} in {Path.cwd()} or among the installed packages. "
            "Run from its folder, or give its path, as in path/to/file.py:function."
        ) from None
    local = Path(f"{name}.py")
    if (
        local.is_file()
        and Path(getattr(module, "__file__", None) or "").resolve() != local.resolve()
    ):
        raise UserError(
            f"{name} is already the name of another module, which hides your {local}. "
            f"Name the file instead, as in {local}:function."
        )
    return module


def _from_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path before the colon.")
    return _imported(path, _sources.setdefault(path, path.read_bytes()))


@cache
def _imported(path: Path, source: bytes) -> ModuleType:
    """Imports each version of a file once, so that a task and its grader share their module."""
    _look_in(path.parent)
    spec = importlib.util.spec_from_file_location(f"{path.stem}_{stable_hash(str(path)):x}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(source, path, "exec"), vars(module))  # cached bytecode can miss a quick edit
    return module
