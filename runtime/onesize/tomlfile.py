"""Read a hand-written TOML file into a typed value, with errors that name the key and the fix."""

import difflib
import json
import math
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from onesize.errors import InputError
from onesize.files import read_bounded

MAX_BYTES = 64 * 1024
# The slip that most often makes a number too large, by the unit that ends its key.
UNIT_HINTS = {
    "m": "metres, not millimetres or centimetres",
    "kg": "kilograms, not grams",
    "v": "volts, not millivolts",
    "a": "amperes, not milliamperes",
    "ohm": "ohms, not milliohms",
    "nm": "newton metres (1 kg·cm is 0.098)",
    "rpm": "turns a minute at the gearbox's output",
}

T = TypeVar("T", bound=msgspec.Struct)


def parse_toml(data: bytes, kind: type[T], newest_format: int) -> T:
    """The text as a `kind`, whose number fields state their range with `ge` and `le`."""
    table = _parse(data)
    version = table.get("format")
    if isinstance(version, int) and version > newest_format:
        raise InputError(f"it has format {version}, and this onesize reads {newest_format}. Update onesize.")
    return convert(table, kind)


def convert(table: dict[str, Any], kind: type[T]) -> T:
    _check(table, inspect.type_info(kind), "")
    try:
        return msgspec.convert(table, kind)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(str(error).replace("`$.", "`")) from None


def read_toml(path: Path, kind: type[T], newest_format: int) -> T:
    data = read_bounded(path, MAX_BYTES)
    try:
        return parse_toml(data, kind, newest_format)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _parse(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_BYTES:
        raise InputError(f"the file is over the limit of {MAX_BYTES // 1024} KiB. Is it the right one?")
    # A comment saved in a legacy code page does no harm. A damaged value is refused in _check.
    text = data.decode(json.detect_encoding(data), errors="replace")
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # comes with text pasted from a web page
    text = re.sub(r"\r\n?", "\n", text)
    text = re.sub(r"(?m)^```\w*[ \t]*$", "", text)  # and these with text pasted from Markdown
    if not text.strip():
        raise InputError("the file is empty.")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError("its brackets are nested too deeply.") from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = ": " + repr(text.split("\n")[int(place[1]) - 1].strip()[:80]) if place else ""
        raise InputError(
            f"not valid TOML. {error}{line}. "
            'Write numbers as 0.25, with a point and no unit, and text in "straight quotes".'
        ) from None


def _check(value: object, expected: inspect.Type, key: str) -> None:
    """Refuse the common slips in plainer words than msgspec's, which catches the rest."""
    match expected, value:
        case inspect.UnionType(types=(given, _)), _:
            _check(value, given, key)
        case inspect.StructType(), dict():
            _check_table(value, expected, f"{key}." if key else "")
        case inspect.VarTupleType(), list():
            for index, item in enumerate(value):
                _check(item, expected.item_type, f"{key}[{index}]")
        case inspect.FloatType() | inspect.IntType(), _:
            _check_number(value, expected, key)
        case inspect.LiteralType(), _ if value not in expected.values:
            raise InputError(f"{key} must be one of {', '.join(map(repr, expected.values))}.")
        case inspect.StrType(), "" if expected.min_length:
            raise InputError(f"{key} must not be empty.")
        case inspect.StrType(), str() if re.search(r"[\x00-\x1f\x7f-\x9f\ufffd]", value):
            raise InputError(f"{key} has a character that cannot be shown. Save the file as UTF-8.")


def _check_table(table: dict[str, object], expected: inspect.StructType, prefix: str) -> None:
    fields = {field.encode_name: field for field in expected.fields}
    for name, value in table.items():
        if name not in fields:
            close = difflib.get_close_matches(name.lower(), fields, n=1)
            fix = f"Did you mean {prefix}{close[0]}?" if close else f"Keys here: {', '.join(fields)}."
            raise InputError(f"unknown key {prefix + name!r}. {fix}")
        if isinstance(value, str) and isinstance(fields[name].type, inspect.LiteralType):
            table[name] = value = value.strip().lower()
        _check(value, fields[name].type, prefix + name)
    missing = [prefix + name for name, field in fields.items() if field.required and name not in table]
    if missing:
        raise InputError(f"add the missing {', '.join(missing)}.")


def _check_number(value: object, expected: inspect.FloatType | inspect.IntType, key: str) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"{key} must be a number, with no quotes and no unit.")
    low, high = expected.ge, expected.le
    assert low is not None and high is not None
    if not low <= value <= high:
        unit = UNIT_HINTS.get(key.rpartition("_")[2].partition("[")[0])
        hint = f" Give it in {unit}." if unit and high < value < math.inf else ""
        raise InputError(f"{key} is {value}, but must be from {low:g} to {high:g}.{hint}")
