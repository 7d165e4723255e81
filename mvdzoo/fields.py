"""Settings from JSON or TOML, checked against the types of their dataclass."""

from dataclasses import is_dataclass, replace
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def require_int(name: str, value: Any, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}, not {value!r}")


def structure(hint: Any, value: Any, name: str, default: Any = None) -> Any:
    """`value` as the type `hint`. A table lists what differs from `default`, if there is one."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return None if value is None else structure(arguments[0], value, name, default)
    if origin is tuple and isinstance(value, list):
        return tuple(structure(arguments[0], entry, name) for entry in value)
    if origin is dict and isinstance(value, dict):
        return {key: structure(arguments[1], entry, name) for key, entry in value.items()}
    if is_dataclass(hint) and isinstance(value, dict):
        return _dataclass(hint, dict(value), default)
    if type(value) is hint:
        return value
    if {hint, type(value)} == {int, float} and (hint is float or value.is_integer()):
        return hint(value)
    wanted = _WORDS.get(hint, "a list" if origin is tuple else "a table")
    raise ValueError(f"{name} must be {wanted}, not {value!r:.60}")


def _dataclass(cls: Any, table: dict[str, Any], default: Any) -> Any:
    if kinds := getattr(cls, "kinds", None):
        if (kind := table.pop("kind", None)) not in kinds:
            raise ValueError(f"the kind {kind!r} is not one of {list(kinds)}")
        cls = kinds[kind]
    hints = get_type_hints(cls)
    for name, value in table.items():
        if name not in hints:
            raise ValueError(f"Unknown setting {name!r}. Known here: {', '.join(hints)}")
        table[name] = structure(hints[name], value, name, getattr(default, name, None))
    return cls(**table) if default is None else replace(default, **table)
