from pathlib import Path

from scripts.public_surface import offered


def test_nothing_that_was_offered_is_gone_and_nothing_is_offered_by_accident():
    """To change a name: python -m scripts.public_surface > tests/release/surface.txt

    A name that goes needs its upgrade step in CHANGELOG.md.
    """
    pinned = (Path(__file__).parent / "surface.txt").read_text().splitlines()
    assert set(offered()) == set(pinned)
