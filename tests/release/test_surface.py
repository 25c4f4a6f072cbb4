from scripts.public_surface import offered, pinned

# Names that were removed on purpose. CHANGELOG.md has the upgrade step for each.
REMOVED = {
    "python rl.Result.fair_verdict",
    "key [Recipe keys] eval.extra_samples",
    "key [Recipe keys] strategy.block",
}


def test_what_later_releases_pinned_is_still_offered():
    """To add names: python -m scripts.public_surface, and append them to the newest pin."""
    assert pinned("surface-*.txt") - set(offered()) == REMOVED
