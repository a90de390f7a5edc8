"""The schema of a type, narrowed until Pydantic reads every value of it.

Pydantic's own schema says less than its validator checks. Where no keyword says the rest, `pattern` holds a Language.
"""

import datetime
import json
import math
import re
from decimal import Decimal
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.json_schema import formats
from cfgdecode.frontends.json_schema.faults import Fault
from cfgdecode.frontends.json_schema.items import MAX_UNIQUE_VALUES
from cfgdecode.frontends.json_schema.keywords import NUMBER_KEYWORDS
from cfgdecode.frontends.json_schema.numerals import SAFE_DIGITS, number_regex
from cfgdecode.frontends.json_schema.pattern_syntax import PatternError
from cfgdecode.frontends.json_schema.patterns import Language, search_language
from cfgdecode.frontends.json_schema.reader import read_numbers
from cfgdecode.frontends.json_schema.shapes import ALL_INTEGERS, ALL_NUMBERS
from cfgdecode.frontends.python_types import texts

Schema = dict[str, Any]

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_LIMITS = {**_BOUNDS, "multiple_of": "multipleOf"}


class ReadableSchema(GenerateJsonSchema):
    def __init__(self, ignore: frozenset[str]) -> None:
        super().__init__()
        self._ignore = ignore

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value

    def generate_inner(self, schema: Any) -> Schema:
        """Also sees what annotations and custom types have added."""
        result = super().generate_inner(schema)
        for name in _LIMITS.keys() & result.keys():  # A limit on a union is left under its Python name.
            result[_LIMITS[name]] = result.pop(name)
        if "anyOf" in result:  # So is a length, as if every member were a string.
            lengths = {bound: result[f"{bound}Length"] for bound in ("min", "max") if f"{bound}Length" in result}
            result |= {bound + unit: n for bound, n in lengths.items() for unit in ("Items", "Properties")}
        if isinstance(result.get("pattern"), str) and "pattern" not in self._ignore:
            result["pattern"] = _rust_pattern(result["pattern"])
        form = str(result.get("format"))
        if form in texts.FORMATS:
            result.setdefault("allOf", []).append(_text(texts.FORMATS[result.pop("format")]()))
        elif form in texts.UNSUPPORTED_FORMATS:
            self._refuse(f"the format {form!r}", "format")
        return result

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def field_is_present(self, field: Any) -> bool:
        return field.get("init", True) and super().field_is_present(field)

    def field_is_required(self, field: Any, total: bool) -> bool:
        alias = field.get("validation_alias")
        if isinstance(alias, list):
            paths, config = alias if isinstance(alias[0], list) else [alias], self._config.config_dict
            by_name = config.get("populate_by_name") or config.get("validate_by_name")
            if not by_name and not any(len(path) == 1 for path in paths):
                raise GrammarError(f"the alias path {alias} cannot be written. Set populate_by_name=True")
        return super().field_is_required(field, total)

    def chain_schema(self, schema: Any) -> Schema:
        # A limit on the result of a validator is a later step, which Pydantic's schema leaves out.
        first, *later = schema["steps"]
        limits = [step["schema"] for step in later if step.get("schema", {}).get("type") == "str"]
        result = self.generate_inner(first)
        return {"allOf": [result, *map(self.generate_inner, limits)]} if limits else result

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
        if "multipleOf" in result:  # Pydantic checks it in floats, within a fixed tolerance.
            reach = 10**SAFE_DIGITS if float(result["multipleOf"] * 4).is_integer() else 10**6
            result["allOf"] = [{"minimum": -reach, "maximum": reach}]
        return result

    def decimal_schema(self, schema: Any) -> Schema:
        limits, digits, places = _limits(schema), schema.get("max_digits"), schema.get("decimal_places")
        sizes: list[Schema] = [{}]
        if digits is not None or places is not None:
            sizes = []
            for scale in range(min(digits, SAFE_DIGITS) + 1) if places is None else [places]:
                sizes.append({"multipleOf": Decimal(1).scaleb(-scale)})
                if digits is not None:
                    reach = 10 ** max(digits - scale, 0)
                    sizes[-1] |= {"exclusiveMinimum": -reach, "exclusiveMaximum": reach}
            if digits is not None and digits == places:  # Pydantic counts the digit of a bare zero.
                sizes = [sizes[0] | {"exclusiveMinimum": 0}, sizes[0] | {"exclusiveMaximum": 0}]
        # Pydantic itself writes a Decimal as a string.
        quoted = _text(ir.alt(*(_numerals({"type": "number", **limits}, size) for size in sizes)))
        return {"anyOf": [{"type": "number", **limits, "anyOf": sizes}, quoted]}

    def fraction_schema(self, schema: Any) -> Schema:
        for name in _LIMITS.keys() & schema.keys():
            self._refuse("a limit on a Fraction", _LIMITS[name])
        return {"anyOf": [{"type": "integer"}, _text(texts.FORMATS["fraction"]())]}

    def complex_schema(self, schema: Any) -> Schema:
        return _text(formats.piece(r"-?\d{1,15}(\.\d{1,17})?([+-]\d{1,15}(\.\d{1,17})?j|j)?"))

    def date_schema(self, schema: Any) -> Schema:
        return _text(ir.both(formats.date(), *self._moments(schema)[0]))

    def time_schema(self, schema: Any) -> Schema:
        bounds, zone = self._moments(schema)
        return _text(ir.both(texts.clock(zone), *bounds))

    def datetime_schema(self, schema: Any) -> Schema:
        bounds, zone = self._moments(schema)
        return _text(ir.both(ir.seq(formats.date(), "T", texts.clock(zone)), *bounds))

    def timedelta_schema(self, schema: Any) -> Schema:
        for name in _BOUNDS.keys() & schema.keys():
            self._refuse("a bound on a timedelta", _BOUNDS[name])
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
        result = self.list_schema(schema)
        items = self._resolved(result["items"])
        if not items:
            result["items"] = {"type": ["string", "number", "boolean", "null"]}  # What can be hashed.
        # Pydantic drops repeated items, which only a least size can notice.
        if result.get("minItems", 0) > 1 or 0 < len(items.get("enum", ())) <= MAX_UNIQUE_VALUES:
            result["uniqueItems"] = True
        return result

    def frozenset_schema(self, schema: Any) -> Schema:
        return self.set_schema(schema)

    def dict_schema(self, schema: Any) -> Schema:
        keys, values = (schema.get(part, {"type": "any"}) for part in ("keys_schema", "values_schema"))
        result: Schema = {"type": "object", "additionalProperties": self.generate_inner(values)}
        result["propertyNames"] = self._as_key(self.generate_inner(keys), keys["type"] == "literal")
        self.update_with_validations(result, schema, self.ValidationsMapping.object)
        return result

    def tagged_union_schema(self, schema: Any) -> Schema:
        result = super().tagged_union_schema(schema)
        tag = result.get("discriminator", {}).get("propertyName", schema["discriminator"])
        # The tag is needed even where its field has a default.
        return {"anyOf": result["oneOf"], "required": [tag] if isinstance(tag, str) else []}

    def _refuse(self, what: str, keyword: str) -> None:
        if keyword not in self._ignore:
            raise GrammarError(f'{what} cannot be enforced. To go without it, pass ignore=["{keyword}"]')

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
            return _text(_numerals(schema, {}))
        if schema.get("type") == "boolean":
            return {"enum": ["true", "false"]}
        if "anyOf" in schema:
            return {**schema, "anyOf": [self._as_key(option, True) for option in schema["anyOf"]]}
        return schema

    def _moments(self, schema: Any) -> tuple[list[ir.Regex], Any]:
        """The bounds of a date or a time, and the zone that its text must be in to be compared with them."""
        bounds = [(name, schema[name]) for name in _BOUNDS if name in schema and _BOUNDS[name] not in self._ignore]
        if schema.get("now_op") == "future":
            self._refuse("being in the future", "minimum")
        elif schema.get("now_op") == "past":  # Two days ago is past in every zone, and stays so.
            bounds.append(("le", datetime.date.today() - datetime.timedelta(2)))
        zone, regexes = schema.get("tz_constraint"), []
        for name, bound in bounds:
            if not isinstance(bound, datetime.date | datetime.time):
                raise GrammarError(f"{name} must be a date or a time; got {bound!r}")
            if getattr(bound, "tzinfo", None):
                if not isinstance(bound, datetime.datetime) or zone not in (None, "aware", 0):
                    raise GrammarError(f"the bound {bound} cannot be enforced in that time zone")
                bound, zone = bound.astimezone(datetime.timezone.utc), 0
            elif schema["type"] == "datetime" and type(bound) is datetime.date:
                bound = datetime.datetime.combine(bound, datetime.time())
            regexes.append(texts.beyond(bound, above=name[0] == "g", inclusive=name[1] == "e"))
        return regexes, zone


def _text(regex: ir.Regex) -> Schema:
    return {"type": "string", "pattern": Language(regex, regex, is_inhabited=False)}


def _rust_pattern(pattern: str) -> Language:
    try:
        return search_language(pattern, True)
    except PatternError as error:
        raise error.error(f'{error}. To go without it, pass ignore=["pattern"]') from None


def _limits(schema: Any) -> Schema:
    return {keyword: schema[name] for name, keyword in _LIMITS.items() if math.isfinite(schema.get(name, math.inf))}


def _numerals(schema: Schema, further: Schema) -> ir.Regex:
    """The texts of the numbers that both schemas allow."""
    try:
        numbers = ALL_INTEGERS if schema["type"] == "integer" else ALL_NUMBERS
        for raw in schema, further:
            narrowed = read_numbers(raw, NUMBER_KEYWORDS.intersection(raw), numbers)
            if narrowed is None:
                return ir.NOTHING
            numbers = narrowed
        return number_regex(numbers) or ir.NOTHING
    except Fault as fault:
        raise fault.error(fault.why) from None
