"""The encoding of a user's text file. It is never guessed, as a wrong guess garbles in silence."""

import codecs
import io
import shlex
from dataclasses import dataclass
from pathlib import Path

from rl.core.types import UserError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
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
        for mark, declared in BYTE_ORDER_MARKS.items():
            if head.startswith(mark):
                return declared
        return self.name or "utf-8"

    def refusal(self, path: Path, head: bytes, line: int | None = None) -> DecodingError:
        """Return the error for a file that does not decode, with the way to name its encoding."""
        place = f"{path}, line {line}" if line else path
        cause = f"{place} is not {self.of_file(head).upper()} text"
        if head.startswith(tuple(BYTE_ORDER_MARKS)):
            return DecodingError(f"{cause}, as its first bytes declare. Save it again as UTF-8.")
        if self.option:
            how = f"name its encoding with {self.option}NAME"
        else:
            command = f"iconv -f NAME -t utf-8 {shlex.quote(str(path))}"
            how = f"name its encoding to convert it with `{command}`"
        return DecodingError(f"{cause}. Save it as UTF-8, or {how}. {COMMON}")


UTF_8 = Encoding()
