"""The schema of a type, narrowed until Pydantic reads every value of it.

Pydantic's own schema says less than its validator checks. Where no keyword says the rest, `pattern` holds a Language.
"""

import datetime
import json
import math
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic import PydanticInvalidForJsonSchema
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticOmit, SchemaValidator, ValidationError, to_json

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.json_schema.faults import Fault, way_out
from cfgdecode.frontends.json_schema.read import formats
from cfgdecode.frontends.json_schema.read.keywords import NUMBER_KEYWORDS
from cfgdecode.frontends.json_schema.read.patterns import Engine, search_language
from cfgdecode.frontends.json_schema.read.reader import read_numbers
from cfgdecode.frontends.json_schema.sets.shapes import ALL_INTEGERS, ALL_NUMBERS
from cfgdecode.frontends.json_schema.sets.strings import Language
from cfgdecode.frontends.json_schema.write.numerals import FRACTION_DIGITS, SAFE_DIGITS, number_regex
from cfgdecode.frontends.json_schema.write.spelling import Options
from cfgdecode.frontends.python_types import texts
from cfgdecode.frontends.python_types.annotated import ONLY_STRINGS, hides_a_grammar, language_at, without_keywords
from cfgdecode.frontends.python_types.narrowing import BOUNDS, LIMITS, NARROWED, NUMBER_LIMITS, Narrowing, late_check
from cfgdecode.frontends.python_types.recipes import type_recipe

Schema = dict[str, Any]

_DECIMAL_PRECISION = 28  # That of Python's default context, in which Pydantic counts digits and divides.
_TEXT_CHANGES = "strip_whitespace", "to_lower", "to_upper"
_JSON_SCALARS = (str, int, float, bool, type(None))

# Pydantic's own validators that no schema describes.
_UNSUPPORTED_CHECKS = {
    "PaymentCardNumber.validate": "a card's check digit",
    "import_string": "an import path",
    "PathType.validate_new": "a path that must be new",
    "PathType.validate_socket": "a path that must be a socket",
}


