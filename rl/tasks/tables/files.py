"""A user's file, as bytes and as lines of text."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from rl.core.types import UserError
from rl.tasks.tables.encoding import UTF_8, Encoding
from rl.tasks.tables.limits import MAX_SAMPLES_ROW, too_large

BLOCK_BYTES = 2**16
# A NUL, or what `surrogateescape` leaves in the place of a byte that does not decode.
UNDECODED = re.compile("[\0\udc80-\udcff]")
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
    encoding: Encoding = UTF_8

    @classmethod
    def at(
        cls, path: str | Path, max_row: int = MAX_SAMPLES_ROW, encoding: Encoding = UTF_8
    ) -> "InputFile":
        path = Path(path).expanduser()
        if path.is_dir():
            raise UserError(f"{path} is a folder. Name a file in it.")
        if not path.exists():
            raise UserError(f"There is no file {path}. Check the path.")
        return cls(path, None if path.is_file() else path.read_bytes(), max_row, encoding)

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
        for magic, complaint in NOT_TEXT.items():
            if self.head.startswith(magic):
                raise UserError(f"{self.path} is {complaint}.")
        codec = self.encoding.of_file(self.head)
        with self.open() as file, io.TextIOWrapper(file, codec, "surrogateescape") as text:
            try:
                yield text
            except UnicodeError:  # UTF-16 and UTF-32 cannot escape every byte
                raise self.encoding.refusal(self.path, self.head) from None

    def _check_decoded(self, text: str, first_line: int) -> None:
        if text.isascii() and "\0" not in text:  # much quicker than the search
            return
        if found := UNDECODED.search(text):
            line = first_line + text.count("\n", 0, found.start())
            # UTF-16 with no BOM has a NUL beside each ASCII character, from the very start.
            if found[0] == "\0" and b"\0" not in self.head[:4]:
                raise UserError(f"{self.place(line)} has a NUL character. Remove it.")
            raise self.encoding.refusal(self.path, self.head, line)

    def lines(self) -> Iterator[str]:
        """Each ends in "\\n", whatever it was saved with. None is longer than a row may be."""
        with self._text() as file:
            for number, line in enumerate(iter(partial(file.readline, self.max_row + 1), ""), 1):
                if len(line) > self.max_row:
                    raise too_large(self.place(number), self.max_row)
                self._check_decoded(line, number)
                # Joining files leaves their BOMs in the middle, and DOS ends one in ^Z.
                yield line.lstrip("\ufeff").removesuffix("\x1a")

    def blocks(self) -> Iterator[str]:
        """The same text, for a file whose lines may be of any length."""
        line = 1
        with self._text() as file:
            while block := file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
                self._check_decoded(block, line)
                line += block.count("\n")
                yield block.replace("\n\ufeff", "\n").lstrip("\ufeff").removesuffix("\x1a")


def read_text(path: str | Path) -> str:
    return "".join(InputFile.at(path).blocks())
