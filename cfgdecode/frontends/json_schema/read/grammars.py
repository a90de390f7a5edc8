"""A grammar as the set of strings that are its sentences: for `Annotated[str, grammar]`, and for our own keyword."""

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.composition.lalr_parts import refuse_lalr_parts
from cfgdecode.frontends.composition.lowering import AS_TEXT, lower
from cfgdecode.frontends.json_schema.faults import Fault
from cfgdecode.frontends.json_schema.sets.shapes import Raw
from cfgdecode.frontends.json_schema.sets.strings import Language
from cfgdecode.frontends.provenance.recipes import KEYWORD, BadData, DataReader


def language_of_keyword(holder: Raw, size: int) -> Language:
    """The strings of the grammar under `x-cfgdecode-grammar`. `size` is the size of that keyword's data."""
    try:
        language = language_of(DataReader.read(holder[KEYWORD]))
    except BadData as fault:
        raise Fault(holder, KEYWORD, *fault.path, why=fault.why, error=fault.error) from None
    except (GrammarError, LimitExceeded) as error:
        raise Fault(holder, KEYWORD, why=str(error), error=type(error)) from None
    language.length = size
    return language


def language_of(grammar: nodes.Node) -> Language:
    bare = without_names(grammar)
    refuse_lalr_parts(bare, "stand in a JSON string")
    if any(map(_names_a_token, nodes.children_first(bare))):
        raise GrammarError("a grammar that names a token cannot stand in a JSON string, which holds only text")
    is_plain = bare.kind is nodes.Kind.PROGRAM and not bare.children
    program = bare.data[0] if is_plain else lower(bare, AS_TEXT).program
    assert isinstance(program, ir.Program)
    if (regex := sole_regex(program)) is not None:
        return Language(regex, regex, is_inhabited=False, source=grammar)
    if _watches_repeats(program):
        raise GrammarError(
            "JSON that must not repeat its undeclared keys or its items cannot stand in a JSON string; "
            "use its type as the field's own"
        )
    return Language(ir.NOTHING, ir.ANY_TEXT, program=program, source=grammar)


def without_names(grammar: nodes.Node) -> nodes.Node:
    while grammar.kind is nodes.Kind.SEQUENCE and grammar.data is not None:
        grammar = grammar.children[0]
    return grammar


def sole_regex(program: ir.Program | ir.LalrProgram) -> ir.Regex | None:
    """The expression whose texts are the program's sentences, if the program is nothing more."""
    if isinstance(program, ir.LalrProgram) or program.start >= 0 or program.ignored:
        return None
    regex, end_rule = program.terminals[~program.start]
    return regex if end_rule == ir.ANY_END else None


def _names_a_token(node: nodes.Node) -> bool:
    if node.kind is nodes.Kind.PROGRAM:
        return any(kind == ir.TOKENS for _, kind in node.data[0].terminals)
    if node.kind is nodes.Kind.FREE_TEXT:
        return isinstance(node.data.ending, nodes.Token)
    return node.kind is nodes.Kind.TOKENS


def _watches_repeats(program: ir.Program) -> bool:
    """Whether the program forbids repeated keys or items. The core finds those in the raw text, not under escapes."""
    return any(
        kind == ir.AFTER_NEW or kind >= ir.FIRST_NAME or (kind == ir.PART and _watches_repeats(held))
        for held, kind in program.terminals
    )
