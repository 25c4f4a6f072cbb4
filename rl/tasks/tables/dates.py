"""Dates and times, which a spreadsheet makes of fractions and ratios: 1/32, 1/2 and 3:4."""

import re

# As English, German, French, Spanish, Italian, Portuguese and Dutch spreadsheets shorten them.
_MONTH = (
    "(?:jan|janv|ene|gen|feb|févr|fev|mar|mrz|mär|mars|mrt|apr|avr|abr|may|mai|mag|mei|jun|juin|giu"
    "|jul|juil|lug|aug|août|ago|sep|sept|set|oct|okt|ott|out|nov|dec|dez|déc|dic)"
)
_NUMERIC = re.compile(r"(\d\d?)([/.])(\d\d?)\2((?:19|20)\d\d)(?:[ ]0?0:00(?::00)?)?")
_DATE_OR_TIME = re.compile(
    rf"""{_NUMERIC.pattern}
    | \d\d/\d\d/\d\d
    | \d{{4}}[-/]\d\d[-/]\d\d[ T]00:00:00
    | \d\d?(?:[-/]|\.[ ]){_MONTH}\.?(?:[-/]\d\d(?:\d\d)?)?
    | {_MONTH}\.?-\d\d
    | \d+:\d\d:00 | \d\d?:\d\d:\d\d[ \u202f][AP]M""",
    re.VERBOSE | re.IGNORECASE,
)
VARIED_YEARS = 3


def is_date_or_time(text: str) -> bool:
    return bool(_DATE_OR_TIME.fullmatch(text))


def own_year(text: str) -> int | None:
    """The year of a date, unless that may be the first of a month, as 1/32 becomes 1/1/1932."""
    found = _NUMERIC.fullmatch(text)
    return int(found[4]) if found and 1 not in (int(found[1]), int(found[3])) else None


def are_real_dates(own_years: set[int]) -> bool:
    """Other fractions get the year in which they were typed, so old or varied years are meant."""
    return len(own_years) >= VARIED_YEARS or any(year < 2000 for year in own_years)
