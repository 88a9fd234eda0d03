"""A route's options, from wherever the client sent them: the query, form fields or a JSON body."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from agelens.errors import OptionError
from agelens.results import Options, PreviewOptions, ProgressOptions

type AnyOptions = Options | PreviewOptions | ProgressOptions
Fields = Iterable[tuple[str, Any]]


def chosen[Chosen: AnyOptions](model: type[Chosen], *places: Fields) -> Chosen:
    """An unknown option is refused, and so is one that is sent twice with different values."""
    sent: dict[str, list[Any]] = {}
    for place in places:
        for name, value in _gathered(place, _repeatable(model)):  # type: ignore[arg-type]
            sent.setdefault(name, []).append(value)
    first = {name: values[0] for name, values in sent.items()}
    options = model.checked(first)
    for name, (_, *others) in sent.items():
        if any(model.checked(first | {name: other}) != options for other in others):
            raise OptionError(f"{name}: It was sent more than once, with different values.")
    return options  # type: ignore[return-value]


def _gathered(place: Fields, repeatable: frozenset[str]) -> Fields:
    """Within one place, the values of a repeatable option make up one list."""
    lists: dict[str, list[Any]] = {}
    for name, value in place:
        if name in repeatable:
            lists.setdefault(name, []).extend(value if isinstance(value, list) else [value])
        else:
            yield name, value
    yield from lists.items()


@cache
def _repeatable(model: type[Options | PreviewOptions | ProgressOptions]) -> frozenset[str]:
    properties = model.model_json_schema()["properties"]
    return frozenset(
        name for name, schema in properties.items() if any("items" in each for each in schema.get("anyOf", [schema]))
    )
