"""Reward functions for a stock TRL trainer, for plain and for chat completions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from rl.rewards import shaping
from rl.rewards.extract import read_answer
from rl.rewards.grading import grade
from rl.rewards.thinking import after_thinking, opened_marker

# `solution` is late because it is often worked text, and the names after it have other uses too.
GOLD_COLUMNS = (
    *("gold", "answer", "ground_truth", "reward_model", "final_answer", "expected_answer"),
    *("solution", "gt", "target", "label"),
)

TextOrChat = str | Sequence[Mapping[str, Any]]


def _last_text(text: TextOrChat) -> str:
    if isinstance(text, str):
        return text
    message = text[-1] if text else {}
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = "".join(part.get("text", "") for part in content)
    # TRL takes the thinking out of the content when it can parse the chat template's replies.
    thinking = message.get("reasoning_content") or message.get("thinking")
    return f"<think>{thinking}</think>{content}" if thinking else content


def _is_still_thinking(trainer: Any, chat: TextOrChat, completion_ids: Sequence[int]) -> bool:
    """Returns whether the chat template opens the model's thinking, and the model never ends it."""
    prompt = trainer.processing_class.apply_chat_template(
        chat,
        tools=getattr(trainer, "tools", None) or None,  # RLOOTrainer has neither of these
        chat_template=getattr(trainer, "chat_template", None),
        add_generation_prompt=True,
        tokenize=False,
        **trainer.chat_template_kwargs,
    )
    marker = opened_marker(prompt)
    if not marker:
        return False
    # The text that TRL passes has lost a closing marker that it parsed, or that is a special token.
    written = trainer.processing_class.decode(completion_ids, skip_special_tokens=False)
    return after_thinking(marker + written) is None


def _responses(
    completions: Sequence[TextOrChat],
    prompts: Sequence[TextOrChat] | None,
    keywords: Mapping[str, Any],
) -> list[str]:
    """Returns each completion, after any thinking marker that its prompt has opened."""
    # TRL does not pass the rendered prompt, but `log_metric` is a method of its trainer.
    trainer = getattr(keywords.get("log_metric"), "__self__", None)
    ids = keywords.get("completion_ids") if hasattr(trainer, "chat_template_kwargs") else None
    responses = []
    pairs = zip(prompts or [""] * len(completions), completions, strict=True)
    for at, (prompt, completion) in enumerate(pairs):
        text = _last_text(completion)
        if isinstance(prompt, str):
            text = opened_marker(prompt) + text
        elif ids and _is_still_thinking(trainer, prompt, ids[at]):
            text = "<think>" + text.replace("</think>", "")
        elif "</think>" in text and "<think>" not in text:  # the chat template opened it
            text = "<think>" + text
        responses.append(text)
    return responses


def _bare_gold(cell: Any) -> str:
    gold = cell.get("ground_truth") if isinstance(cell, Mapping) else cell
    if isinstance(gold, list | tuple) and len(gold) < 2:
        gold = gold[0] if gold else None
    is_missing = gold is None or (isinstance(gold, float) and math.isnan(gold))
    is_several_texts = isinstance(gold, list | tuple) and isinstance(gold[0], str)  # all, or any?
    text = "" if is_missing or is_several_texts else str(gold)
    worked = read_answer(text) if "####" in text or "\\boxed" in text else None
    return worked.answer if worked else text.strip()


def accuracy_reward(
    completions: Sequence[TextOrChat],
    prompts: Sequence[TextOrChat] | None = None,
    *,
    first: bool = False,
    tolerance: float = 0.0,
    allow_expressions: bool = False,
    **columns: Any,
) -> list[float | None]:
    """1 or 0 for each completion; None, which TRL skips, where the gold does not verify itself."""
    column = next((name for name in GOLD_COLUMNS if name in columns), None)
    if column is None:
        raise ValueError(f"The data set needs its answers in one of {', '.join(GOLD_COLUMNS)}.")
    rules: dict[str, Any] = {"tolerance": tolerance, "allow_expressions": allow_expressions}
    golds = [_bare_gold(cell) for cell in columns[column]]
    usable = {gold for gold in set(golds) if grade(f"\\boxed{{{gold}}}", gold, **rules).correct}
    return [
        grade(response, gold, first=first, **rules).score if gold in usable else None
        for response, gold in zip(_responses(completions, prompts, columns), golds, strict=True)
    ]


def format_reward(
    completions: Sequence[TextOrChat], prompts: Sequence[TextOrChat] | None = None, **keywords: Any
) -> list[float]:
    """1 for one think block and then one answer, in tags or in a box."""
    responses = _responses(completions, prompts, keywords)
    return [float(shaping.thinks_then_answers(text)) for text in responses]


def repetition_reward(completions: Sequence[TextOrChat], **_: Any) -> list[float]:
    """From 0, for no repeated run of four words, down to -1."""
    return [shaping.repetition_penalty(_last_text(completion)) for completion in completions]


def language_reward(
    completions: Sequence[TextOrChat], prompts: Sequence[TextOrChat], **_: Any
) -> list[float]:
    """The share of each completion's words that are in its prompt's script."""
    return [
        shaping.language_consistency(_last_text(completion), _last_text(prompt))
        for completion, prompt in zip(completions, prompts, strict=True)
    ]
