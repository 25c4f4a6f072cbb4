"""Refuses an evaluation that its backend cannot do, before any work is spent."""

from rl.core.types import UserError
from rl.evaluation.evidence import asked_for
from rl.evaluation.settings import EvaluationSettings
from rl.sampling.backends.model_types import LANGUAGE, type_of_model


def check_scoring(settings: EvaluationSettings, trained_type: str = LANGUAGE) -> None:
    """Refuses a strategy that scores text, where the backend or the model cannot.

    `trained_type` is the type of the model, if this run or an earlier stage is to train it.
    """
    if not settings.strategy.row.scores_text:
        return
    strategy = settings.strategy.name
    why = f"strategy.name is {strategy}, which weighs samples by the probability of their tokens"
    if not settings.eval.capabilities.can_score:
        raise UserError(
            f"{why}, and eval.backend is {settings.eval.backend}, which cannot score text. "
            "Set eval.backend=local, or choose another strategy."
        )
    for name in (trained_type, type_of_model(settings.model)):
        if name != LANGUAGE:
            raise UserError(f"{why}, and a {name} model writes none. Choose another strategy.")


def check_evaluation(settings: EvaluationSettings, *, after_training: bool) -> None:
    """Refuses settings that the backend cannot serve.

    `after_training` says that the model to evaluate is one that this command trains.
    """
    check_scoring(settings)
    keys = settings.eval
    fix = f"name other problems in task.{keys.split}, or only train, with `rlvr train`"
    settings.task.check_answers(keys.split, "pass@k", fix)
    if keys.fair and (after_training or settings.trained):
        fix = "name other problems in task.validation, or set eval.fair=false"
        settings.task.check_answers("validation", "the prompt search", fix)
    temperatures = {"eval.temperature": keys.temperature}
    if keys.fair:
        temperatures["eval.fair_temperatures"] = max(keys.fair_temperatures, default=0)
    keys.capabilities.check("eval.backend", keys.backend, temperatures)
    for evidence in asked_for(settings).values():
        evidence.check(settings)
    if after_training and not keys.capabilities.holds_weights:
        raise UserError(
            f"eval.backend is {keys.backend}, but a server cannot hold the model that this run "
            "trains. Set eval.backend to local or vllm. For a server's own model, use `rlvr eval`."
        )
    if keys.capabilities.needs_url and not settings.openai.url:
        raise UserError(
            f"eval.backend is {keys.backend}, but openai.url is not set. "
            "Set it to the server's address, as in openai.url=http://HOST:PORT/v1."
        )
