"""A model card beside each trained model, with its recipe and, once there is one, its verdict."""

from pathlib import Path

import yaml

from rl.core.ranks import on_first_rank
from rl.core.settings import NEW
from rl.core.store.files import write_text
from rl.core.store.layout import model_card
from rl.core.store.records import stored_record
from rl.study.plan import Study
from rl.study.recipes.recipe import Recipe
from rl.verdict.report.markdown import escape

MARK = "<!-- rlvr-lab rewrites this card. Delete this line to keep your own changes. -->"
NOT_OF_THE_MODEL = {"out", "wandb", "openai", "vllm", "serve", "arms", "seeds", "stages", "budgets"}


def _card(recipe: Recipe) -> str:
    is_on_hub = recipe.model != NEW and not Path(recipe.model).exists()
    about = {"library_name": "transformers", "tags": ["rlvr-lab", recipe.kind]}
    if is_on_hub:
        about["base_model"] = recipe.model
    keys = recipe.model_dump(mode="json", exclude_unset=True, exclude=NOT_OF_THE_MODEL)
    report = stored_record(recipe.folder.report("json"))
    verdict = "It has not been evaluated."
    if report.get("verdict") or report.get("no_verdict"):
        opening = f"The verdict is {report['verdict']}." if report["verdict"] else "There is none."
        verdict = f"{opening} {report['sentence']} {report['scope']}"
    indented = "".join(
        f"    {line}\n" for line in yaml.safe_dump(keys, sort_keys=False).splitlines()
    )
    return (
        f"---\n{yaml.safe_dump(about)}---\n{MARK}\n\n# {escape(recipe.folder.root.name)}\n\n"
        f"rlvr-lab made this model from {escape(recipe.model)}.\n\n"
        f"## Verdict\n\n{escape(verdict)}\n\n## Recipe\n\n{indented}"
    )


@on_first_rank
def write_model_cards(study: Study) -> None:
    """Writes a card for each trained model, unless the user has taken its card over."""
    for run in study.runs:
        if not run.trains or not run.product.exists():
            continue
        path = model_card(run.product)
        if not path.exists() or MARK.encode() in path.read_bytes():
            write_text(path, _card(run))
