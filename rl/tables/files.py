"""A user's file, as bytes and as lines of text."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes

from rl.console import warn
from rl.core import UserError

# One code page only: given several, the library reads a short file's "£5" as "Ł5".
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
MAX_CHAOS = 0.2  # the library's own limit for text that looks garbled
BLOCK_BYTES = 2**16
NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a zip archive. Save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save it as CSV",
    b"\x1f\x8b": "compressed. Unpack it with gunzip",
    b"version https://git-lfs": "a Git LFS pointer. Fetch its content with `git lfs pull`",
}


@dataclass(frozen=True)
class InputFile:
    """A file that can be read more than once."""

    path: Path
    piped: bytes | None = None

    @classmethod
    def at(cls, path: str | Path) -> "InputFile":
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
                    # Joining files leaves their BOMs in the middle, and DOS ends one in ^Z.
                    yield line.lstrip("\ufeff").removesuffix("\x1a")
            except UnicodeError:
                raise UserError(f"{self.path} has broken text. Save it as UTF-8.") from None

    def _sample(self) -> bytes:
        """The first block that is not ASCII, cut between characters. A large file is never held."""
        sample = bytearray()
        with self.open() as file:
            while block := file.read(BLOCK_BYTES):
                if sample.isascii():
                    sample.clear()
                sample += block
                if not sample.isascii() and sample[-2:].isascii():
                    break
        return bytes(sample)

    @cached_property
    def encoding(self) -> str:
        for magic, complaint in NOT_TEXT.items():
            if self.head.startswith(magic):
                raise UserError(f"{self.path} is {complaint}.")
        sample = self._sample()
        # No threshold, as the library takes UTF-8 that is dense with symbols for garbled text.
        matches = from_bytes(
            sample, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        if "utf_8" in (match.encoding for match in matches) and b"\0" not in sample:
            return "utf_8"
        best = matches.best()
        if best is None or (best.chaos > MAX_CHAOS and not best.bom):
            raise UserError(f"{self.path} is not UTF-8 text. Save it as UTF-8.")
        if best.encoding == "cp1252":
            warn(f"{self.path} is not UTF-8, so it is read as Windows-1252. Check its accents.")
        return best.encoding


def read_text(path: str | Path) -> str:
    return "".join(InputFile.at(path).lines())
