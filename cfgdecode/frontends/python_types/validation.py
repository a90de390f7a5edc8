"""Pydantic's validation of a type's JSON. It reads a value, locates a fault, and checks each field as it ends."""

from __future__ import annotations

import json
import re
import reprlib
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, get_args

import pydantic
from pydantic_core import ErrorDetails, core_schema

from cfgdecode.errors import GrammarError, OutputError
from cfgdecode.frontends.checks import Check, Fault, Watcher, check_state
from cfgdecode.frontends.json_data.values import JsonScanner, Key, Value, outside_strings, unescaped, whole_value
from cfgdecode.frontends.python_types.annotated import CHECK_FAILED, checks_in, schemas_in
from cfgdecode.frontends.python_types.places import Place

_OF_PYDANTIC_ITSELF = frozenset(get_args(core_schema.ErrorType)) - {"value_error", "assertion_error"}
_LONG_NUMBER = re.compile(r"-?[0-9][0-9.]{16}")  # A float keeps 15 digits.
_WITHOUT_NUMBERS = {"none", "bool", "list", "tuple", "set", "dict", "model-fields", "typed-dict", "dataclass-args"}
_WITHOUT_OBJECTS = {"none", "bool", "int", "float", "decimal", "str", "list", "tuple", "set", "frozenset"}
_TAKING_FLOATS = {
    "float",
    "complex",
    "any",
    "function-plain",
}  # A number beside these may be meant as a float.
_Outcome = tuple[Any, Exception | None]


class Validation(Check):
    """Validates one type. `make_again` is (function, arguments), for pickling. `is_bare` means an unquoted string."""

    def __init__(self, adapter: pydantic.TypeAdapter[Any], name: str, make_again: Any, *, is_bare: bool) -> None:
        self._adapter, self._name, self._make_again, self._is_bare = adapter, name, make_again, is_bare
        self.checks = checks_in(adapter.core_schema)  # The checks of the grammars that annotate the type's strings.
        self._root = Place.of_type(adapter.core_schema)
        self._types = {each["type"] for each in schemas_in(adapter.core_schema, {})}
        if self.checks and "generator" in self._types:
            raise GrammarError(f"{name} has a check and an Iterable, which Pydantic validates too late: use a list")

    def __reduce__(self) -> Any:
        return self._make_again

    def read(self, text: str) -> Any:
        value, error = self._outcome(text)
        with check_state() as current:  # The cached value is dropped, since the caller may change it.
            current.verdicts.pop((self, text), None)
        if isinstance(error, pydantic.ValidationError):
            message = f"the output failed validation as {self._name}: {error}"
            raise OutputError(message, text) from error
        if error is not None:
            raise error
        self._refuse_rounding(text)
        self._refuse_merged_keys(text)
        return value

    def fault_in(self, text: str) -> Fault | None:
        _, error = self._outcome(text)
        if not isinstance(error, pydantic.ValidationError):
            if error is not None and self.checks:  # The checks may not have run.
                raise error
            return None  # A validator that has crashed is reported by `read`.
        if self._is_bare:
            return Fault(error, is_of_validator=all(each["type"] != CHECK_FAILED for each in error.errors()))
        # A field's validator may have looked at a field that was written later.
        return _placed(error, text, root := whole_value(text), root)._replace(is_certain=False)

    def watcher(self, *, has_failed: bool) -> Watcher:
        return Watcher() if self._is_bare else _FieldWatcher(self._root)

    def descriptions(self) -> list[tuple[str, list[str]]]:
        return [each for check in self.checks for each in check.descriptions()]

    def _outcome(self, text: str) -> _Outcome:
        return _validated(
            self, self._adapter.validate_json, json.dumps(text) if self._is_bare else self._exact(text), text
        )

    def _long_decimals(self, text: str) -> Iterator[tuple[Value, bool]]:
        """Each long bare number that is meant for a `Decimal`, which Pydantic would round to a float first.

        The flag says whether the number may be put in quotes, without going to another branch of a union.
        """
        if self._is_bare or "decimal" not in self._types or not _LONG_NUMBER.search(text):
            return

        for value in JsonScanner().read(text, is_whole=True):
            if _LONG_NUMBER.match(text, value.start):
                types = {each.type for each in self._root.places_at(_keys_of(value))} - _WITHOUT_NUMBERS
                is_integer = text[value.start : value.end].lstrip("-").isdigit()  # Pydantic reads those exactly.
                if "decimal" in types and types.isdisjoint(_TAKING_FLOATS) and not is_integer:
                    yield value, types <= {"decimal", "int"}

    def _exact(self, text: str) -> str:
        """`text` with long numbers for a `Decimal` in quotes, so that they keep their digits."""
        pieces, end = list[str](), 0
        for value, may_quote in self._long_decimals(text):
            if may_quote:
                pieces += text[end : value.start], f'"{text[value.start : value.end]}"'
                end = value.end or 0
        return "".join(pieces) + text[end:]

    def _refuse_rounding(self, text: str) -> None:
        for value, may_quote in self._long_decimals(text):
            number = text[value.start : value.end]
            if not may_quote and Decimal(repr(float(number))) != Decimal(number):
                raise OutputError(
                    f"Pydantic would round {number}, since {self._name} has a Decimal in a union with a type that "
                    "reads strings. Take that type out of the union, or give the Decimal a max_digits",
                    text,
                )

    def _refuse_merged_keys(self, text: str) -> None:
        """Pydantic keeps only the last value of keys that become equal, such as "1" and "1.0" in a dict of floats."""
        if self._is_bare or "dict" not in self._types:
            return
        for value in JsonScanner().read(text, is_whole=True):
            if text[value.start] == "{" and len(value.members) > 1:
                places = [each for each in self._root.places_at(_keys_of(value)) if each.type not in _WITHOUT_OBJECTS]
                keys = json.dumps(dict.fromkeys(value.members))
                if places and all(_merges(place, keys, len(value.members)) for place in places):
                    raise OutputError(
                        f"a dict in {self._name} would lose a value, because two of its keys are equal once they are "
                        f"converted: {reprlib.repr(list(value.members))}. Use str for its keys, or a list of pairs",
                        text,
                    )