class ReadableSchema(GenerateJsonSchema):
    def __init__(self, ignore: frozenset[str]) -> None:
        super().__init__()
        self._ignore = ignore
        self._narrowing = Narrowing()
        self._with_grammars_done: set[str] = set()

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value

    def generate_inner(self, schema: Any) -> Schema:
        """Also sees what annotations and custom types have added."""
        if "pydantic_js_updates" in schema.get("metadata", ()):  # Titles and the like, and limits in a loose form.
            schema = {**schema, "metadata": {**schema["metadata"], "pydantic_js_updates": None}}
        if hides_a_grammar(schema, self._narrowing.definitions):
            raise GrammarError(
                "a Grammar cannot be enforced under SkipValidation, a plain validator, or a validator with "
                "json_schema_input_type. Use a BeforeValidator or an AfterValidator without that"
            )
        result = super().generate_inner(without_keywords(schema))
        if NARROWED in schema and schema.get("metadata", {}).get("pydantic_js_functions"):
            # A type that describes itself, as SecretStr does, need not look at the schema that it is given.
            result.setdefault("allOf", []).append(self.generate_inner({**schema, "metadata": {}}))
        if isinstance(result.get("required"), bool):  # Field(required=True), a habit that Pydantic passes on.
            del result["required"]
        if what := _UNSUPPORTED_CHECKS.get(_check_name(schema)):
            self._refuse(what, "format")
        if isinstance(result.get("pattern"), str):
            pattern = result.pop("pattern")
            if "pattern" not in self._ignore:
                result["pattern"] = _pattern_language(pattern, "rust")
        form = str(result.get("format"))
        if form in texts.FORMATS:
            result.setdefault("allOf", []).append(_text(texts.FORMATS[result.pop("format")]()))
        elif form in texts.UNSUPPORTED_FORMATS:
            self._refuse(f"the format {form!r}", "format")
        return self._with_grammars(schema, result)

    def _with_grammars(self, core: Any, result: Schema) -> Schema:
        if core.get("ref") in self._with_grammars_done or not (language := language_at(core)):
            return result
        narrowed = self._within(result, language)
        if "ref" not in core:
            return narrowed
        self._with_grammars_done.add(core["ref"])  # An alias is narrowed where it is defined, for all of its uses.
        self._resolved(result).update(narrowed)
        return result

    def _within(self, schema: Schema, language: Language) -> Schema:
        """The schema of a string, which may be optional, with only the strings of `language`."""
        schema = self._resolved(schema)
        if "anyOf" in schema:
            return {**schema, "anyOf": [self._within(option, language) for option in schema["anyOf"]]}
        if schema.get("type") == "null":
            return schema
        values = schema.get("enum", [schema["const"]] if "const" in schema else [])
        if values and all(isinstance(value, str | None) for value in values):
            return {"enum": [value for value in values if value is None or language.holds(value)]}
        if not any(each.get("type") == "string" for each in (schema, *schema.get("allOf", ()))):
            raise GrammarError(ONLY_STRINGS)
        return {**schema, "allOf": [*schema.get("allOf", ()), {"type": "string", "pattern": language}]}

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def field_is_present(self, field: Any) -> bool:
        return field.get("init", True) and super().field_is_present(field)

    def definitions_schema(self, schema: Any) -> Schema:
        self._narrowing.definitions |= {definition["ref"]: definition for definition in schema["definitions"]}
        return super().definitions_schema(schema)

    def _named_required_fields_schema(self, named_required_fields: Any) -> Schema:
        properties: Schema = {}
        required: list[str] = []
        looked_up: list[str] = []
        for name, is_required, field in named_required_fields:
            paths = self._paths(name, field)
            looked_up += (path[0] for path in paths)
            key = next((path[0] for path in paths if len(path) == 1), None)
            if key is None:
                if is_required:
                    raise GrammarError(f"the alias path of {name!r} cannot be written. Set populate_by_name=True")
                continue
            try:
                value = self.generate_inner(field)
            except (PydanticOmit, PydanticInvalidForJsonSchema):
                if is_required:
                    raise GrammarError(f"the field {name!r} has no JSON schema, so it needs a default") from None
                continue
            properties[key] = {"allOf": [properties[key], value]} if key in properties else value
            required += [key] * is_required
        result: Schema = {"type": "object", "properties": properties, "required": required}
        if reserved := {key: False for key in looked_up if key not in properties}:  # As extra keys they would be read.
            result["allOf"] = [{"properties": reserved}]
        return result

    def function_after_schema(self, schema: Any) -> Schema:
        if _check_name(schema) == "ByteSize._validate":
            return {"anyOf": [{"type": "integer", "minimum": 0}, _text(texts.byte_size())]}
        inner, check = schema["schema"], late_check(schema)
        if check and not self._ignore.issuperset(LIMITS[name] for name in check.keywords):
            inner = self._narrowing.within(inner, check)
            if inner is None:
                name, value = next(iter(check.keywords.items()))
                raise GrammarError(f"{name}={value!r} cannot be enforced on this type. {way_out(LIMITS[name])}")
        return self.generate_inner(inner)

    def chain_schema(self, schema: Any) -> Schema:
        # A limit on the result of a validator is a later step, which Pydantic's schema leaves out.
        first, *later = schema["steps"]
        if any(step.get("cls") is Hashable for step in later):
            first = self._narrowing.hashable(first)
        steps = [step["schema"] for step in later if step.get("schema", {}).get("type") == "str"]
        parts = [self.generate_inner(step) for step in (first, *steps)]
        if any(step.get("strip_whitespace") for step in steps):  # Other limits may follow.
            parts.append(_text(texts.STRIPPED))
        return {"allOf": parts} if steps else parts[0]

    def literal_schema(self, schema: Any) -> Schema:
        return super().literal_schema(schema | {"expected": _readable(schema, "expected", lambda value: value)})

    def enum_schema(self, schema: Any) -> Schema:
        return super().enum_schema(schema | {"members": _readable(schema, "members", lambda member: member.value)})

    def is_subclass_schema(self, schema: Any) -> Schema:
        return self.handle_invalid_for_json_schema(schema, "a class")

    def str_schema(self, schema: Any) -> Schema:
        result: Schema = {"type": "string"}
        for name, keyword in ("min_length", "minLength"), ("max_length", "maxLength"):
            if (length := schema.get(name, getattr(self._config, f"str_{name}"))) is not None:
                result[keyword] = length
        if (pattern := schema.get("pattern")) is not None:
            flags = pattern.flags & ~re.UNICODE if isinstance(pattern, re.Pattern) else 0
            if flags & ~(re.IGNORECASE | re.DOTALL):
                self._refuse("a flag other than IGNORECASE and DOTALL", "pattern")
            inline = "(?i)" * bool(flags & re.IGNORECASE) + "(?s)" * bool(flags & re.DOTALL)
            result["pattern"] = inline + getattr(pattern, "pattern", pattern)
            engine = schema.get("regex_engine", self._config.config_dict.get("regex_engine"))
            if (isinstance(pattern, re.Pattern) or engine == "python-re") and "pattern" not in self._ignore:
                result["pattern"] = _pattern_language(result["pattern"], "python")
        stripping = schema.get("strip_whitespace", self._config.str_strip_whitespace)
        if stripping and (pattern is not None or result.get("minLength")):
            result["allOf"] = [_text(texts.STRIPPED)]
        if schema.get("ascii_only"):
            result.setdefault("allOf", []).append(_text(texts.ASCII))
        return result

    def bytes_schema(self, schema: Any) -> Schema:
        least, most = schema.get("min_length", 0), schema.get("max_length")
        encoding = self._config.config_dict.get("val_json_bytes", "utf8")
        if not least and most is None:
            return {"type": "string"} if encoding == "utf8" else _text(texts.ENCODINGS[encoding]())
        if encoding != "utf8":
            raise GrammarError(f"a length cannot be enforced on bytes in {encoding}")
        return _text(ir.length(texts.ASCII, least, most))

    def float_schema(self, schema: Any) -> Schema:
        result: Schema = {"type": "number", **_limits(schema)}
        # Pydantic checks it in floats with a fixed tolerance, and so rejects some true multiples above a million.
        # They are written all the same: its error is better than a smaller number that the model did not mean.
        if "multipleOf" in result:
            _keep_within(result, 10**SAFE_DIGITS)
        return result

    def decimal_schema(self, schema: Any) -> Schema:
        limits, digits, places = _limits(schema), schema.get("max_digits"), schema.get("decimal_places")
        if "multipleOf" in limits:  # A longer quotient is an error in Python's decimal module.
            _keep_within(limits, Decimal(str(limits["multipleOf"])).scaleb(_DECIMAL_PRECISION - 1))
        if digits is not None and places is not None:
            places = min(places, digits)
        sizes: list[Schema] = [{}]
        if digits is not None or places is not None:
            sizes = []
            for scale in range(min(digits, FRACTION_DIGITS) + 1) if places is None else [places]:
                sizes.append({"multipleOf": Decimal(1).scaleb(-scale)})
                if digits is not None:
                    reach = 10 ** max(digits - scale, 0)
                    sizes[-1] |= {"exclusiveMinimum": -reach, "exclusiveMaximum": reach}
            if digits is not None and digits == places:  # Pydantic counts the digit of a bare zero.
                sizes = [sizes[0] | {"exclusiveMinimum": 0}, sizes[0] | {"exclusiveMaximum": 0}]
        # Pydantic itself writes a Decimal as a string.
        quoted = _numeral_text({"type": "number", **limits}, sizes, _DECIMAL_PRECISION)
        if any(Decimal(str(limit)) != Decimal(repr(float(limit))) for limit in limits.values()):
            return quoted  # A bare number would be rounded to a double before it is compared.
        return {"anyOf": [{"type": "number", **limits, "anyOf": sizes}, quoted]}

    def fraction_schema(self, schema: Any) -> Schema:
        for name in NUMBER_LIMITS.keys() & schema.keys():
            self._refuse("a limit on a Fraction", NUMBER_LIMITS[name])
        return {"anyOf": [{"type": "integer"}, _text(texts.FORMATS["fraction"]())]}

    def complex_schema(self, schema: Any) -> Schema:
        return _text(formats.piece(r"-?\d{1,15}(\.\d{1,17})?([+-]\d{1,15}(\.\d{1,17})?j|j)?"))

    def date_schema(self, schema: Any) -> Schema:
        return _text(ir.both(formats.date(), *_within_bounds(self._bounds(schema))))

    def time_schema(self, schema: Any) -> Schema:
        return _text(ir.both(texts.clock(schema.get("tz_constraint")), *_within_bounds(self._bounds(schema))))

    def datetime_schema(self, schema: Any) -> Schema:
        """Texts sort as their moments do only within one zone, so a bound that has a zone is restated for each."""
        bounds, zone = self._bounds(schema), schema.get("tz_constraint")
        if not any(bound.tzinfo for _, bound in bounds):
            return _text(ir.both(ir.seq(formats.date(), "T", texts.clock(zone)), *_within_bounds(bounds)))
        options = []
        for offset in texts.OFFSETS_IN_USE if zone in (None, "aware") else [zone]:
            local = datetime.timezone(datetime.timedelta(seconds=offset))
            with suppress(OverflowError):  # In that zone, the bound is outside the years 1 to 9999.
                moved = [(name, bound.astimezone(local) if bound.tzinfo else bound) for name, bound in bounds]
                options.append(ir.both(ir.seq(formats.date(), "T", texts.clock(offset)), *_within_bounds(moved)))
        return _text(ir.alt(*options))

    def timedelta_schema(self, schema: Any) -> Schema:
        for name in BOUNDS.keys() & schema.keys():
            self._refuse("a bound on a timedelta", BOUNDS[name])
        return _text(texts.duration())

    def uuid_schema(self, schema: Any) -> Schema:
        return _text(texts.uuid(schema.get("version")))

    def url_schema(self, schema: Any) -> Schema:
        regex, most = texts.url(schema.get("allowed_schemes")), schema.get("max_length")
        # Pydantic measures the URL once it has added a slash and escaped each apostrophe.
        return _text(regex if most is None else ir.both(regex, ir.repeat(formats.piece("[^']"), 0, max(most - 1, 0))))

    def json_schema(self, schema: Any) -> Schema:
        raise GrammarError("JSON inside a string cannot be enforced. Use the inner type in place of Json")

    def set_schema(self, schema: Any) -> Schema:
        hashable = self._narrowing.hashable(schema.get("items_schema", {"type": "any"}))
        if hashable is None:
            raise GrammarError("the items of a set must be hashable. Use a list, or freeze the items")
        result = self.list_schema(schema | {"items_schema": hashable})
        if result.get("minItems", 0) > 1 and "minItems" not in self._ignore and not self._keeps_apart(hashable):
            self._refuse("a least size of a set whose items can be equal though their JSON differs", "uniqueItems")
        return result | {"uniqueItems": True}

    def frozenset_schema(self, schema: Any) -> Schema:
        return self.set_schema(schema)

    def dict_schema(self, schema: Any) -> Schema:
        keys, values = (schema.get(part, {"type": "any"}) for part in ("keys_schema", "values_schema"))
        result: Schema = {"type": "object", "additionalProperties": self.generate_inner(values)}
        result["propertyNames"] = self._as_key(self.generate_inner(keys), keys["type"] == "literal")
        self.update_with_validations(result, schema, self.ValidationsMapping.object)
        if result.get("minProperties", 0) > 1 and not self._keeps_apart(keys, as_key=True):
            self._refuse("a least size of a dict whose keys can be equal though their texts differ", "minProperties")
        return result

    def tagged_union_schema(self, schema: Any) -> Schema:
        result = super().tagged_union_schema(schema)
        tag = result.get("discriminator", {}).get("propertyName", schema["discriminator"])
        # The tag is needed even where its field has a default.
        return {"anyOf": result["oneOf"], "required": [tag] if isinstance(tag, str) else []}

    def _paths(self, name: str, field: Any) -> list[list[Any]]:
        """Where Pydantic looks for a field."""
        config, alias = self._config.config_dict, field.get("validation_alias")
        if alias is None or config.get("validate_by_alias") is False:
            return [[name]]
        paths = [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]
        return [*paths, [name]] if config.get("populate_by_name") or config.get("validate_by_name") else paths

    def _refuse(self, what: str, keyword: str) -> None:
        if keyword not in self._ignore:
            raise GrammarError(f"{what} cannot be enforced. {way_out(keyword)}")

    def _keeps_apart(self, schema: Any, as_key: bool = False) -> bool:
        """Whether values that differ in JSON differ in Python. Pydantic drops repeats before it counts."""
        kind, config = schema["type"], self._config.config_dict
        if kind == "str":
            return not any(schema.get(each, config.get(f"str_{each}")) for each in _TEXT_CHANGES)
        if kind in ("union", "tuple"):
            parts = [x[0] if isinstance(x, tuple) else x for x in schema.get("choices") or schema["items_schema"]]
            kinds = {part["type"] for part in parts}
            has_twins = kind == "union" and "bool" in kinds and not kinds.isdisjoint(("int", "float"))  # 1 == True
            return not has_twins and all(self._keeps_apart(part, as_key) for part in parts)
        if kind == "definition-ref":
            return "enum" in self._resolved(self.generate_inner(schema))
        if kind == "nullable" or kind.startswith("function-"):
            return "schema" in schema and self._keeps_apart(schema["schema"], as_key)
        return kind in ("int", "bool", "none", "literal", "enum", "date") or (kind == "float" and not as_key)

    def _resolved(self, schema: Schema) -> Schema:
        try:
            return self.get_schema_from_definitions(schema["$ref"]) or schema
        except KeyError:
            return schema

    def _as_key(self, schema: Schema, literal: bool) -> Schema:
        """The strings that stand for the schema's values in a key."""
        schema = self._resolved(schema)
        if "enum" in schema or "const" in schema:
            values = schema.get("enum", [schema.get("const")])
            numbered = schema.get("type") in ("integer", "number") and not literal
            return {"enum": [json.dumps(x) if numbered else x for x in values]}
        if schema.get("type") in ("integer", "number"):
            return _numeral_text(schema, [{}])
        if schema.get("type") == "boolean":
            return {"enum": ["true", "false"]}
        if "anyOf" in schema:
            return {**schema, "anyOf": [self._as_key(option, True) for option in schema["anyOf"]]}
        return schema

    def _bounds(self, schema: Any) -> list[tuple[str, Any]]:
        """Those of a date or a time, each after its name, such as "ge"."""
        bounds = [(name, schema[name]) for name in BOUNDS if name in schema and BOUNDS[name] not in self._ignore]
        if schema.get("now_op") == "future":
            self._refuse("being in the future", "minimum")
        elif schema.get("now_op") == "past":  # Two days ago is past in every zone, and stays so.
            bounds.append(("le", datetime.date.today() - datetime.timedelta(2)))
        for index, (name, bound) in enumerate(bounds):
            if not isinstance(bound, datetime.date | datetime.time):
                raise GrammarError(f"{name} must be a date or a time; got {bound!r}")
            if getattr(bound, "tzinfo", None):
                if not isinstance(bound, datetime.datetime) or schema.get("tz_constraint") == "naive":
                    raise GrammarError(f"the bound {bound} cannot be enforced in that time zone")
            elif schema["type"] == "datetime" and type(bound) is datetime.date:
                bounds[index] = name, datetime.datetime.combine(bound, datetime.time())
        return bounds


