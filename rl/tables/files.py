"""A user's file, as bytes and as lines of text."""

import gzip
import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from charset_normalizer import from_bytes

from rl.console import warn
from rl.core import UserError
from rl.tables.limits import MAX_SAMPLES_ROW, too_large

# One code page only: given several, the library reads a short file's "£5" as "Ł5".
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
MAX_CHAOS = 0.2  # the library's own limit for text that looks garbled
BLOCK_BYTES = 2**16
SAMPLED_BLOCKS = 2**12
NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a zip archive. Save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an .xls or a password-protected spreadsheet. Save it as .xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "compressed. Unpack it with unzstd",
    b"\xfd7zXZ": "compressed. Unpack it with unxz",
    b"BZh91AY": "compressed. Unpack it with bunzip2",
    b"version https://git-lfs": "a Git LFS pointer. Fetch its content with `git lfs pull`",
}


@dataclass(frozen=True)
class InputFile:
    """A file that can be read more than once."""

    path: Path
    piped: bytes | None = None
    max_row: int = MAX_SAMPLES_ROW

    @classmethod
    def at(cls, path: str | Path, max_row: int = MAX_SAMPLES_ROW) -> "InputFile":
        path = Path(path).expanduser()
        if path.is_dir():
            raise UserError(f"{path} is a folder. Name a file in it.")
        if not path.exists():
            raise UserError(f"There is no file {path}. Check the path.")
        return cls(path, None if path.is_file() else path.read_bytes(), max_row)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Unpacked, if it is gzip."""
        with self.path.open("rb") if self.piped is None else io.BytesIO(self.piped) as file:
            is_gzip = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            try:
                yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if is_gzip else file
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise UserError(
                    f"{self.path} is broken gzip ({error}). Copy or download it again."
                ) from None

    def place(self, line: int) -> str:
        return f"{self.path}, line {line}"

    @cached_property
    def head(self) -> bytes:
        with self.open() as file:
            return file.read(64)

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        with self.open() as file, io.TextIOWrapper(file, self.encoding) as text:
            try:
                yield text
            except UnicodeError:
                raise UserError(f"{self.path} has broken text. Save it as UTF-8.") from None

    def _not_text(self, line: int) -> UserError:
        return UserError(f"{self.place(line)} is not text. Save it as UTF-8.")

    def lines(self) -> Iterator[str]:
        """Each ends in "\\n", whatever it was saved with. None is longer than a row may be."""
        with self._text() as file:
            for number, line in enumerate(iter(partial(file.readline, self.max_row + 1), ""), 1):
                if len(line) > self.max_row:
                    raise too_large(self.place(number), self.max_row)
                if "\0" in line:
                    raise self._not_text(number)
                # Joining files leaves their BOMs in the middle, and DOS ends one in ^Z.
                yield line.lstrip("\ufeff").removesuffix("\x1a")

    def blocks(self) -> Iterator[str]:
        """The same text, for a file whose lines may be of any length."""
        line = 1
        with self._text() as file:
            while block := file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
                if "\0" in block:
                    raise self._not_text(line + block.count("\n", 0, block.index("\0")))
                line += block.count("\n")
                yield block.replace("\n\ufeff", "\n").lstrip("\ufeff").removesuffix("\x1a")

    def _sample(self) -> bytes:
        """The first block that is not ASCII, cut between characters. A large file is never held."""
        sample = bytearray()
        with self.open() as file:
            for block in islice(iter(partial(file.read, BLOCK_BYTES), b""), SAMPLED_BLOCKS):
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
            words = dict.fromkeys(word[:30] for word in str(best).split() if not word.isascii())
            warn(
                f"{self.path} is not UTF-8, so it is read as Windows-1252, with words such as "
                f"{' '.join(islice(words, 5))}. If they are garbled, save it as UTF-8."
            )
        return best.encoding


def read_text(path: str | Path) -> str:
    return "".join(InputFile.at(path).blocks())
