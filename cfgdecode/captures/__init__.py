"""Finds the named parts of a finished sentence. This is a separate pass, so names cost nothing while masking."""

from collections.abc import Callable

from cfgdecode import ir
from cfgdecode.captures.chart import Chart
from cfgdecode.captures.continuations import has_few_continuations
from cfgdecode.captures.lalr import lalr_spans
from cfgdecode.captures.patterns import group_spans
from cfgdecode.captures.scanner import Scanner
from cfgdecode.captures.search import Search
from cfgdecode.captures.spans import Meter, Span
from cfgdecode.frontends.checks import Check
from cfgdecode.frontends.composition.lalr_parts import is_lalr
from cfgdecode.frontends.composition.nodes import Kind, Node, children_first
from cfgdecode.frontends.provenance.naming import Name, NamedPattern, NamedRules

Source = ir.Program | ir.LalrProgram | Node


def find_captures(source: Source, own_names: tuple[str, ...], text: str) -> dict[str, list[str]]:
    """The captures of `text`, which must be a sentence. `own_names` capture the whole text."""
    meter, spans = Meter(len(text)), [Span(Name(name, True), 0, len(text)) for name in own_names]
    waiting: list[tuple[Source, int, int]] = [(source, 0, len(text))]
    for part, first, last in waiting:  # A part sees only its own text.
        for found, start, end in _spans(part, text[first:last], meter, _rules_of_names):
            if isinstance(found, Name):
                spans.append(Span(found, first + start, first + end))
            else:
                waiting.append((found, first + start, first + end))
    names = [(span.name, span) for span in sorted(spans, key=lambda span: span.start) if isinstance(span.name, Name)]
    asked_for = {name.text for name, _ in names if name.is_asked_for}
    captures: dict[str, list[str]] = {}
    for name, span in names:
        if name.is_asked_for or name.text not in asked_for:
            captures.setdefault(name.text, []).append(text[span.start : span.end])
    return captures


def checked_parts(root: Node, text: str) -> list[tuple[Node, int, int]]:
    """Each checked node that has matched, with its start and its end, in the order in which they end."""
    meter, found, waiting = Meter(len(text)), [], [(root, 0, len(text))]
    for node, first, last in waiting:
        if node.kind is Kind.SEQUENCE and len(node.children) == 1:
            found += [(node, first, last)] if isinstance(node.data, Check) else []
            waiting.append((node.children[0], first, last))
        elif node.checks:
            spans = _spans(node, text[first:last], meter, _rules_of_checks)
            waiting += [(part, first + start, first + end) for part, start, end in spans if isinstance(part, Node)]
    found.reverse()  # Of parts that end together, the inner one comes first.
    return sorted(found, key=lambda each: each[2])


def _spans(source: Source, text: str, meter: Meter, rules_of: Callable[[Node], NamedRules | None]) -> list[Span]:
    if isinstance(source, Node):
        if source.kind is Kind.PROGRAM:
            return _spans(source.data[0], text, meter, rules_of)
        rules = rules_of(source)
    elif isinstance(source, ir.LalrProgram):
        return lalr_spans(source, text, meter)
    elif isinstance(source.naming, NamedPattern):
        return group_spans(source.naming, text, meter)
    else:
        rules = source.naming and source.naming.named_rules()
    if not rules:
        return []
    # Where a lazy rule cuts a pattern off depends on all the terminals expected there, which only the chart knows.
    parser = Search if not rules.lazies and has_few_continuations(rules.program) else Chart
    spans = parser(rules, Scanner(rules, text, meter, is_strict=True), meter).spans()
    # The grammar lets a pattern run on where a lazy rule or a token's name would end it, so try without those rules.
    if spans is None:
        spans = parser(rules, Scanner(rules, text, meter, is_strict=False), meter).spans()
    assert spans is not None
    return spans


def _rules_of_names(root: Node) -> NamedRules | None:
    return _rules_of(
        root, lambda node: is_lalr(node) or (node.kind is Kind.PROGRAM and node.data[0].naming is not None)
    )


def _rules_of_checks(root: Node) -> NamedRules | None:
    return _rules_of(
        root, lambda node: isinstance(node.data, Check) or (node.kind is Kind.PROGRAM and bool(node.checks))
    )


def _rules_of(root: Node, is_read_next: Callable[[Node], bool]) -> NamedRules | None:
    """A composition as rules. A part with no name inside is one terminal, which the core matches."""
    builder, symbols = ir.Builder(), dict[Node, ir.Symbol]()
    names: dict[ir.Symbol, Name] = {}
    inner: dict[ir.Symbol, Node] = {}
    for node in children_first(root, lambda node: node.kind is Kind.PROGRAM or is_read_next(node)):
        given = node.data if node.kind is Kind.SEQUENCE and isinstance(node.data, str) else None
        if is_read_next(node):
            inner[symbols.setdefault(node, builder.part(node))] = node
        elif node.kind is not Kind.PROGRAM and (given or any(child in symbols for child in node.children)):
            parts = [symbols[child] if child in symbols else builder.part(child) for child in node.children]
            if node.kind is Kind.REPEAT:
                symbols[node] = builder.counted(parts[0], *node.data)
            else:
                body = [parts] if node.kind is Kind.SEQUENCE else [[part] for part in parts]
                symbols[node] = builder.define(builder.declare(), body)
            if given:
                names[symbols[node]] = Name(given, True)
    return NamedRules(builder.build(symbols[root]), names, inner) if root in symbols else None
