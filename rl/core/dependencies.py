"""What a user's function depends on besides its own code, so that an edit to that is noticed."""

import ast
import dis
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any


def _imported_names(module: ModuleType, code: str) -> Iterator[str]:
    for statement in ast.parse(code).body:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            written = "." * statement.level + (statement.module or "")
            name = resolve_name(written, module.__package__)
            yield name
            yield from (f"{name}.{alias.name}" for alias in statement.names)


def local_imports(module: ModuleType, code: str, folder: Path) -> Iterator[ModuleType]:
    """Yields the user's own modules in `folder` that `module` imports at its top level."""
    for name in _imported_names(module, code):
        imported = sys.modules.get(name)
        path = Path(getattr(imported, "__file__", None) or "")
        # Python itself may be installed below the folder, as it often is below a home folder.
        is_library = name.partition(".")[0] in {"rl", *sys.stdlib_module_names} or any(
            part in ("site-packages", "dist-packages") for part in path.parts
        )
        if imported and path.suffix == ".py" and path.is_relative_to(folder) and not is_library:
            yield imported


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    return isinstance(value, str | int | float | re.Pattern)


def _outer_values(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for instruction in _instructions(function.__code__):
        if instruction.opname == "LOAD_GLOBAL" and instruction.argval in function.__globals__:
            yield instruction.argval, function.__globals__[instruction.argval]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            yield name, cell.cell_contents
    for name, parameter in inspect.signature(function).parameters.items():
        yield name, parameter.default


def values_read(function: FunctionType) -> list[tuple[str, Any]]:
    """Lists the constants that a function reads, and the source of its module's that it calls.

    Lists, dicts, other objects and names that these functions assign are left out. They are often
    caches and counters, which would make the function differ after each call.
    """
    functions, values, assigned = [function], [], set()
    for each in functions:
        for instruction in _instructions(each.__code__):
            if instruction.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                assigned.add(instruction.argval)
        for name, value in _outer_values(each):
            helper = inspect.unwrap(value) if inspect.isroutine(value) else None
            if _is_constant(value):
                values.append((name, value))
            elif inspect.isfunction(helper) and helper.__globals__ is function.__globals__:
                if helper not in functions:
                    functions.append(helper)
                with suppress(OSError):
                    values.append((name, inspect.getsource(helper)))
    return [(name, value) for name, value in values if name not in assigned]