def _keys_of(value: Value) -> list[Key]:
    return [] if value.parent is None else [*_keys_of(value.parent), value.key]


def _merges(place: Place, keys: str, count: int) -> bool:
    """Whether the place is a dict that reads the JSON object `keys` as fewer than `count` keys."""
    if (validator := place.validator_of_keys) is None:
        return False
    converted, error = _validated(validator, validator.validate_json, keys, keys)
    return error is None and len(converted) < count


def _validated(owner: object, validate: Callable[..., Any], data: str, text: str) -> _Outcome:
    def outcome() -> _Outcome:
        try:
            return validate(data, context=current.context), None
        except Exception as error:  # Validators are the user's own code, and may raise anything.
            return None, error

    with check_state() as current:
        found = current.once((owner, text), outcome)
    if current.crash is not None:
        raise current.crash
    return found


def _placed(error: pydantic.ValidationError, text: str, validated: Value, root: Value) -> Fault:
    """The fault for a validation error. Of the values that are wrong, it blames the one that ends first."""
    errors = _of_fitting_branches(error.errors(include_url=False), validated)
    of_checks = [each for each in errors if each["type"] == CHECK_FAILED]
    errors = of_checks or [each for each in errors if each["type"] not in _OF_PYDANTIC_ITSELF] or errors

    def blamed(loc: tuple[Any, ...]) -> tuple[int, Value]:
        value = validated.find(loc)
        return value.key_end if loc[-1:] == ("[key]",) else value.end or len(text), value

    end, value = min([blamed(each["loc"]) for each in errors], key=lambda each: each[0])
    fault = Fault(error, end, is_of_validator=not of_checks)
    if of_checks and end == value.end and text[value.start] == '"':
        string, offsets = unescaped(text, value.start + 1)
        with check_state() as current:
            if (inner := current.faults_of_strings.get(string)) is not None:
                fault = inner.escaped(offsets)
    return fault._replace(gaps=fault.gaps + outside_strings(text, root.start, end))


def _of_fitting_branches(errors: list[ErrorDetails], validated: Value) -> list[ErrorDetails]:
    """The errors of the union's branches that the text fits.

    Pydantic reports every branch, and a branch that its built-in checks reject is not the one that the text was written
    for.
    """

    def branches(error: ErrorDetails) -> list[tuple[Any, ...]]:
        steps = error["loc"][:-1] if error["type"] == "missing" else error["loc"]
        return [steps[: x + 1] for x, step in enumerate(steps) if step not in validated.find(steps[:x]).members]

    unfit = {branch for each in errors if each["type"] in _OF_PYDANTIC_ITSELF for branch in branches(each)[-1:]}
    return [each for each in errors if unfit.isdisjoint(branches(each))] or errors


class _FieldWatcher(Watcher):
    """Validates each value that has validators of its own when it ends, if they can run without the rest."""

    def __init__(self, root: Place) -> None:
        self._root, self._scanner = root, JsonScanner()
        self._places: dict[Value, Place] = {}
        self._put_off: set[Value] = set()  # Containers with a member that could not be validated alone.

    def look(self, text: str) -> Fault | None:
        for value in self._scanner.read(text):
            if value.parent is None:  # The root is validated when the output ends.
                self.settled = self.settled if self._is_judged(value) else value.end or 0
                break
            if self._is_judged(value) and (fault := self._validate(value, value.parent, text)):
                return fault
            if not self._may_fail(value.parent):
                self.settled = value.end or 0
        if (last := self._scanner.open) is not None and text[last.start] not in "[{" and not self._may_fail(last):
            self.settled = len(text)
        return None

    def _validate(self, value: Value, parent: Value, text: str) -> Fault | None:
        place, members = self._place(value), parent.members
        if place.validator is None or not all(key in members for key in place.keys):
            self._put_off.add(parent)
            return None
        data = text[value.start : value.end]
        if place.keys:
            pairs = [f"{json.dumps(key)}:{text[members[key].start : members[key].end]}" for key in place.keys]
            data = "{" + ",".join(pairs) + "}"
        _, error = _validated(place, place.validator.validate_json, data, data)
        if isinstance(error, pydantic.ValidationError):
            return _placed(error, text, parent if place.keys else value, self._scanner.root or value)
        if error is not None:
            self._put_off.add(parent)
        return None

    def _place(self, value: Value) -> Place:
        if value not in self._places:
            self._places[value] = self._root if value.parent is None else self._place(value.parent).member(value.key)
        return self._places[value]

    def _is_judged(self, value: Value) -> bool:
        return value in self._put_off or self._place(value).has_validators

    def _may_fail(self, value: Value | None) -> bool:
        """Whether this value, or one that holds it, is still to be validated."""
        while value is not None and not self._is_judged(value):
            value = value.parent
        return value is not None
