"""Reads the keywords of one subschema that speak of the value itself or of its children."""

import json
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.characters.ranges import RangeCount
from cfgdecode.frontends.json_data.text import json_size
from cfgdecode.frontends.json_schema.budget import Budget
from cfgdecode.frontends.json_schema.faults import Fault, shown, way_out
from cfgdecode.frontends.json_schema.read import formats, grammars, keywords, kubernetes, patterns, remarks, values
from cfgdecode.frontends.json_schema.read.keywords import LOGIC_KEYWORDS, NESTING_KEYWORDS, is_empty_object, type_named
from cfgdecode.frontends.json_schema.read.references import Resolver, Scope
from cfgdecode.frontends.json_schema.sets import scalars
from cfgdecode.frontends.json_schema.sets.algebra import Algebra
from cfgdecode.frontends.json_schema.sets.conditions import ALL_OF, AT_LEAST, AT_MOST
from cfgdecode.frontends.json_schema.sets.shapes import (
    ALL_INTEGERS,
    ALL_NULLS,
    ALL_NUMBERS,
    ALL_STRINGS,
    ANY_KEY,
    ANYTHING,
    ENDLESS,
    NEVER,
    NO_NAMES,
    STRING,
    TYPES,
    WHOLE_KINDS,
    Arrays,
    Bound,
    Contains,
    Disputed,
    Node,
    Numbers,
    Objects,
    Raw,
    Shape,
    Source,
    Strings,
    keys_named,
    outer_shape,
)
from cfgdecode.frontends.json_schema.sets.strings import Language
from cfgdecode.frontends.provenance.recipes import KEYWORD

_TYPE_ALONE = frozenset(["type"])
_REFERENCE_ALONE = frozenset(["$ref"])
_NOT_KNOWN_TO_ALL = kubernetes.KEYWORDS | {"format", KEYWORD}
_MAX_REMARKS = 10


