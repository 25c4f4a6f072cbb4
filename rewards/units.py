"""What may follow a number without changing it: a unit, or the name of what was counted."""

import re
from dataclasses import dataclass

from rl.rewards.words import DIGIT_WORDS, NUMBER_WORDS, PART_WORDS, wordset

# One unit between commas, under its first name. A plural "s" is implied.
_SPELLINGS = """
mm millimeter millimetre, cm centimeter centimetre, dm decimeter, m meter metre,
km kilometer kilometre, nm nanometer nanometre, inch inches in, ft foot feet, yd yard, mi mile,
mg milligram, g gram, kg kilogram kilo, lb pound, oz ounce, ton tonne, acre, ha hectare,
ml milliliter millilitre, l liter litre, gal gallon, qt quart, pint, cup, tsp teaspoon,
tbsp tablespoon, ms millisecond, s sec second, min minute, h hr hour, day, week wk, month, year yr,
$ dollar usd buck, ¢ cent penny pennies, € euro eur, £ gbp, ¥ yen yuan, ₹ rupee,
% percent pct percentage, ° deg degree, rad radian, celsius, fahrenheit, kelvin,
joule, kj kilojoule, ev, kev, mev, erg, cal calorie, kcal, watt, kw kilowatt, kwh, volt, amp ampere,
ohm, newton, pa pascal, kpa, atm, hz hertz, khz, mhz, ghz, mol mole, byte, kb kilobyte,
mb megabyte, gb gigabyte, unit, am, pm
"""
_UNITS = {name: row.split()[0] for row in _SPELLINGS.split(",") for name in row.split()}
# In lower case these would be variables, or "k" for a thousand.
_CAPITALS = {"C": "celsius", "F": "fahrenheit", "K": "kelvin", "J": "joule", "N": "newton"}
_CAPITALS |= {"W": "watt", "V": "volt", "A": "amp", "L": "l"}
_POWERS = {"square": 2, "sq": 2, "cubic": 3, "cu": 3, "squared": 2, "cubed": 3}
_FILLERS = wordset("a an the of in on at for each per total all")
_SHORT = wordset("pcs pts mpg rpm bpm wpm ppm cds tvs dvd")
MONEY = "$€£¥₹"

# Words that make the number before them mean something else. "4 tens" is 40, but a digit is no
# place value, so "4 zeros" and "4 sevens" are counts.
MODIFIERS = (
    NUMBER_WORDS
    | PART_WORDS
    | {f"{word}s" for word in NUMBER_WORDS - DIGIT_WORDS}
    | wordset("squared cubed factorial doubled tripled halved pi lakh crore bn mil")
)
_NOT_NOUNS = MODIFIERS | wordset(
    "and not nor but either neither maybe perhaps possibly probably plus minus over divided "
    "multiplied twice than root sqrt power sin cos tan cot sec csc log exp mod infinity inf "
    "alpha beta gamma delta theta lambda sigma omega phi tau abc xyz wrong incorrect false "
    "never least most negative below repeating recurring"
)
_ALIASES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        (r"(?<![a-z])([ap])\. ?m\b\.?", r"\1m"),
        (r"\bper cent\b", "%"),
        (r"\bmph\b", "mi/h"),
        (r"\bk(?:ph|mh|mph)\b", "km/h"),
        (r"\bo'clock\b|\\cdot|(?<=[a-z])\.", " "),
    ]
]
_TOKEN = re.compile(r"\^ ?(?:\{ ?-?\d ?\}|-?\d)|[a-zA-Z]+|\S")


@dataclass(frozen=True)
class Unit:
    powers: tuple[tuple[str, int], ...] = ()  # known units and their exponents
    nouns: frozenset[str] = frozenset()  # any other words, as in "5 red apples"

    @property
    def percent(self) -> bool:
        return self.powers == (("%", 1),)


def parse_unit(text: str) -> Unit | None:
    """The unit that `text` spells, or None if it could be anything more than a unit."""
    for pattern, replacement in _ALIASES:
        text = pattern.sub(replacement, text)
    tokens = _TOKEN.findall(text)
    powers: dict[str, int] = {}
    nouns: set[str] = set()
    sign, power, last = 1, 1, None
    for index, token in enumerate(tokens):
        word, more = token.lower(), index + 1 < len(tokens)
        if word in ("/", "per") and more:
            sign = -1
        elif last and (word in ("squared", "cubed") or (word[0] == "^" and word[1:])):
            powers[last] *= _POWERS.get(word) or int(word.strip("^{} "))
            last = None
        elif word in ("square", "sq", "cubic", "cu") and more:
            power = _POWERS[word]
        elif word == "a" and more and len(tokens[index + 1]) == 1:
            return None  # a product, as in 1/2 a h
        elif word in _FILLERS and ((more and tokens[index + 1].isalpha()) or len(word) > 2):
            continue
        elif name := _known(token):
            powers[name], power, last = sign * power, 1, name
        elif len(word) > 2 and word.isalpha() and word not in _NOT_NOUNS and not _is_product(token):
            nouns.add(word.removesuffix("s").removesuffix("e"))
        else:
            return None
    if "celsius" in powers or "fahrenheit" in powers:
        powers["°"] = 1
    return Unit(tuple(sorted(powers.items())), frozenset(nouns))


def _is_product(token: str) -> bool:
    """As the mgh in "2 mgh". Capitals, as in DVDs, make an abbreviation."""
    return bool(re.fullmatch("[b-df-hj-np-tv-xz]{3}|[a-z]?xy[a-z]?", token)) and token not in _SHORT


def _known(token: str) -> str | None:
    if len(token) == 1:
        return _CAPITALS.get(token) or _UNITS.get(token)
    word = token.lower()
    return _UNITS.get(word) or (_UNITS.get(word.removesuffix("s")) if len(word) > 2 else None)


def conflict(one: Unit, other: Unit) -> bool:
    """Whether both name a unit, and not the same one."""
    if one == Unit() or other == Unit():
        return False
    if not one.powers and not other.powers:
        return not one.nouns & other.nouns
    fewer, more = sorted((set(one.powers), set(other.powers)), key=len)
    # "$5" may be short for "$5 per day", and "20°" for "20°C"; miles are not miles per hour.
    short = len(fewer) == 1 and fewer < more and min(fewer)[0] in f"{MONEY}°"
    return fewer != more and not short
