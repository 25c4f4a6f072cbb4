"""The base of every recipe section, and validation errors in the user's terms."""

from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

T = TypeVar("T")
C = TypeVar("C", bound="Config")
LONGEST_VALUE_SHOWN = 200
NO_KEY = "is not a recipe key."


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


OneOrMore = Annotated[tuple[T, ...], BeforeValidator(as_list)]
NonEmpty = Annotated[OneOrMore[T], Field(min_length=1)]
Text = Annotated[str, Field(min_length=1)]
# Marks a key that changes how a step is run and never its result, so it may change at any time.
Operational = Annotated[T, "operational"]
# Subclasses of sections, whose keys methods and evidence have added to those sections.
ADDED_KEYS: list[type["Config"]] = []


def bare_text_as(key: str, given: Any) -> list[Any]:
    """Returns one or more sections as a list, in which bare text stands for `{key: text}`."""
    return [{key: each} if isinstance(each, str) else each for each in as_list(given)]


def suggest(wrong: str, valid: Iterable[str]) -> str:
    names = list(valid)
    nearest = get_close_matches(wrong.lower(), names, n=1)
    if nearest:
        return f"Did you mean {nearest[0]}?"
    return f"Choose from {', '.join(names)}."


def _admits_bool(annotation: Any) -> bool:
    return annotation is bool or any(map(_admits_bool, get_args(annotation)))