def _within_bounds(bounds: list[tuple[str, Any]]) -> list[ir.Regex]:
    return [texts.beyond(bound, above=name[0] == "g", inclusive=name[1] == "e") for name, bound in bounds]


def _text(regex: ir.Regex) -> Schema:
    return {"type": "string", "pattern": Language(regex, regex, is_inhabited=False)}


def _check_name(schema: Any) -> str:
    """The name of the schema's validator, if it has one of Pydantic's own."""
    check = schema["function"]["function"] if schema["type"].startswith("function-") else None
    return getattr(check, "__qualname__", "") if str(getattr(check, "__module__", "")).startswith("pydantic.") else ""


def _readable(schema: Any, part: str, value_of: Callable[[Any], Any]) -> list[Any]:
    """The choices of a Literal or an Enum that Pydantic reads back from JSON. It writes more than those."""

    def is_read(choice: Any) -> bool:
        try:
            validator.validate_json(to_json(choice))
        except ValidationError:
            return False
        return True

    if all(type(value_of(choice)) in _JSON_SCALARS for choice in schema[part]):
        return list(schema[part])
    validator = SchemaValidator({name: value for name, value in schema.items() if name != "serialization"})
    if kept := list(filter(is_read, schema[part])):
        return kept
    raise GrammarError(
        f"Pydantic cannot read {schema[part][0]!r} from JSON. Use strings, numbers, or a StrEnum or IntEnum"
    )


