"""Lark grammars, with the meaning that `lark.Lark` gives them under the same options, or else with llguidance's."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import lark
from lark.lexer import PatternRE

from cfgdecode.errors import ArgumentError, GrammarError, LimitExceeded
from cfgdecode.frontends.composition.nodes import Node
from cfgdecode.frontends.lark.basic import basic_program
from cfgdecode.frontends.lark.definitions import Definitions, definitions_of
from cfgdecode.frontends.lark.expansion import Compiled, expand
from cfgdecode.frontends.lark.lalr import lalr_program
from cfgdecode.frontends.lark.larks_trees import NEEDS_DYNAMIC_LEXER
from cfgdecode.frontends.lark.loading import Origin, load
from cfgdecode.frontends.lark.lowering import Lowering
from cfgdecode.frontends.lark.options import Options, options_of, read_options, source_text
from cfgdecode.frontends.lark.recipes import lark_recipe, recipe_of_parser
from cfgdecode.frontends.provenance.recipes import LaterRecipe, MadeFrom
from cfgdecode.ir import LalrProgram, Program


def compile_lark(
    source: Any,
    given: Mapping[str, Any],
    *,
    library_only: bool = False,
    bound: Mapping[str, Node],
    stored: Mapping[str, Any] | None = None,
) -> tuple[Program | LalrProgram, MadeFrom]:
    """Compiles a source with the `given` options of `from_lark`. With `library_only`, `%import` reads no user's file.

    Each declared name in `bound` becomes the terminal (name, ir.PART). For a grammar that is read from data, `stored`
    has the fields of its recipe, some of which are not options of `from_lark`.
    """
    try:
        if isinstance(source, lark.Lark):
            return _compile_parser(source, _checked(options_of(source, given), bound), bound)
        text, path = source_text(source)
        options = _checked(read_options({**given, "source_path": given.get("source_path") or path}), bound)
        options = options._replace(search=None) if library_only else options
        if stored:
            options = options._replace(imports=stored["imports"], all_starts=(*options.start, *stored["other_starts"]))
        try:
            definitions = _load(text, options)
        except GrammarError as error:
            from cfgdecode.frontends.source_text import notations  # Its patterns take time to compile.

            raise notations.renamed(error, text, options.source_path) from None
        if options.has_lexer:
            program = _with_lexer(expand(definitions, options), options)
        else:
            program = Lowering(definitions, options, bound).program()
        return program, lark_recipe(text, options, bound)
    except RecursionError:
        raise LimitExceeded("the grammar is nested too deeply for Python's recursion limit") from None


def _compile_parser(
    parser: lark.Lark, options: Options, bound: Mapping[str, Node]
) -> tuple[Program | LalrProgram, MadeFrom]:
    terminals, ignored = list(parser.terminals), list(parser.lexer_conf.ignore)
    recipe = LaterRecipe(partial(recipe_of_parser, terminals, parser.rules, ignored, options, bound))
    if options.has_lexer:
        return _with_lexer(Compiled(terminals, parser.rules, ignored, str), options), recipe
    return Lowering(definitions_of(parser), options, bound).program(), recipe


def _with_lexer(compiled: Compiled, options: Options) -> Program | LalrProgram:
    return lalr_program(compiled, options) if options.parser == "lalr" else basic_program(compiled, options)


def _checked(options: Options, bound: Mapping[str, Node]) -> Options:
    if bound and options.parser == "lalr":
        raise GrammarError('with parser="lalr", no declared name can be bound; use parser="earley"')
    if options.parser == "earley" and options.has_lexer and (bound or options.is_compact):
        option = "declared=" if bound else 'whitespace="compact"'
        raise ArgumentError(f'under Earley, lexer="basic" does not go with {option}; leave the lexer as it is')
    return options


def _load(text: str, options: Options) -> Definitions:
    llguidance: dict[str, Any] | None = {} if options.dialect == "llguidance" else None
    definitions = load(text, Origin(options.source_path, options.search, options.imports, llguidance))
    if options.has_lexer and definitions.llguidance is not None:
        raise GrammarError(f"llguidance's dialect {NEEDS_DYNAMIC_LEXER}")
    return definitions


def rival_patterns(text: str, given: Mapping[str, Any]) -> list[dict[str, str]]:
    """The regex terminals of a valid grammar, by name, in groups that no priority tells apart. They may collide."""
    options = read_options(given)
    definitions = _load(text, options)
    if not options.has_lexer:
        lowering = Lowering(definitions, options, {})
        lowering.program()
        return [{name: piece.pattern for name, piece in lowering.regex_terminals.items()}]
    groups: dict[int, dict[str, str]] = defaultdict(dict)
    for terminal in expand(definitions, options).terminals:
        if isinstance(terminal.pattern, PatternRE):
            name = f"/{terminal.pattern.value}/" if terminal.name.startswith("__") else terminal.name
            groups[terminal.priority][name] = terminal.pattern.to_regexp()
    return list(groups.values())
