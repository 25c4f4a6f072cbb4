"""A file's bytes, and its text in whichever encoding it was saved."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from rl.console import warn
from rl.core import UserError

# UTF-32's mark begins with UTF-16's, so it comes first.
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a zip archive. Save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save it as CSV",
    b"\x1f\x8b": "compressed. Unpack it with gunzip",
    b"version https://git-lfs": "a Git LFS pointer. Fetch its content with `git lfs pull`",
}
# Western text has lone accents. Runs of them are another script, and five bytes are undefined.
NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]")


@dataclass(frozen=True)
class Source:
    """A file that can be read more than once."""

    path: Path
    piped: bytes | None = None

    @classmethod
    def at(cls, path: str | Path) -> "Source":
        path = Path(path).expanduser()
        if path.is_dir():
            raise UserError(f"{path} is a folder. Name a file in it.")
        if not path.exists():
            raise UserError(f"There is no file {path}. Check the path.")
        return cls(path, None if path.is_file() else path.read_bytes())

    def open(self) -> BinaryIO:
        return self.path.open("rb") if self.piped is None else io.BytesIO(self.piped)

    def place(self, line: int) -> str:
        return f"{self.path}, line {line}"

    @cached_property
    def head(self) -> bytes:
        with self.open() as file:
            return file.read(64)

    def lines(self) -> Iterator[str]:
        """Each ends in "\\n", whatever it was saved with."""
        with io.TextIOWrapper(self.open(), self.encoding) as file:
            try:
                for number, line in enumerate(file, 1):
                    if "\0" in line:
                        raise UserError(f"{self.place(number)} is not text. Save it as UTF-8.")
                    # Joining files leaves their marks in the middle, and DOS ends one in ^Z.
                    yield line.lstrip("\ufeff").removesuffix("\x1a")
            except UnicodeError:
                raise UserError(
                    f"{self.path} is broken {self.encoding} text. Save it again, as UTF-8."
                ) from None

    @cached_property
    def encoding(self) -> str:
        for magic, complaint in NOT_TEXT.items():
            if self.head.startswith(magic):
                raise UserError(f"{self.path} is {complaint}.")
        for mark, encoding in MARKS.items():
            if self.head.startswith(mark):
                return encoding
        if re.match(rb"(?:[^\0]\0){2}", self.head):
            return "utf-16-le"
        if re.match(rb"(?:\0[^\0]){2}", self.head):
            return "utf-16-be"
        return self._narrow_encoding()

    def _narrow_encoding(self) -> str:
        first_bad, has_utf8, western = 0, False, True
        with self.open() as file:
            for number, line in enumerate(file, 1):
                try:
                    has_utf8 |= len(line.decode()) < len(line)
                except UnicodeDecodeError:
                    first_bad = first_bad or number
                    western &= not NOT_WESTERN.search(line)
        if not first_bad:
            return "utf-8"
        if has_utf8 or not western:
            raise UserError(f"{self.place(first_bad)} is not UTF-8. Save the file as UTF-8.")
        warn(f"{self.place(first_bad)} is not UTF-8, so the file is read as Windows-1252.")
        return "cp1252"


def read_text(path: str | Path) -> str:
    return "".join(Source.at(path).lines())
