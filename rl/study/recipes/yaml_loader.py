"""YAML as recipes need it: numbers as they were written, no key twice, and a bounded size."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import yaml

from rl.core.types import UserError

# An alias counts as all that it stands for, and each part of a dotted key as a level.
MAX_DEPTH = 32
MAX_VALUES = 10_000
MAX_CHARACTERS = 1_000_000
LONGEST_KEY_SHOWN = 60

KeyPath = tuple[str, ...]  # an item of a list is ""


@dataclass
class SizeCounter:
    """Of one file, or of all the overrides. It refuses as soon as a limit is passed."""

    origin: str
    values: int = 0
    characters: int = 0

    def refuse(self, path: KeyPath, complaint: str) -> NoReturn:
        key = ".".join(filter(None, path)) or "the recipe"
        shown = key[:LONGEST_KEY_SHOWN] + "..." * (len(key) > LONGEST_KEY_SHOWN)
        raise UserError(f"{self.origin}: {shown} {complaint}")

    def add(self, path: KeyPath, text: str = "") -> None:
        self.values += 1
        self.characters += len(text)
        if sum(1 + part.count(".") for part in path) > MAX_DEPTH:
            self.refuse(path, f"is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it.")
        for unit, limit in (("values", MAX_VALUES), ("characters", MAX_CHARACTERS)):
            if getattr(self, unit) > limit:
                self.refuse(
                    path,
                    f"takes the recipe past its limit of {limit:,} {unit}, where an alias counts "
                    "as all that it stands for. Shorten it, or use fewer aliases.",
                )


def _part(index: object) -> str:
    return index.value if isinstance(index, yaml.ScalarNode) else ""


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str, size: SizeCounter, path: KeyPath):
        super().__init__(text)
        self.size, self.path = size, path

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Counted as it is read, and before a merge key or a copy can multiply it."""
        outer = self.path
        self.path = path = outer if parent is None else (*outer, _part(index))
        event = self.peek_event()
        if not isinstance(event, yaml.AliasEvent):
            self.size.add(path, getattr(event, "value", ""))
        elif event.anchor and (target := self.anchors.get(event.anchor)):
            if target.end_mark is None:  # it is still being read
                fix = "Write out what it should hold."
                self.size.refuse(path, f"is *{event.anchor}, an alias of what holds it. {fix}")
            self._count_again(target, path)
        node = super().compose_node(parent, index)
        self.path = outer
        return node

    def _count_again(self, node: yaml.Node, path: KeyPath) -> None:
        self.size.add(path, _part(node))
        if isinstance(node, yaml.SequenceNode):
            for item in node.value:
                self._count_again(item, (*path, ""))
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                self._count_again(key, (*path, ""))
                self._count_again(value, (*path, _part(key)))

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML would keep the last of two equal keys in silence."""
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"{key.value} is set twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def as_written(self, node: yaml.ScalarNode) -> Any:
        """YAML reads 010 as 8, 1:30 as 90 and 1.10 as 1.1. As text, each key converts its own."""
        text = self.construct_scalar(node)
        if node.style:  # quoted
            return text
        for kind in (int, float):
            with suppress(ValueError):
                if str(kind(text)) == text:
                    return kind(text)
        return text


for _tag in ("int", "float", "timestamp", "value", "str"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.as_written)


def parse_yaml(text: str, size: SizeCounter, path: KeyPath = ()) -> Any:
    """`path` is the key whose value the text is."""
    return _Loader(text, size, path).get_single_data()
