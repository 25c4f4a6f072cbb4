import re
from pathlib import Path

from scripts.recipe_reference import page

ROOT = Path(__file__).parents[1]


def test_the_recipe_reference_is_current():
    """To fix: python scripts/recipe_reference.py > docs/recipe-keys.md"""
    assert (ROOT / "docs/recipe-keys.md").read_text() == page()


def test_links_lead_somewhere():
    for doc in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", doc.read_text()):
            assert (doc.parent / target).exists(), f"{doc.name} links to {target}"