def _pattern_language(pattern: str, engine: Engine) -> Language:
    try:
        return search_language(pattern, engine)
    except (GrammarError, LimitExceeded) as error:
        raise type(error)(f"{error}. {way_out('pattern')}") from None


def _limits(schema: Any) -> Schema:
    endless = {name: -math.inf if name[0] == "g" else math.inf for name in NUMBER_LIMITS}
    return {NUMBER_LIMITS[name]: schema[name] for name, void in endless.items() if schema.get(name, void) != void}


def _keep_within(limits: Schema, reach: int | Decimal) -> None:
    limits["minimum"] = max(limits.get("minimum", -reach), -reach)
    limits["maximum"] = min(limits.get("maximum", reach), reach)


def _numeral_text(schema: Schema, sizes: list[Schema], precision: int = SAFE_DIGITS) -> Schema:
    """A string that spells a number, which the schema and one of `sizes` allow."""
    text = _text(regex := ir.alt(*(_numerals(schema, size, precision) for size in sizes)))
    if "multipleOf" in schema:  # No pattern of a useful size says that, so as data it is a schema inside the string.
        numbers = {name: schema[name] for name in schema if name in NUMBER_KEYWORDS or name == "type"}
        recipe = partial(type_recipe, numbers | {"anyOf": sizes}, Options(), ())
        text["pattern"].source = nodes.with_recipe(ir.single_terminal(regex), recipe)
    return text


def _numerals(schema: Schema, further: Schema, precision: int) -> ir.Regex:
    """The texts of the numbers that both schemas allow."""
    try:
        numbers = ALL_INTEGERS if schema["type"] == "integer" else ALL_NUMBERS
        for raw in schema, further:
            narrowed = read_numbers(raw, NUMBER_KEYWORDS.intersection(raw), numbers)
            if narrowed is None:
                return ir.NOTHING
            numbers = narrowed
        return number_regex(numbers, precision) or ir.NOTHING
    except Fault as fault:
        raise fault.error(fault.why) from None
