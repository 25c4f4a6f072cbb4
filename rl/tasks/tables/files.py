"""A user's file, as bytes and as lines of text."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from rl.core.types import UserError
from rl.tasks.tables.encoding import UTF_8, Encoding
from rl.tasks.tables.limits import MAX_SAMPLES_ROW, too_large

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
    def _decoded(self, errors: str = "strict") -> Iterator[TextIO]:
        codec = self.encoding.of_file(self.head)
        with self.open() as file, io.TextIOWrapper(file, codec, errors) as text:
            yield text

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        """Open the file as text, or refuse it with the cause."""
        for magic, complaint in NOT_TEXT.items():
            if self.head.startswith(magic):
                raise UserError(f"{self.path} is {complaint}.")
        try:
            with self._decoded() as text:
                yield text
        except UnicodeError:
            raise self.encoding.refusal(self._undecodable_place(), self.path, self.head) from None

    def _undecodable_place(self) -> str:
        with suppress(UnicodeError), self._decoded(errors="replace") as text:
            for number, line in enumerate(text, 1):
                if "\N{REPLACEMENT CHARACTER}" in line:
                    return self.place(number)
        return str(self.path)

    def _cleaned(self, text: str, first_line: int) -> str:
        if "\0" in text:
            line = first_line + text.count("\n", 0, text.index("\0"))
            raise UserError(f"{self.place(line)} has a NUL character. Remove it.")
        # Joining files leaves their BOMs at the starts of lines, and DOS ends a file in ^Z.
        return text.replace("\n\ufeff", "\n").lstrip("\ufeff").removesuffix("\x1a")

    def lines(self) -> Iterator[str]:
        """Each ends in "\\n", whatever it was saved with. None is longer than a row may be."""
        with self._text() as file:
            for number, line in enumerate(iter(partial(file.readline, self.max_row + 1), ""), 1):
                if len(line) > self.max_row:
                    raise too_large(self.place(number), self.max_row)
                yield self._cleaned(line, number)

    def text(self, characters: int = -1) -> str:
        """Return the whole text, or so many characters from its start."""
        with self._text() as file:
            return self._cleaned(file.read(characters), first_line=1)


def read_text(path: str | Path) -> str:
    return InputFile.at(path).text()
