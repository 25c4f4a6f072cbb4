"""The prompts that the fair test tries. Each imitates another kind of text, and has its stop."""

import re
from collections.abc import Sequence

from rl.core.types import Problem
from rl.sampling.prompts import CHAT, is_templated, without_roles
from rl.sampling.settings.prompt import Prompt

SHOTS = 8
ROOM_TO_THINK = 48  # tokens. With fewer, a chain of thought would only be cut off
EXPRESSION = re.compile(r"[\d(][\d\s.()]*(?:[-+*/x\u00d7\u00f7^][\d\s.()]+)+")
VERBS = {"+": "Adding", "-": "Subtracting", "*": "Multiplying", "/": "Dividing"}
LINE, FORMULA, CLAUSE = ("\n",), ("$", "\n"), ("\n", ". ", ", ")


def _text(template: str, stop: tuple[str, ...]) -> Prompt:
    return Prompt(style="few-shot", template=template, stop=stop)


def _few_shot(
    template: str, end: str, stop: tuple[str, ...], shots: Sequence[Problem], worked: bool = False
) -> Prompt | None:
    """Returns the template after one example for each shot, or None if there are no shots."""
    if not shots:
        return None
    examples = []
    for shot in shots:
        question = template.replace("{problem}", without_roles(shot))
        answer = shot.solution if worked else shot.gold
        examples.append(f"{question} {answer}{end}")
    return _text("".join(examples) + template, stop)


def _for_arithmetic(
    problems: Sequence[Problem], shots: Sequence[Problem]
) -> dict[str, Prompt | None]:
    signs: set[str] = set()
    for problem in problems:
        signs.update(sign for sign in VERBS if sign in problem.question)
    verb = VERBS[signs.pop()] if len(signs) == 1 else "Combining"
    prose = verb + " the numbers, we get ${problem} ="
    return {
        "prose": _text(prose, FORMULA),
        "worked solution": _text("Solution: A direct calculation gives ${problem} =", FORMULA),
        "displayed formula": _text("We have\n\n$${problem} =", FORMULA),
        "plain sentence": _text("In total, that makes {problem} =", (*CLAUSE, " (")),
        "bare equation": _text("{problem} =", LINE),
        "Python prompt": _text(">>> {problem}\n", LINE),
        "question and answer": _text("Question: What is {problem}?\nAnswer: {problem} =", CLAUSE),
        "few-shot equations": _few_shot("{problem} =", "\n", LINE, shots),
        "few-shot prose": _few_shot(prose, "$.\n\n", FORMULA, shots[:3]),
        "few-shot questions": _few_shot("Q: What is {problem}?\nA:", "\n\n", LINE, shots[:4]),
    }


def _for_questions(shots: Sequence[Problem]) -> dict[str, Prompt | None]:
    return {
        "prose": _text("{problem} The answer is", CLAUSE),
        "worked solution": _text("Problem: {problem}\nSolution: The answer is $", FORMULA),
        "answer key": _text("Math quiz, with answers\n\n1. {problem}\nCorrect answer:", CLAUSE),
        "question and answer": _text("Question: {problem}\nAnswer:", CLAUSE),
        "forum": _text("Q: {problem}\nA: I worked it out, and got", CLAUSE),
        "few-shot questions": _few_shot("Question: {problem}\nAnswer:", "\n\n", LINE, shots),
        "few-shot prose": _few_shot("{problem} The answer is", "\n\n", LINE, shots[:3]),
    }


def _chains_of_thought(shots: Sequence[Problem]) -> dict[str, Prompt | None]:
    worked = [shot for shot in shots if shot.solution][:4]
    paper = "Problem:\n{problem}\n\nSolution:"
    return {
        "step by step": _text("Q: {problem}\nA: Let's think step by step.", ("\nQ:",)),
        "boxed solution": _text(f"Problem: {CHAT}\nSolution:", ("\nProblem:",)),
        "few-shot chain of thought": _few_shot(paper, "\n\n", ("\nProblem:",), worked, worked=True),
        "think tags": Prompt(style="r1-zero", stop=("</answer>", "\nUser:")),
    }


def _chat(request: str, has_chat_template: bool) -> Prompt:
    """Returns a chat prompt, or the same request in plain text for a model with no template.

    All models then get the same number of candidates.
    """
    if has_chat_template:
        return Prompt(style="chat", template=request, stop=())
    return _text(f"User: {request}\nAssistant:", ("\nUser:",))


def shipped_prompts(
    problems: Sequence[Problem], shots: Sequence[Problem], max_tokens: int, has_chat_template: bool
) -> dict[str, Prompt]:
    """Returns the prompts that suit these problems, by name.

    The kind of task is read from `problems`, so that a user's own file gets fitting ones too.
    """
    if problems and all(map(is_templated, problems)):
        return {}  # they are whole prompts, which no template may wrap
    shots = [shot for shot in shots if not is_templated(shot)]
    is_arithmetic = all(EXPRESSION.fullmatch(without_roles(problem)) for problem in problems)
    prompts = _for_arithmetic(problems, shots) if is_arithmetic else _for_questions(shots)
    prompts["chat"] = _chat("{problem}\nReply with the answer alone.", has_chat_template)
    if max_tokens >= ROOM_TO_THINK:
        prompts |= _chains_of_thought(shots)
        prompts["chat, step by step"] = _chat(CHAT, has_chat_template)
    return {name: prompt for name, prompt in prompts.items() if prompt}
