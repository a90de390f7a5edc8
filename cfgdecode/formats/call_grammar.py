"""The grammar of a turn with tool calls in a `CallFormat`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial, reduce
from json.encoder import encode_basestring

from cfgdecode import ir
from cfgdecode.formats.argument_styles import NAME
from cfgdecode.formats.turns import ID, INDEX, SLOT, CallFormat, Ending, TextFormat
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.provenance.recipes import Recipe

_DIGIT = ir.chars([(ord("0"), ord("9"))])
_IN_AN_ID = ir.alt(_DIGIT, ir.chars([(ord("a"), ord("z")), (ord("A"), ord("Z"))]), *"_:.-")
_SLOTS = {ID: ir.repeat(_IN_AN_ID, 1, 40), INDEX: ir.repeat(_DIGIT, 1, 3)}
_WHITESPACE = " \n"


class CallGrammar:
    """`arguments` has the grammar of each tool's arguments, in the format's style. `whitespace` applies to JSON."""

    def __init__(self, calls: CallFormat, arguments: Mapping[str, nodes.Node], whitespace: str, parallel: bool) -> None:
        self._format, self._names, self._whitespace = calls, list(arguments), whitespace
        self._is_parallel = parallel and calls.separator is not None
        self._lead = calls.opening + calls.shared_head
        self._rest_of_call = _rest_of_call(calls, arguments, whitespace)

    def calls(self) -> nodes.Node:
        """A turn that has only calls."""
        calls = self._format
        # The caller's own marker is taken as it is, even if it begins with whitespace.
        lead = nodes.marker(self._lead) if self._lead.startswith(calls.trigger or NAME) else _spaced(self._lead)
        return _sequence(lead, self._after_lead(), _ending(calls.ending))

    def required(self) -> nodes.Node:
        """A turn that must have calls. Some templates write the markers of an empty text before them."""
        preamble = self._format.preamble
        return _sequence(preamble and nodes.optional(_spaced("".join(preamble))), self.calls())

    def or_answer(self, answer: nodes.Node) -> nodes.Node:
        return nodes.choice(self.required(), enclosed_text(answer, self._format.text))

    def among_text(self, excluded: tuple[str, ...]) -> nodes.Node:
        """A turn of free text and optional calls. The text cannot hold the `excluded`, unless it follows a header."""
        calls = self._format
        if calls.trigger:
            return self._after_triggers(excluded)
        preamble, ends = None, calls.preamble[1:] if calls.preamble else ()
        if calls.preamble:
            preamble = nodes.optional(nodes.sequence(_spaced(calls.preamble[0]), nodes.text_until(calls.preamble[1])))
        text = nodes.text_without(ends) if calls.text.header else _regex(self._unlike_a_call((*excluded, *ends)))
        gap = None if calls.text.header else _gap(_WHITESPACE)
        return nodes.choice(_sequence(gap, preamble, self.calls()), enclosed_text(text, calls.text))

    def _after_triggers(self, excluded: tuple[str, ...]) -> nodes.Node:
        calls = self._format
        before, rest = nodes.text_until(calls.trigger, excluded=excluded), self._lead.partition(calls.trigger)[2]
        # Where only whitespace separates two calls, it counts as the free text between them.
        are_apart = not (calls.opening + calls.closing + (calls.separator or "")).strip()
        group = _sequence(before, _marker(rest), self._after_lead(is_single=are_apart))
        text = enclosed_text(nodes.text_without([calls.trigger, *excluded]), calls.text)
        if not self._is_parallel:
            return nodes.choice(_sequence(group, _ending(calls.ending)), text)
        ending = _ending(calls.ending) if calls.ending != calls.text.ending else None
        return nodes.sequence(nodes.repeat(group), nodes.choice(text, ending) if ending else text)

    def _after_lead(self, *, is_single: bool = False) -> nodes.Node:
        calls, more = self._format, None
        if self._is_parallel and not is_single:
            separator, head = calls.separator or "", calls.shared_head
            between = (
                _marker(separator + head) if separator.strip() else _sequence(_gap(separator or " "), _marker(head))
            )
            more = nodes.repeat(_sequence(between, self._rest_of_call))
        return _sequence(self._rest_of_call, more, _marker(calls.closing))

    def _unlike_a_call(self, excluded: tuple[str, ...]) -> ir.Regex:
        """Text that does not begin like a call, for a format without a trigger.

        A turn counts as a call as soon as it matches one up to the name of a real tool.
        """
        calls = self._format
        if calls.arguments_key is None:
            begun = [(calls.opening + calls.heads[0]).lstrip().replace(NAME, name) for name in self._names]
            call = ir.alt(*[ir.seq(*[_SLOTS.get(x, x) for x in SLOT.split(each)]) for each in begun])
        else:
            opening, between, _ = _punctuation(calls.arguments_key, self._whitespace)
            call = ir.seq(self._lead.lstrip(), opening, ir.alt(*map(encode_basestring, self._names)), between)
        call = ir.seq(ir.repeat(ir.alt(*_WHITESPACE), 0, len(_WHITESPACE)), call)
        unwanted = ir.alt(call, *[ir.seq(ir.ANY_TEXT, each) for each in excluded])
        return ir.seq(ir.ahead(unwanted, positive=False), ir.ANY_TEXT)


def enclosed_text(text: nodes.Node, form: TextFormat) -> nodes.Node:
    return _sequence(_spaced(form.header) if form.header else None, text, _ending(form.ending))


def _rest_of_call(calls: CallFormat, arguments: Mapping[str, nodes.Node], whitespace: str) -> nodes.Node:
    """The part of a call from the end of the `shared_head` to the end of the tail."""
    if calls.arguments_key is not None:
        call = _call_object(arguments, _punctuation(calls.arguments_key, whitespace))
        before, after = _gap(" ") if calls.heads[0] else None, _gap(" ") if calls.tail else None
        return _sequence(before, call, after, _marker(calls.tail))
    options = []
    for name, node in arguments.items():
        heads = [_filled(head.removeprefix(calls.shared_head), name) for head in calls.heads]
        options.append(nodes.sequence(nodes.choice(*heads), node, _filled(calls.tail, name)))
    return nodes.choice(*options)


def _filled(text: str, name: str) -> nodes.Node:
    """A marker with its placeholders filled in. The tool's name is plain text, even if it spells a special token."""
    slots = {NAME: nodes.literal(name)} | {slot: _regex(regex) for slot, regex in _SLOTS.items() if slot in text}
    return _sequence(*[slots.get(piece) or _marker(piece) for piece in SLOT.split(text)])


