"""Text as a fixed row of cells, one character in each, for a network that reads it all at once.

Each word has a field of its own, in which it stands to the right, so digits of equal value line
up. A word that every prompt shares takes no cells. The answer's words lie over the last fields.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate, pairwise, zip_longest
from pathlib import Path

from rl.core.store.files import read_json, write_json
from rl.core.types import Tokens, UserError

GRID_FILE = "grid.json"  # beside the weights, in the place of a tokenizer
MOST_CELLS = 1024
EMPTY = " "


def _columns(texts: Sequence[str]) -> list[tuple[str, ...]]:
    """The texts' last words, then those before, and so on."""
    return list(zip_longest(*(text.split()[::-1] for text in texts), fillvalue=""))


@dataclass(frozen=True)
class Grid:
    """It stands where a language model has its tokenizer."""

    alphabet: str
    shared: Sequence[str | None]  # for each word from the last, its text, or None if it varies
    widths: Sequence[int]  # of the fields, from the first
    answer_fields: int
    chat_template = None

    @classmethod
    def fit(cls, prompts: Sequence[str], answers: Sequence[str]) -> "Grid":
        asked, answered = _columns(prompts), _columns(answers)
        shared = [words[0] if len(set(words)) == 1 else None for words in asked]
        varying = [words for words, same in zip(asked, shared, strict=True) if same is None]
        fields = [a + b for a, b in zip_longest(varying, answered, fillvalue=())][::-1]
        widths = [max(map(len, words)) for words in fields]
        if sum(widths) > MOST_CELLS:
            raise UserError(
                f"These problems take {sum(widths):,} cells, and a latent model has at most "
                f"{MOST_CELLS:,}. It suits short problems of one shape, such as sums and Sudoku."
            )
        characters = set("".join(word for words in fields for word in words))
        return cls(EMPTY + "".join(sorted(characters)), shared, widths, len(answered))

    @classmethod
    def from_pretrained(cls, folder: str) -> "Grid":
        return cls(**read_json(Path(folder, GRID_FILE)))

    def save_pretrained(self, folder: str | Path) -> None:
        write_json(Path(folder, GRID_FILE), asdict(self))

    @property
    def answer_widths(self) -> Sequence[int]:
        return self.widths[len(self.widths) - self.answer_fields :]

    def _cells(self, text: str, words: Sequence[str], widths: Sequence[int], fits: bool) -> Tokens:
        padded = [""] * (len(widths) - len(words)) + list(words)
        row = "".join(word.rjust(width, EMPTY) for word, width in zip(padded, widths, strict=False))
        overflows = len(padded) > len(widths) or len(row) > sum(widths)
        if not fits or overflows or {*row} - {*self.alphabet}:
            raise UserError(
                f"{text.strip()[-80:]!r} does not fit this latent model, which reads words of up "
                f"to {list(widths)} of the characters {self.alphabet.strip()!r}. "
                "Give it problems of the shape, and under the prompt, that it was trained on."
            )
        return tuple(map(self.alphabet.index, row))

    def question(self, prompt: str) -> Tokens:
        pairs = list(zip_longest(prompt.split()[::-1], self.shared, fillvalue=""))
        own = [word for word, same in pairs if same is None][::-1]
        return self._cells(prompt, own, self.widths, all(same in (None, w) for w, same in pairs))

    def answer(self, gold: str) -> Tokens:
        return self._cells(gold, gold.split(), self.answer_widths, True)

    def read(self, cells: Sequence[int]) -> str:
        row = "".join(self.alphabet[cell] for cell in cells)
        ends = pairwise([0, *accumulate(self.answer_widths)])
        return " ".join(" ".join(row[start:end] for start, end in ends).split())