class Reader:
    """`apply_logic` narrows a subschema's own shapes by the subschemas that speak of the same value."""

    def __init__(self, resolver: Resolver, apply_logic: Callable[[Source, bool], list[Shape]]) -> None:
        self.resolver, self._apply_logic = resolver, apply_logic
        self._budget = Budget(resolver.root.resource.root)
        self.algebra = Algebra(self.read, self._budget)
        self.remarks: dict[tuple[int, object], Fault] = {}  # They become warnings.
        self._languages: dict[str, Language] = {}
        self._grammars: dict[str, Language] = {}  # By the JSON text of their data.
        self._range_count = RangeCount()
        self._pattern_keys: dict[str, Node] = {}
        self._targets: dict[tuple[Scope, str], Node] = {}

    def node(self, raw: Any, scope: Scope, holder: object, step: str | int) -> Node:
        """The node of `raw`, which stands at `holder[step]`."""
        if not isinstance(raw, dict):
            if raw is True or raw is False:
                return ANYTHING if raw else NEVER
            if is_empty_object(raw):
                return ANYTHING
            raise Fault(holder, step, why=f"a schema must be an object, true or false; got {shown(raw)}")
        present = scope.keywords.intersection(raw)
        if not remarks.UNREMARKABLE.issuperset(raw) and len(self.remarks) < _MAX_REMARKS:
            found = remarks.about_keys(raw, scope.keywords, self.resolver.ignored)
            self.remarks |= {(id(raw), each.path): each for each in islice(found, _MAX_REMARKS)}
        if present == _TYPE_ALONE:
            name = raw["type"]
            if type(name) is str and name in TYPES:
                return TYPES[name]
        elif not present:
            return ANYTHING
        shallow = present.isdisjoint(NESTING_KEYWORDS)
        if not shallow:
            if scope.id_keyword in raw and (inner := scope.resource.around(raw)) is not scope.resource:
                return self.node(raw, self.resolver.enter(scope, inner), holder, step)
            if "$ref" in present and _is_alias(raw, scope):
                return self._follow_aliases(raw, scope)
        node: Node | None = scope.nodes.get(id(raw))
        if node is None:
            node = scope.nodes[id(raw)] = Source(raw, present, scope, shallow)
        return node

    def child(self, source: Source, keyword: str) -> Node:
        self._budget.add_subschemas(1)
        return self.node(source.raw[keyword], source.scope, source.raw, keyword)

    def children(self, source: Source, keyword: str) -> list[Node]:
        schemas = source.raw[keyword]
        self._budget.add_subschemas(len(schemas))
        return [self.node(raw, source.scope, schemas, index) for index, raw in enumerate(schemas)]

    def read(self, source: Source, annotating: bool = False) -> list[Shape]:
        """If `annotating`, the shapes say what they evaluate, for the unevaluated keywords."""
        if source.shallow or source.keywords.isdisjoint(LOGIC_KEYWORDS):
            keywords.check_values(source.raw, source.keywords)
            shapes = self.own_shapes(source, annotating)
            return with_null(shapes) if is_nullable(source) else shapes
        return self._apply_logic(source, annotating)

    def own_shapes(self, source: Source, annotating: bool) -> list[Shape]:
        raw, present = source.raw, source.keywords
        shapes: list[Shape] = []
        for whole in _types(raw) if "type" in present else WHOLE_KINDS:
            shape: Shape | None = whole
            if isinstance(whole, Objects):
                if not present.isdisjoint(keywords.OBJECT_KEYWORDS):
                    shape = self._objects(source, annotating)
            elif whole is ALL_STRINGS:
                if not present.isdisjoint(keywords.STRING_KEYWORDS):
                    shape = self._strings(raw, present)
            elif isinstance(whole, Arrays):
                if not present.isdisjoint(keywords.ARRAY_KEYWORDS):
                    shape = self._arrays(source, annotating)
            elif isinstance(whole, Numbers) and not present.isdisjoint(keywords.NUMBER_KEYWORDS):
                shape = read_numbers(raw, present, whole)
            if shape:
                shapes.append(shape)
        if "propertyNames" in present and any(isinstance(shape, Objects) for shape in shapes):
            shapes += self._with_disputed_names(source, annotating)
        if shapes == WHOLE_KINDS:
            shapes = WHOLE_KINDS
        if "enum" in present:
            shapes = self._listed(source, "enum", raw["enum"], shapes)
        if "const" in present:
            shapes = self._listed(source, "const", [raw["const"]], shapes)
        return shapes if present.isdisjoint(_NOT_KNOWN_TO_ALL) else self._with_extensions(source, shapes)

    def _with_disputed_names(self, source: Source, annotating: bool) -> list[Shape]:
        """The objects that are valid only to a validator that does not know an extension in `propertyNames`."""
        names = self.child(source, "propertyNames")
        for shape in self.algebra.shapes(names) if names.shallow else ():
            if isinstance(shape, Disputed) and shape.kind == STRING:
                rest = Source(source.raw, source.keywords - {"propertyNames"}, source.scope, shallow=False)
                return [Disputed(Objects.kind, self._objects(rest, annotating), shape.keyword)]
        return []

    def _listed(self, source: Source, keyword: str, listed: list[Any], shapes: list[Shape]) -> list[Shape]:
        """Those of the listed values that are in the shapes. The author is told of the others."""
        constants = values.constant_shapes(listed, source.raw, keyword, self._budget)
        kept = self.algebra.intersect(constants, shapes)
        lost = remarks.about_lost_values(source.raw, keyword, constants, kept, is_nullable(source))
        if lost and len(self.remarks) < _MAX_REMARKS:
            self.remarks[id(source.raw), lost.path] = lost
        return kept

    def _with_extensions(self, source: Source, shapes: list[Shape]) -> list[Shape]:
        """Narrows the shapes by what is only an annotation to most validators."""
        raw, present = source.raw, source.keywords
        if "format" in present and raw["format"] in formats.INTEGERS:
            shapes = [part for shape in shapes for part in self._with_integer_format(shape, raw, present)]
        if KEYWORD in present and any(shape.kind == STRING for shape in shapes):
            sentences = [Strings(matched=(self._grammar(raw),)) if x is ALL_STRINGS else x for x in WHOLE_KINDS]
            if isinstance(raw[KEYWORD], Language):  # It is a part of a grammar's data, which no validator reads.
                shapes = self.algebra.intersect(shapes, sentences)
            else:
                shapes = self._narrowed(shapes, sentences, KEYWORD)
        for keyword, schema in kubernetes.standard_schemas(raw, present):
            restated = self.algebra.shapes(self.node(schema, source.scope, None, ""))
            # A fault in the array is to be reported where the extension stands.
            restated = [replace(x, unique=raw) if isinstance(x, Arrays) and x.unique else x for x in restated]
            if keyword == kubernetes.PRESERVE_UNKNOWN_FIELDS:  # It rules nothing out.
                shapes = self.algebra.intersect(restated, shapes)
            else:
                shapes = self._narrowed(shapes, restated, keyword)
        return shapes

    def _with_integer_format(self, shape: Shape, raw: Raw, present: frozenset[str]) -> list[Shape]:
        """Generators put such a format on anything, so it yields to an enum, and to limits that leave it no value."""
        ranged: Numbers | Strings | None = None
        if isinstance(shape, Numbers):
            ranged = scalars.meet_numbers(formats.INTEGERS[raw["format"]], shape)
            if ranged and (few := scalars.list_numbers(ranged, 8)) is not None and next(few, None) is None:
                ranged = None
        elif isinstance(shape, Strings) and "type" in present and KEYWORD not in present:
            ranged = scalars.meet_strings(Strings(matched=(formats.integer_language(raw["format"]),)), shape)
            if ranged and scalars.string_regex(ranged) is None:
                ranged = None
        return [ranged, Disputed(shape.kind, shape, "format")] if ranged else [shape]

    def _narrowed(self, shapes: list[Shape], allowed: list[Shape], keyword: str) -> list[Shape]:
        """What `keyword` rules out is not written. But `not`, `oneOf` and `if` cannot count on it to fail."""
        kept = self.algebra.intersect(allowed, shapes)
        return [*kept, *(Disputed(x.kind, outer_shape(x), keyword) for x in shapes if x not in kept)]

    def _follow_aliases(self, raw: Raw, scope: Scope) -> Node:
        """A loop, not a recursion: chains of plain references can be long."""
        start = scope, raw["$ref"]
        if isinstance(start[1], str) and start in self._targets:
            return self._targets[start]
        chain: dict[tuple[int, Scope], None] = {}
        while (node := scope.nodes.get(id(raw))) is None:
            if (id(raw), scope) in chain:
                raise Fault(raw, "$ref", why="the reference leads back to itself")
            chain[id(raw), scope] = None
            if type(raw["$ref"]) is not str:
                keywords.check_values(raw, _REFERENCE_ALONE)
            raw, scope = self.resolver.follow(raw, "$ref", scope)
            if not (isinstance(raw, dict) and "$ref" in raw and _is_alias(raw, scope)):
                node = self.node(raw, scope, None, "")
                break
        for identity, passed in chain:
            passed.nodes[identity] = node
        self._targets[start] = node
        return node

    def _arrays(self, source: Source, annotating: bool) -> Arrays | None:
        raw, present = source.raw, source.keywords
        arrays, rest = Arrays(), "items"
        lists_items = "items" in present and isinstance(raw["items"], list | tuple)
        if "prefixItems" in present:
            if lists_items and not is_empty_object(raw["items"]):
                raise Fault(raw, "items", why="must be one schema, since prefixItems is there too")
            arrays.prefix = tuple(self.children(source, "prefixItems"))
        elif lists_items:
            arrays.prefix, rest = tuple(self.children(source, "items")), "additionalItems"
        if rest in present:
            arrays.rest = self.child(source, rest)
        if annotating:
            arrays.evaluated = (ENDLESS if rest in present else len(arrays.prefix),)
        if "minItems" in present:
            arrays.least = values.count(raw, "minItems")
        if "maxItems" in present:
            arrays.most = values.count(raw, "maxItems")
        if "uniqueItems" in present and raw["uniqueItems"]:
            arrays.unique = raw
        if "contains" in present:
            node = self.child(source, "contains")
            least = values.count(raw, "minContains") if "minContains" in present else 1
            most = values.count(raw, "maxContains") if "maxContains" in present else ENDLESS
            if least > most:
                return None
            if least or most < ENDLESS:
                arrays.contains = (Contains(0, node, least, most),)
            if annotating and source.scope.draft >= 2020:
                arrays.evaluated += (node,)
        return arrays if arrays.least <= arrays.most else None

    def _objects(self, source: Source, annotating: bool) -> Objects:
        raw, present, scope = source.raw, source.keywords, source.scope
        properties: dict[str, Node] = {}
        required = values.names(raw["required"], raw, "required") if "required" in present else NO_NAMES
        objects = Objects(properties, required, properties, NO_NAMES)
        if "properties" in present:
            schemas, node = raw["properties"], self.node
            for name in values.names(schemas, raw, "properties"):
                properties[name] = node(schemas[name], scope, schemas, name)
            self._budget.add_subschemas(len(properties))
            objects.extra_keys = ()
        others = self._read_patterns(source, objects, properties) if "patternProperties" in present else ANY_KEY
        if "additionalProperties" in present:
            value = self.child(source, "additionalProperties")
            objects.extra_keys = (ANY_KEY,)
            if value is not ANYTHING:
                objects.rules += ((others, value),)
        if annotating:
            objects.evaluated = (keys_named(properties), *(objects.extra_keys or ()))
        if "propertyNames" in present:
            self._read_names(source, objects, properties)
        if "minProperties" in present or "maxProperties" in present:
            conditions = self.algebra.conditions
            counts = ("minProperties", AT_LEAST), ("maxProperties", AT_MOST)
            atoms = (conditions.atom(kind, values.count(raw, word)) for word, kind in counts if word in present)
            objects.condition, objects.origin = conditions.join(ALL_OF, atoms), raw
        return objects

    def _language(self, pattern: str, holder: Raw, keyword: str, *path: str) -> Language | None:
        """None if every string matches."""
        language = self._languages.get(pattern)
        if language is None:
            try:
                language = self._languages[pattern] = patterns.search_language(pattern)
                self._range_count.add(language.ranges)
            except (GrammarError, LimitExceeded) as error:
                raise Fault(holder, keyword, *path, why=f"{error}. {way_out(keyword)}", error=type(error)) from None
        return None if language.inner is ir.ANY_TEXT else language

    def _grammar(self, raw: Raw) -> Language:
        """A type repeats a grammar for each field that has it. It is compiled once."""
        if isinstance(given := raw[KEYWORD], Language):
            return given
        if (size := json_size(raw[KEYWORD])) is None:
            raise Fault(raw, KEYWORD, why="it contains itself")
        self._budget.add_constants(0, size)
        key = json.dumps(raw[KEYWORD], default=repr, skipkeys=True)
        if key not in self._grammars:
            self._grammars[key] = grammars.language_of_keyword(raw, size)
        return self._grammars[key]

    def _strings(self, raw: Raw, present: frozenset[str]) -> Strings | None:
        least = values.count(raw, "minLength") if "minLength" in present else 0
        most = values.count(raw, "maxLength") if "maxLength" in present else ENDLESS
        matched: tuple[Language, ...] = ()
        if "pattern" in present:
            pattern = raw["pattern"]
            if language := self._language(pattern, raw, "pattern") if isinstance(pattern, str) else pattern:
                matched = (language,)
        if "format" in present and raw["format"] in formats.NAMES:
            matched += (formats.language(raw["format"]),)
        if least > most:
            return None
        return Strings(least, most, matched) if matched or least or most < ENDLESS else ALL_STRINGS

    def _read_patterns(self, source: Source, objects: Objects, properties: dict[str, Node]) -> Node:
        """Returns the keys that match no pattern."""
        algebra, schemas = self.algebra, source.raw["patternProperties"]
        others = ANY_KEY
        self._budget.add_subschemas(len(schemas))
        for pattern in values.names(schemas, source.raw, "patternProperties"):
            if pattern not in self._pattern_keys:
                language = self._language(pattern, source.raw, "patternProperties", pattern)
                self._pattern_keys[pattern] = Node([Strings(matched=(language,))]) if language else ANY_KEY
            keys, value = self._pattern_keys[pattern], self.node(schemas[pattern], source.scope, schemas, pattern)
            objects.extra_keys = (*(objects.extra_keys or ()), keys)
            others = algebra.conjoin(others, algebra.negate(keys))
            if value is not ANYTHING:
                objects.rules += ((keys, value),)
                algebra.spend(len(properties) // 2)
                for name, declared in properties.items():
                    if algebra.has_key(keys, name):
                        properties[name] = algebra.conjoin(declared, value)
        return others

    def _read_names(self, source: Source, objects: Objects, properties: dict[str, Node]) -> None:
        allowed = self.child(source, "propertyNames")
        if objects.extra_keys is not None:
            objects.extra_keys += (ANY_KEY,)
        if allowed is not ANYTHING and allowed is not ANY_KEY:
            objects.rules += ((self.algebra.conjoin(ANY_KEY, self.algebra.negate(allowed)), NEVER),)
            properties.update({name: NEVER for name in properties if not self.algebra.has_key(allowed, name)})


def is_nullable(node: Node) -> bool:
    """Authors mean it for the whole subschema, its `enum` and its references too."""
    return isinstance(node, Source) and "nullable" in node.keywords and node.raw["nullable"] is True


def with_null(shapes: list[Shape]) -> list[Shape]:
    return shapes if shapes is WHOLE_KINDS else [*(x for x in shapes if x.kind != ALL_NULLS.kind), ALL_NULLS]


def _is_alias(raw: Raw, scope: Scope) -> bool:
    """Whether a schema with $ref says nothing else. Up to draft 7, what stands beside $ref is void."""
    return "$ref" in scope.keywords if scope.draft <= 7 else scope.keywords.intersection(raw) == _REFERENCE_ALONE


def _types(raw: Raw) -> list[Shape]:
    names = raw["type"]
    if type(names) is str and names in TYPES:
        return TYPES[names].shapes or []
    standard = dict.fromkeys(map(type_named, [names] if isinstance(names, str) else names))
    if None in standard:
        raise Fault(raw, "type", why=f"the types are {', '.join(TYPES)}; got {shown(names)}")
    shapes = [shape for name in standard if name for shape in TYPES[name].shapes or ()]
    return [shape for shape in shapes if shape is not ALL_INTEGERS or ALL_NUMBERS not in shapes]


def read_numbers(raw: Raw, present: frozenset[str], within: Numbers) -> Numbers | None:
    lows, highs = _bounds(raw, present, "minimum"), _bounds(raw, present, "maximum")
    numbers = Numbers(max(lows, default=None), min(highs, key=scalars.upper_order, default=None))
    if "multipleOf" in present:
        numbers.step, numbers.origin = Fraction(values.exact(raw["multipleOf"], raw, "multipleOf")), raw
        if numbers.step <= 0:
            raise Fault(raw, "multipleOf", why=f"must be greater than 0; got {shown(raw['multipleOf'])}")
    return scalars.meet_numbers(numbers, within)


def _bounds(raw: Raw, present: frozenset[str], keyword: str) -> list[Bound]:
    strict = "exclusiveMinimum" if keyword == "minimum" else "exclusiveMaximum"
    exclusive = raw[strict] if strict in present else False  # In draft 4, a flag on the other keyword.
    bounds = [] if isinstance(exclusive, bool) else [Bound(values.exact(exclusive, raw, strict), True)]
    if keyword in present:
        bounds.append(Bound(values.exact(raw[keyword], raw, keyword), exclusive is True))
    return bounds