class Config(BaseModel):
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    @classmethod
    def extended(cls) -> type[Self]:
        """Returns this section with the keys that are in `ADDED_KEYS`, at any depth."""
        return _extended(cls, tuple(ADDED_KEYS))

    def keys_of(self, added: type[C]) -> C:
        """Returns this section as the subclass that adds a method's keys, with their defaults."""
        return self if isinstance(self, added) else added.model_construct(**dict(self))

    def laid_over(self, general: Self) -> Self:
        """Returns `general`, changed by those of this section's keys that were given."""
        return general.model_copy(update={key: getattr(self, key) for key in self.model_fields_set})

    def counted_keys(self) -> dict[str, Any]:
        """Returns the dotted keys that are not `Operational`, with their values as JSON."""
        keys: dict[str, Any] = {}
        values = self.model_dump(mode="json")
        for name, field in type(self).model_fields.items():
            if "operational" in field.metadata:
                continue
            if isinstance(field.default, Config):
                inner = getattr(self, name).counted_keys()
                keys |= {f"{name}.{key}": value for key, value in inner.items()}
            else:
                keys[name] = values[name]
        return keys

    @classmethod
    def dotted_keys(cls) -> Iterator[str]:
        for name, field in cls.model_fields.items():
            yield name
            if isinstance(field.default, Config):
                yield from (f"{name}.{key}" for key in field.default.dotted_keys())

    def keys_set(self) -> Iterator[str]:
        """Yields the dotted keys that were given, and are not mere defaults."""
        for name, field in type(self).model_fields.items():
            if isinstance(field.default, Config):
                yield from (f"{name}.{key}" for key in getattr(self, name).keys_set())
            elif name in self.model_fields_set:
                yield name

    @classmethod
    def _faults(cls, given: dict[Any, Any]) -> Iterator[PydanticCustomError]:
        """Yields an error for each unknown key, and for each boolean where none belongs."""
        for key, value in given.items():
            if key not in cls.model_fields:
                misplaced = [name for name in cls.dotted_keys() if name.endswith(f".{key}")]
                if misplaced:
                    advice = f"Did you mean {' or '.join(misplaced)}?"
                else:
                    advice = suggest(str(key), cls.model_fields)
                yield key_error(key, f"{NO_KEY} {advice}", is_misplaced=bool(misplaced))
            elif isinstance(value, bool) and not _admits_bool(cls.model_fields[key].annotation):
                yield key_error(key, f"cannot be {str(value).lower()}. Quote it if it is text.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_strangers(cls, given: Any) -> Any:
        """Refuses all unknown keys at once, as a config from another trainer has many."""
        faults = list(cls._faults(given)) if isinstance(given, dict) else []
        if faults:
            errors = [InitErrorDetails(type=fault, input=given) for fault in faults]
            raise ValidationError.from_exception_data(cls.__name__, errors)
        return given


def _extended_entries(field: FieldInfo, added: tuple[type[Config], ...]) -> tuple[Any, Any] | None:
    """Returns the type and default of a list of sections, if keys were added to its entries."""
    plain = type(field.default[0])
    if not issubclass(plain, Config):
        return None
    wider = _extended(plain, added)
    if wider is plain:
        return None
    kind = Annotated[(tuple[wider, ...], *field.metadata, Field(description=field.description))]  # type: ignore[valid-type]
    return kind, tuple(wider(**entry.model_dump(exclude_unset=True)) for entry in field.default)


@cache
def _extended(section: type[Config], added: tuple[type[Config], ...]) -> Any:
    """Returns a subclass of `section` with the keys that `added` gives it, at any depth.

    A section that gains no keys is returned as it is.
    """
    # A class adds its keys to the section that it derives from, and to that one's subclasses.
    own = []
    for keys in added:
        if issubclass(section, keys.__bases__) and not issubclass(section, keys):
            own.append(keys)
    subsections: dict[str, Any] = {}
    for each in (section, *own):
        for name, field in each.model_fields.items():
            if isinstance(field.default, tuple) and field.default:  # perhaps a list of sections
                entries = _extended_entries(field, added)
                if entries:
                    subsections[name] = entries
                continue
            plain = type(field.default)
            if not issubclass(plain, Config):
                continue
            wider = _extended(plain, added)
            if wider is not plain:
                marked = Annotated[wider, *field.metadata] if field.metadata else wider
                subsections[name] = (marked, wider())
    if not own and not subsections:
        return section
    # Python needs a subclass to come before its parent among the bases.
    is_parent = any(issubclass(keys, section) for keys in own)
    bases = (*reversed(own), section) if is_parent else (section, *reversed(own))
    wider = create_model(
        section.__name__, __base__=bases, __module__=section.__module__, **subsections
    )
    # Ranks pickle settings, and pickle finds a class by this name.
    wider.__qualname__ = f"{section.__qualname__}.Extended"
    section.Extended = wider  # type: ignore[attr-defined]
    return wider


def is_within(key: str, sections: Iterable[str]) -> bool:
    """Returns whether the dotted key is one of `sections`, or lies below one."""
    return f"{key}.".startswith(tuple(f"{section}." for section in sections))


def key_error(key: object, complaint: str, is_misplaced: bool = False) -> PydanticCustomError:
    """Returns the error with which a section's validator blames one of its keys."""
    context = {"key": key, "complaint": complaint, "is_misplaced": is_misplaced}
    return PydanticCustomError("key", "{complaint}", context)


def _complaint(error: ErrorDetails) -> str:
    context, given = error.get("ctx", {}), error["input"]
    shown = repr(given)
    if len(shown) > LONGEST_VALUE_SHOWN:
        shown = shown[:LONGEST_VALUE_SHOWN] + "..."
    match error["type"]:
        case "key":
            return error["msg"]
        case "missing":
            return "is missing."
        case "value_error":
            return str(context["error"])
        case "literal_error":
            choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            return f"cannot be {shown}. {suggest(str(given), choices)}"
        case "model_type":
            return f"cannot be {shown}. It holds keys, written as {{key: value}}."
    return f"cannot be {shown}. {error['msg'].replace('Input', 'It')}."


def _leaves(key: str, value: Any) -> Iterator[str]:
    if not isinstance(value, dict) or not value:
        yield key
        return
    for inner, each in value.items():
        yield from _leaves(f"{key}.{inner}", each)


def explain(
    failure: ValidationError,
    origin_of: Callable[[str], str],
    our_key: Callable[[str], str | None] = lambda _: None,
) -> str:
    """Returns one line for each wrong key: where it was set, the key, and the fix.

    `our_key` knows what another trainer's key is called here.
    """
    complaints: dict[str, str] = {}
    for error in failure.errors():
        if error["type"] == "default_factory_not_called":  # only because another key is wrong
            continue
        parts = list(error["loc"])
        if error["type"] == "key":
            parts.append(error["ctx"]["key"])
        key = ".".join(str(part) for part in parts if not isinstance(part, int))
        given = []
        if error["msg"].startswith(NO_KEY):
            given = list(_leaves(key, error["input"][parts[-1]]))
            if error["ctx"]["is_misplaced"] and given == [key]:  # ours, in another section
                given = []
        theirs = {}
        for each in given:
            ours = our_key(each)
            if ours:
                theirs[each] = f"{NO_KEY} Ours is {ours}."
        for name, text in (theirs or {key: _complaint(error)}).items():
            complaints.setdefault(name, text)
    return "\n".join(f"{origin_of(key)}: {key} {text}" for key, text in complaints.items())
