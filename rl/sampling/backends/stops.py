"""The stop rule, the same for every backend, in training and in evaluation."""

from collections.abc import Sequence
from dataclasses import replace

from rl.core.markup import ENDS_OF_TURN
from rl.core.types import Completion, Decoding, Span


def cut_at_stop(text: str, stops: Sequence[str]) -> tuple[str, bool]:
    """The text before the first stop string, and whether there was one.

    A stop that is a closing tag, such as `</answer>`, is part of the response and stays.
    """
    found = [(text.index(stop), stop) for stop in stops if stop in text]
    if not found:
        return text, False
    start, stop = min(found)
    return text[:start] + (stop if is_closing_tag(stop) else ""), True


def complete(span: Span, decoding: Decoding, ended: bool) -> Completion:
    """`span` has all the text that was drawn, and `ended` says that the model itself stopped.

    A server goes on past an end of turn that is not its model's EOS, so the text is cut there too.
    """
    text, stopped = cut_at_stop(span.text, (*decoding.stop, *ENDS_OF_TURN))
    if decoding.pause and decoding.pause in text:
        step = "".join(text.partition(decoding.pause)[:2])
        return Completion(replace(span, text=step), "stop", paused=True)
    return Completion(replace(span, text=text), "stop" if ended or stopped else "length")


def is_closing_tag(stop: str) -> bool:
    return stop.startswith("</") and stop.endswith(">")
