"""The structural tags that servers' clients and tool parsers send: XGrammar's formats, and the older list of triggers.

Every string in a tag is a marker, so the name of a special token in it stands for that token.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from cfgdecode.errors import ArgumentTypeError, CfgdecodeError, GrammarError, LimitExceeded
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.composition.arguments import checked_count, checked_marker, checked_text, checked_token
from cfgdecode.frontends.composition.nodes import Marker, Node, Token
from cfgdecode.frontends.composition.pattern_markers import with_markers
from cfgdecode.frontends.composition.xml_parameters import xml_parameters
from cfgdecode.frontends.composition.xml_styles import STYLES
from cfgdecode.frontends.json_schema import compile_schema
from cfgdecode.frontends.json_schema.arguments import document
from cfgdecode.frontends.json_schema.write.punctuation import MAX_INDENT_SPACES
from cfgdecode.frontends.json_schema.write.spelling import Options
from cfgdecode.frontends.source_text.sources import BYTE_ORDER_MARK
from cfgdecode.limits import call_limits, check_deadline, note_source, past_limit

T = TypeVar("T")
Markers = tuple[Marker, ...]

_REQUIRED: Any = object()
_JSON_NAMES = {str: "a string", int: "an integer", bool: "true or false", list: "a list", dict: "an object"}


class Readers(NamedTuple):
    """The functions that compile the sources inside a tag."""

    regex: Callable[[str], Node]
    gbnf: Callable[[str], Node]
    lark: Callable[[str], Node]


def read_structural_tag(
    source: str | Mapping[str, Any], readers: Readers, options: Options, ignore: Iterable[str]
) -> Node:
    """The grammar of a structural tag. `source` may come from a client, so no file is read for it."""
    if not isinstance(source, str | Mapping):
        hint = "; pass its model_dump()" if hasattr(source, "model_dump") else ""
        raise ArgumentTypeError(f"tag must be a dict or JSON text; got {type(source).__name__}{hint}")
    try:
        if isinstance(source, str):
            if not source.removeprefix(BYTE_ORDER_MARK).lstrip().startswith("{"):
                raise GrammarError("the structural tag is not a JSON object")
            tag: Any = document(source, "the structural tag")  # `document` keeps every digit of a schema's bounds.
        else:
            note_source(tag := source)
        return _Reader(readers, options, ignore).whole(_Place(tag, "#", 0))
    except RecursionError:
        raise LimitExceeded("the structural tag is nested past Python's recursion limit") from None


class _Place:
    """A value in the tag, and its JSON pointer. It notes which of its fields were read."""

    def __init__(self, value: Any, pointer: str, depth: int) -> None:
        self.value, self.pointer, self.depth = value, pointer, depth
        self.is_inline = False  # Whether it is the content of a tag that begins without a line break.
        self._read = {"type"}

    def error(self, problem: str) -> GrammarError:
        return GrammarError(f"structural tag at {self.pointer}: {problem}")

    def of(self, *kinds: type) -> Any:
        if type(self.value) not in kinds and not (dict in kinds and isinstance(self.value, Mapping)):
            raise self.error(f"it must be {' or '.join(_JSON_NAMES[kind] for kind in kinds)}; got {self.value!r:.60}")
        return self.value

    def field(self, name: str, default: Any = _REQUIRED) -> _Place:
        self._read.add(name)
        value = self.of(dict).get(name)
        if value is None and default is _REQUIRED:
            raise self.error(f"the field {name!r} is missing")
        return _Place(default if value is None else value, f"{self.pointer}/{name}", self.depth + 1)

    def items(self, *, may_be_empty: bool = True) -> list[_Place]:
        if not self.of(list) and not may_be_empty:
            raise self.error("it cannot be empty")
        return [_Place(item, f"{self.pointer}/{index}", self.depth) for index, item in enumerate(self.value)]

    def check_all_read(self) -> None:
        for name, value in self.value.items():
            if name not in self._read and value is not None:
                raise self.error(f"the field {name!r:.60} is not supported")

    def call(self, function: Callable[..., T], *arguments: Any, **options: Any) -> T:
        try:
            check_deadline()
            return function(self.value, *arguments, **options)
        except CfgdecodeError as error:
            kind = LimitExceeded if isinstance(error, LimitExceeded) else GrammarError
            raise kind(f"structural tag at {self.pointer}: {error}") from None

    def text(self) -> str:
        return self.call(checked_text, "it")

    def marker(self) -> str:
        return self.call(checked_marker, "it")

    def token(self) -> Token:
        return Token(self.call(checked_token, "it"))

    def count(self) -> int:
        return self.call(checked_count, "it")

    def bound(self, unbounded: int | None = None) -> int | None:
        """A count, or None for no bound. Clients also write the largest int32 for that."""
        return None if self.value in (unbounded, None, 2**31 - 1) else self.count()


class _Branch(NamedTuple):
    """A tag: how it begins, and all that follows."""

    begin: Marker
    rest: Node


class _Reader:
    """Reads each format with its own method.

    `ends` close the nearest enclosing tag, and free text must not hold them.
    """

    def __init__(self, readers: Readers, options: Options, ignore: Iterable[str]) -> None:
        self._readers, self._options, self._ignore = readers, options, ignore

    def whole(self, tag: _Place) -> Node:
        if tag.of(dict).get("type", "structural_tag") != "structural_tag":
            raise tag.field("type").error('it must be "structural_tag"')
        if tag.value.get("structures") is None:
            node = self._format(tag.field("format"), ())
        else:
            structures = [self._structure(each) for each in tag.field("structures").items()]
            triggers = tuple([each.marker() for each in tag.field("triggers").items()])
            node = _among_text(_triggered(tag.field("structures"), structures, triggers), triggers, (), loops=True)
            if tag.field("at_least_one", False).of(bool):  # SGLang adds this field.
                node = nodes.sequence(_one_of(structures), node)
        tag.check_all_read()
        return node

    def _structure(self, at: _Place) -> _Branch:
        schema = self._json(at.field("schema", True), self._options)
        begin, end = at.field("begin").text(), at.field("end").text()
        at.check_all_read()
        return _Branch(begin, nodes.sequence(schema, nodes.marker(end)))

    def _format(self, at: _Place, ends: Markers) -> Node:
        if at.depth > call_limits().nesting:
            raise past_limit("nesting", "the depth of the structural tag")
        kind = at.field("type").of(str)
        read: Callable[[_Place, Markers], Node] | None = getattr(self, f"read_{kind}", None)
        if read is None:
            raise at.error(f"the format type {kind!r:.60} is not supported")
        node = read(at, ends)
        at.check_all_read()
        return node

    # Leaves

    def read_const_string(self, at: _Place, ends: Markers) -> Node:
        return nodes.marker(at.field("value").text())

    def read_json_schema(self, at: _Place, ends: Markers) -> Node:
        if (style := at.field("style", "json")).of(str) not in ("json", *STYLES):
            raise style.error(f"the style {style.value!r:.60} is not supported; json, {', '.join(STYLES)} are")
        options = self._options._replace(excluded=_excluded_texts(at))
        longest_gap, schema = at.field("max_whitespace_cnt", None).bound(), at.field("json_schema")
        if at.field("any_order", False).of(bool):
            options = options._replace(key_order="any")
        if longest_gap is not None and longest_gap <= MAX_INDENT_SPACES:
            options = options._replace(whitespace="compact")
        if style.value != "json":
            # MiMo's calls are Qwen's on one line, and its parser takes a line break for a part of the value.
            tags = STYLES[style.value]._replace(pads=False) if at.is_inline else STYLES[style.value]
            return schema.call(xml_parameters, tags, options, self._ignore, _texts(ends))
        return self._json(schema, options)

    def _json(self, schema: _Place, options: Options) -> Node:
        return nodes.program(schema.call(compile_schema, options, ignore=self._ignore))

    def read_qwen_xml_parameter(self, at: _Place, ends: Markers) -> Node:
        return at.field("json_schema").call(
            xml_parameters, STYLES["qwen_xml"], self._options, self._ignore, _texts(ends)
        )

    def read_regex(self, at: _Place, ends: Markers) -> Node:
        ((regex, _),) = at.field("pattern").call(self._readers.regex).data[0].terminals
        return with_markers(regex)

    def read_grammar(self, at: _Place, ends: Markers) -> Node:
        source, syntax = at.field("grammar"), at.field("syntax", "ebnf")
        source.of(str)
        if syntax.value == "lark":
            return source.call(self._readers.lark)
        if syntax.value != "ebnf":
            raise syntax.error(f'the syntax {syntax.value!r:.60} is not supported; "ebnf" and "lark" are')
        return source.call(self._readers.gbnf)

    def read_any_text(self, at: _Place, ends: Markers) -> Node:
        excluded, max_chars = _text_options(at)
        return nodes.text_without((*ends, *excluded), max_chars=max_chars, takes_special=True)

    def read_token(self, at: _Place, ends: Markers) -> Node:
        return nodes.marker(at.field("token").token())

    def read_exclude_token(self, at: _Place, ends: Markers) -> Node:
        return _other_token([*_excluded_tokens(at), *ends])

    def read_any_tokens(self, at: _Place, ends: Markers) -> Node:
        return nodes.repeat(self.read_exclude_token(at, ends), 0, at.field("max_tokens", None).bound())

    # Combinations

    def read_sequence(self, at: _Place, ends: Markers) -> Node:
        return nodes.sequence(*[self._format(each, ends) for each in at.field("elements").items()])

    def read_or(self, at: _Place, ends: Markers) -> Node:
        return nodes.choice(*[self._format(each, ends) for each in at.field("elements").items(may_be_empty=False)])

    def read_optional(self, at: _Place, ends: Markers) -> Node:
        return nodes.optional(self._format(at.field("content"), ends))

    def read_star(self, at: _Place, ends: Markers) -> Node:
        return nodes.repeat(self._format(at.field("content"), ends))

    def read_plus(self, at: _Place, ends: Markers) -> Node:
        return nodes.repeat(self._format(at.field("content"), ends), 1)

    def read_repeat(self, at: _Place, ends: Markers) -> Node:
        least, most = at.field("min").count(), at.field("max").bound(-1)
        if most is not None and most < least:
            raise at.error(f"max ({most}) is less than min ({least})")
        return nodes.repeat(self._format(at.field("content"), ends), least, most)

    # Tags

    def read_tag(self, at: _Place, ends: Markers) -> Node:
        return _one_of([self._tag(at)])

    def read_tags_with_separator(self, at: _Place, ends: Markers) -> Node:
        tags, separator = _one_of(self._tags(at)), nodes.marker(at.field("separator").text())
        at_least_one, stops = _counts(at)
        listed = tags if stops else nodes.sequence(tags, nodes.repeat(nodes.sequence(separator, tags)))
        return listed if at_least_one else nodes.optional(listed)

    def read_triggered_tags(self, at: _Place, ends: Markers) -> Node:
        triggers = tuple([each.marker() for each in at.field("triggers").items()])
        return self._triggered_tags(at, triggers, (*_excluded_texts(at), *ends))

    def read_token_triggered_tags(self, at: _Place, ends: Markers) -> Node:
        triggers = tuple([each.token() for each in at.field("trigger_tokens").items()])
        return self._triggered_tags(at, triggers, (*_excluded_tokens(at), *ends))

    def read_dispatch(self, at: _Place, ends: Markers) -> Node:
        return self._dispatch(at, _Place.marker, _excluded_texts(at), ends)

    def read_token_dispatch(self, at: _Place, ends: Markers) -> Node:
        return self._dispatch(at, _Place.token, _excluded_tokens(at), ends)

    def _triggered_tags(self, at: _Place, triggers: Markers, excluded: Markers) -> Node:
        tags, (at_least_one, stops) = self._tags(at), _counts(at)
        text = _among_text(_triggered(at.field("tags"), tags, triggers), triggers, excluded, loops=not stops)
        if not at_least_one:
            return text
        return _one_of(tags) if stops else nodes.sequence(_one_of(tags), text)  # No text comes before the first tag.

    def _dispatch(self, at: _Place, read: Callable[[_Place], Marker], excluded: Markers, ends: Markers) -> Node:
        branches = []
        for rule in at.field("rules").items():
            if len(pair := rule.items()) != 2:
                raise rule.error("a rule is a pattern and a format")
            trigger = read(pair[0])
            branches.append((trigger, _Branch(trigger, self._format(pair[1], ends))))
        triggers = tuple([trigger for trigger, _ in branches])
        return _among_text(branches, triggers, (*excluded, *ends), loops=at.field("loop", True).of(bool))

    def _tags(self, at: _Place) -> list[_Branch]:
        return [self._tag(each) for each in at.field("tags").items(may_be_empty=False)]

    def _tag(self, at: _Place) -> _Branch:
        if at.field("type", "tag").value != "tag":
            raise at.error("it must be a tag")
        begin, end, content = _boundary(at.field("begin")), at.field("end"), at.field("content")
        ends = tuple(map(_boundary, end.items(may_be_empty=False) if isinstance(end.value, list) else [end]))
        at.check_all_read()
        if content.field("type").value == "any_text" and all(ends):
            excluded, max_chars = _text_options(content)
            content.check_all_read()
            until = partial(nodes.text_until, rivals=ends, excluded=excluded, max_chars=max_chars, takes_special=True)
            return _Branch(begin, nodes.choice(*map(until, ends)))
        content.is_inline = isinstance(begin, str) and not begin.endswith("\n")
        inside = self._format(content, tuple(filter(None, ends)))
        return _Branch(begin, nodes.sequence(inside, nodes.choice(*map(nodes.marker, ends))))


def _boundary(at: _Place) -> Marker:
    if isinstance(at.of(str, dict), str):
        return at.text()
    token = at.field("token").token()
    at.check_all_read()
    return token


def _counts(at: _Place) -> tuple[bool, bool]:
    return at.field("at_least_one", False).of(bool), at.field("stop_after_first", False).of(bool)


def _excluded_texts(at: _Place) -> tuple[str, ...]:
    return tuple([each.marker() for each in at.field("excludes", []).items()])


def _excluded_tokens(at: _Place) -> Markers:
    return tuple([each.token() for each in at.field("exclude_tokens", []).items()])


def _texts(markers: Markers) -> tuple[str, ...]:
    return tuple([each for each in markers if isinstance(each, str)])


def _text_options(at: _Place) -> tuple[tuple[str, ...], int | None]:
    if (max_tokens := at.field("max_tokens", None)).bound() is not None:
        raise max_tokens.error("max_tokens is not supported in an any_text format; max_chars is")
    return _excluded_texts(at), at.field("max_chars", None).bound()


def _other_token(markers: Sequence[Marker]) -> Node:
    return nodes.tokens([each.key for each in markers if isinstance(each, Token)], negated=True)


def _one_of(tags: Sequence[_Branch]) -> Node:
    return nodes.choice(*[nodes.sequence(nodes.marker(tag.begin), tag.rest) for tag in tags])


def _triggered(at: _Place, tags: Sequence[_Branch], triggers: Markers) -> list[tuple[Marker, _Branch]]:
    """Each tag with the trigger that it begins with."""
    branches, distinct = [], set(triggers)
    nodes.check_marker_count(len(distinct))
    lengths = {len(each) for each in distinct if isinstance(each, str)}
    for place, tag in zip(at.items(), tags, strict=True):
        starts: set[Marker] = {tag.begin[:n] for n in lengths} if isinstance(tag.begin, str) else {tag.begin}
        if len(found := starts & distinct) != 1:
            raise place.error(f"a tag must begin with exactly one of the triggers; this one has {len(found)}")
        branches.append((found.pop(), tag))
    return branches


def _among_text(branches: list[tuple[Marker, _Branch]], triggers: Markers, excluded: Markers, *, loops: bool) -> Node:
    """Free text, in which a trigger commits to one of its branches. Unless `loops`, the first branch ends the text."""
    triggers = tuple(dict.fromkeys(triggers))
    last_text = nodes.text_without((*triggers, *excluded), takes_special=True)
    if not branches:
        return last_text
    rivals = (*triggers, *[each for each in excluded if isinstance(each, Token)])
    until = partial(nodes.text_until, rivals=rivals, excluded=_texts(excluded), takes_special=True)
    taken = nodes.choice(*[nodes.sequence(until(tag.begin, trigger=trigger), tag.rest) for trigger, tag in branches])
    return nodes.sequence(nodes.repeat(taken), last_text) if loops else nodes.choice(taken, last_text)