def _punctuation(arguments_key: str, whitespace: str) -> tuple[ir.Regex, ir.Regex, ir.Regex]:
    """The punctuation of a call's JSON object: before the name, before the arguments, and after them."""
    from cfgdecode.frontends.json_schema.write.punctuation import STYLES

    style = STYLES[whitespace]
    return (
        ir.seq(style.open_object, '"name":', style.after_colon),
        ir.seq(style.comma, encode_basestring(arguments_key) + ":", style.after_colon),
        style.close_object,
    )


def _call_object(arguments: Mapping[str, nodes.Node], punctuation: Iterable[ir.Regex]) -> nodes.Node:
    """A call's JSON object as one program, which is quicker to lower than a composition.

    Its recipe is a composition.
    """
    builder = ir.Builder()
    opening, between, closing = map(builder.terminal, punctuation)
    calls = [(builder.terminal(encode_basestring(x)), between, builder.part(arguments[x].data[0])) for x in arguments]
    program = builder.build(builder.rule((opening, builder.rule(*calls), closing)))
    return nodes.with_recipe(program, partial(_call_recipe, arguments, punctuation))


def _call_recipe(arguments: Mapping[str, nodes.Node], punctuation: Iterable[ir.Regex]) -> Recipe:
    first, middle, last = map(_regex, punctuation)
    blocks = [nodes.sequence(nodes.literal(encode_basestring(name)), middle, each) for name, each in arguments.items()]
    return Recipe("sequence", {"of": (first, nodes.choice(*blocks), last)})


def _ending(ending: Ending) -> nodes.Node | None:
    def before(rest: nodes.Node | None, piece: str) -> nodes.Node | None:
        return nodes.optional(_sequence(nodes.marker(piece), rest))

    return reduce(before, reversed(ending), None)


def _spaced(marker: str) -> nodes.Node:
    """A marker whose leading whitespace is optional, since the gap after thinking may have taken it."""
    stripped = marker.lstrip(_WHITESPACE)
    return _sequence(_gap(marker[: len(marker) - len(stripped)]), _marker(stripped))


def _gap(whitespace: str) -> nodes.Node | None:
    """Any spaces and line breaks, at most as many as `whitespace` has characters."""
    return _regex(ir.repeat(ir.alt(*_WHITESPACE), 0, len(whitespace))) if whitespace else None


def _regex(regex: ir.Regex) -> nodes.Node:
    return nodes.program(ir.single_terminal(regex))


def _marker(text: str) -> nodes.Node | None:
    return nodes.marker(text) if text else None


def _sequence(*parts: nodes.Node | None) -> nodes.Node:
    return nodes.sequence(*filter(None, parts))
