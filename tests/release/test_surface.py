from scripts.public_surface import offered, pinned


def test_what_later_releases_pinned_is_still_offered():
    """To add names: python -m scripts.public_surface, and append them to the newest pin."""
    assert pinned("surface-*.txt") <= set(offered())
