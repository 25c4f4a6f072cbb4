"""What the members of a study each say, said once for the whole study."""

import re
from collections.abc import Callable, Mapping, Sequence

# A measured share as the warnings write it, 0.139 or 14.4%, or a range that was merged before.
SHARE = r"(?:\d\.\d{3}|\d+\.\d%)"
MEASURED = re.compile(rf"(?<!\S){SHARE}(?: to {SHARE})?(?=[,.]?(?:\s|$))")


def said_once(members: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """Each remark once, with the members' names unless it holds for all."""
    return _merged(members, lambda text: text)


def warned_once(own: Sequence[str], members: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """As `said_once`. Warnings that differ only in what was measured become one, with ranges."""
    new = {name: [text for text in texts if text not in own] for name, texts in members.items()}
    return (*own, *_merged(new, lambda text: MEASURED.sub("\0", text)))


def _merged(members: Mapping[str, Sequence[str]], kind: Callable[[str], str]) -> tuple[str, ...]:
    kinds: dict[str, list[tuple[str, str]]] = {}
    for name, texts in members.items():
        for text in texts:
            kinds.setdefault(kind(text), []).append((name, text))
    merged = []
    for alike in kinds.values():
        names = dict.fromkeys(name for name, _ in alike)
        text = _with_ranges([text for _, text in alike])
        merged.append(text if len(names) == len(members) else f"{', '.join(names)}: {text}")
    return tuple(merged)


def _with_ranges(texts: Sequence[str]) -> str:
    places = zip(*map(MEASURED.findall, texts), strict=True)

    def span(_: re.Match[str]) -> str:
        found = re.findall(SHARE, " ".join(next(places)))
        found.sort(key=lambda share: float(share.removesuffix("%")))
        return " to ".join(dict.fromkeys((found[0], found[-1])))

    return MEASURED.sub(span, texts[0])
