"""The encoding of a user's text file. A code page is never guessed, as that garbles in silence."""

import io
import json
import shlex
from dataclasses import dataclass
from pathlib import Path

from rl.core.types import UserError

COMMON = (
    "Windows uses cp1252 in Western Europe and the Americas, cp1250 in Central Europe, cp1251 for "
    "Cyrillic, cp1254 for Turkish, gbk for Chinese and cp932 for Japanese."
)


class DecodingError(UserError):
    """A file is not text in the encoding in which it was read."""


@dataclass(frozen=True)
class Encoding:
    """The encoding that the user named, if any, for files that have no byte order mark."""

    name: str | None = None
    option: str | None = None
    """What the user types before the name, such as `task.encoding=`, if the reader takes one."""

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.name or "utf-8")
        except (LookupError, ValueError):
            raise UserError(f"{self.option}{self.name} names no text encoding. {COMMON}") from None

    def of_file(self, head: bytes) -> str:
        """Return the codec for a file that begins with these bytes."""
        declared = json.detect_encoding(head)  # UTF-8, unless there is a BOM or it is UTF-16 or -32
        return self.name if self.name and declared == "utf-8" else declared

    def refusal(self, place: str, path: Path, head: bytes) -> DecodingError:
        """Return the error for a file that does not decode, with the way to name its encoding."""
        cause = f"{place} is not {self.of_file(head).removesuffix('-sig').upper()} text"
        if json.detect_encoding(head) != "utf-8":
            return DecodingError(f"{cause}, as its first bytes declare. Save it again as UTF-8.")
        if self.option:
            how = f"name its encoding with {self.option}NAME"
        else:
            command = f"iconv -f NAME -t utf-8 {shlex.quote(str(path))}"
            how = f"name its encoding to convert it with `{command}`"
        return DecodingError(f"{cause}. Save it as UTF-8, or {how}. {COMMON}")


UTF_8 = Encoding()
