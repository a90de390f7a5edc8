"""The public, immutable grammar object."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial, reduce
from typing import TYPE_CHECKING, Any, NewType, TextIO, TypeVar, get_origin

from cfgdecode import _core
from cfgdecode.errors import ArgumentError, ArgumentTypeError, GrammarError, LimitExceeded
from cfgdecode.frontends.checks import Check, FunctionCheck
from cfgdecode.frontends.checks.compiled_python import CompileCheck
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.composition.arguments import checked_count, checked_marker, checked_text, checked_token
from cfgdecode.frontends.composition.lalr_parts import is_lalr, refuse_lalr_parts
from cfgdecode.frontends.composition.lowering import AS_TEXT, Names, Stops, lower
from cfgdecode.frontends.gbnf import compile_gbnf
from cfgdecode.frontends.languages import byte_engine
from cfgdecode.frontends.provenance.naming import NamedPattern
from cfgdecode.frontends.provenance.recipes import MadeFrom, Recipe, schema_recipe, tag_recipe
from cfgdecode.frontends.provenance.subjects import Parts, Subject
from cfgdecode.frontends.source_text.sources import Source
from cfgdecode.grammar.diagnostics import needs_complete_lexer, refuse_always_empty_terminal, refuse_empty_language
from cfgdecode.grammar.pydantic_hook import PydanticHook
from cfgdecode.ir import LalrProgram, Program, single_terminal
from cfgdecode.limits import one_call

if TYPE_CHECKING:
    import lark.indenter
    from typing_extensions import Self

    from cfgdecode.frontends.python_types import CompiledType
    from cfgdecode.frontends.sqlite.schema import Database

    Part = Any  # A Grammar, a literal str or a Python type.

G = TypeVar("G", bound="Grammar")

# The larger front ends are each imported by the method that needs it, so that `import cfgdecode` stays quick.


class Grammar:
    """A set of texts. It knows no vocabulary, and can be shared between threads. Make one with a `from_` method."""

    __slots__ = ("__weakref__", "_is_json", "_labels", "_program", "_recipe", "_subject")
    __get_pydantic_core_schema__ = PydanticHook(lambda self: (node_of(self), partial(_fault_in, self)))
    __get_pydantic_json_schema__ = PydanticHook(lambda self: (node_of(self), partial(_fault_in, self)))

    def __init__(
        self,
        program: Program | LalrProgram | nodes.Node,
        _is_json: bool = False,
        _subject: Subject | Parts | None = None,
        _labels: tuple[nodes.Label, ...] = (),
        _recipe: MadeFrom | None = None,
    ) -> None:
        if not isinstance(program, Program | LalrProgram | nodes.Node):
            raise ArgumentTypeError("make a Grammar with one of its from_ methods, such as Grammar.from_lark(source)")
        if _recipe is not None and isinstance(program, nodes.Node):  # A node carries its own recipe.
            program, _recipe = nodes.with_recipe(program, _recipe), None
        self._program: Program | LalrProgram | nodes.Node = program
        self._is_json, self._subject, self._labels, self._recipe = _is_json, _subject, _labels, _recipe

    @staticmethod
    @one_call
    def from_lark(
        source: str | TextIO | lark.Lark,
        *,
        start: str | Sequence[str] = "start",
        parser: str = "earley",
        lexer: str = "auto",
        postlex: lark.indenter.Indenter | None = None,
        import_paths: Sequence[str | os.PathLike[str] | Callable[..., Any]] = (),
        g_regex_flags: int = 0,
        declared: Mapping[str, Grammar | str | Mapping[str, Any]] | None = None,
        whitespace: str = "flexible",
        dialect: str = "lark",
        **options: Any,
    ) -> Grammar:
        """The texts that `lark.Lark(source, ...)` parses with the same options. A `Lark` object brings its own.

        `declared` binds names that the source `%declare`s, each to a Grammar, a literal or a JSON Schema.
        With `whitespace="compact"`, ignored text is written only where two terminals would run together.
        `dialect="llguidance"` reads terminals and ignored text as that engine does.
        """
        named: dict[str, Any]
        named = {"start": start, "parser": parser, "lexer": lexer, "postlex": postlex, "g_regex_flags": g_regex_flags}
        named |= {"import_paths": import_paths or [], "declared": declared, "whitespace": whitespace}
        return lark_grammar(source, {**named, "dialect": dialect, **options})

    @staticmethod
    @one_call
    def from_gbnf(source: str, *, start: str = "root") -> Grammar:
        """The language of a grammar in llama.cpp's GBNF."""
        return _gbnf_grammar(source, None, start=start)

    @staticmethod
    @one_call
    def from_regex(pattern: str | re.Pattern[str]) -> Grammar:
        """The texts that `re.fullmatch` accepts. A compiled pattern brings its flags."""
        text, flags = (pattern.pattern, pattern.flags) if isinstance(pattern, re.Pattern) else (pattern, 0)
        if not isinstance(text, str):
            raise ArgumentTypeError(f"pattern must be a str, or compiled from one; got {type(text).__name__}")
        return regex_grammar(text, flags)

    @staticmethod
    @one_call
    def from_choices(strings: Iterable[str]) -> Grammar:
        """Exactly these strings."""
        from cfgdecode.frontends.literals.choices import compile_choices

        program, recipe = compile_choices(strings)
        return Grammar(program, _recipe=recipe)

    @staticmethod
    @one_call
    def from_json_schema(
        schema: Mapping[str, Any] | bool | str,
        *,
        extra_properties: bool = False,
        whitespace: str = "flexible",
        ignore: Iterable[str] = (),
        documents: Mapping[str, Any] | None = None,
        key_order: str = "flexible",
    ) -> Grammar:
        """JSON that is valid under `schema`. `ignore` names keywords to leave out; `documents` resolves `$ref`s."""
        from cfgdecode.frontends.json_schema import arguments, compile_schema

        options, ignore = arguments.options(extra_properties, whitespace, key_order), arguments.ignored_keywords(ignore)
        program = compile_schema(schema, options, ignore=ignore, documents=documents)
        subject = Subject.of_schema(schema, documents)
        return Grammar(program, True, subject, _recipe=partial(schema_recipe, subject, options, ignore))

    @staticmethod
    @one_call
    def from_type(
        annotation: Any, /, *, whitespace: str = "flexible", ignore: Iterable[str] = (), key_order: str = "flexible"
    ) -> Grammar:
        """The texts that stand for a value of a Python type. The grammar is remembered."""
        from cfgdecode.frontends.python_types import compile_type

        return _grammar_of(compile_type(annotation, whitespace=whitespace, ignore=ignore, key_order=key_order))

    @staticmethod
    @one_call
    def from_structural_tag(
        tag: Mapping[str, Any] | str,
        *,
        extra_properties: bool = False,
        whitespace: str = "flexible",
        key_order: str = "flexible",
        ignore: Iterable[str] = (),
    ) -> Grammar:
        """The texts of one of XGrammar's structural tags, as a dict or as JSON. The options are for its schemas."""
        from cfgdecode.frontends.json_schema import arguments
        from cfgdecode.frontends.structural_tags import Readers, read_structural_tag

        readers = Readers(
            regex=lambda pattern: as_part(Grammar.from_regex(pattern)),
            gbnf=lambda source: as_part(Grammar.from_gbnf(source)),
            lark=lambda source: as_part(lark_grammar(source, {}, from_client=True)),
        )
        options, ignore = arguments.options(extra_properties, whitespace, key_order), arguments.ignored_keywords(ignore)
        node = read_structural_tag(tag, readers, options, ignore)
        return Grammar(node, _recipe=partial(tag_recipe, Subject.of_schema(tag, None), options, ignore))

    @staticmethod
    @one_call
    def from_file(path: str | os.PathLike[str], **options: Any) -> Grammar:
        """A file of Lark or GBNF, or a JSON Schema in JSON or YAML. `options` are those of its `from_` method."""
        from cfgdecode.frontends.files import file_options, read_grammar_file

        text, syntax = read_grammar_file(path)
        name = os.fspath(path)
        if syntax == "lark":
            return lark_grammar(text, {"source_path": name, **options})
        if syntax == "gbnf":
            return _gbnf_grammar(text, name, **file_options(options, Grammar.from_gbnf, name))
        return schema_file_grammar(text, name, options, is_yaml=syntax == "yaml")

    @staticmethod
    def from_sqlite(connection_or_path: Database, tables: Iterable[str] | None = None) -> Grammar:
        """One SELECT that SQLite compiles for this database, or for these of its tables and views. It has a check.

        The names are read now. No query is ever run, and the connection is not used again.
        """
        from cfgdecode.frontends.sqlite import QueryCheck
        from cfgdecode.frontends.sqlite.names import bare_names
        from cfgdecode.frontends.sqlite.schema import read_schema

        schema, syntax = read_schema(connection_or_path, tables), _builtin("sqlite")
        bare = bare_names(schema, lambda name: syntax.matches(f"SELECT 1 AS {name}"))
        return with_label(syntax, QueryCheck(schema, bare))

    @staticmethod
    def builtin(name: str) -> Grammar:
        """A bundled grammar, such as "json" or "sqlite". It is remembered."""
        if not isinstance(name, str):
            raise ArgumentTypeError(f"name must be a str; got {type(name).__name__}")
        return _builtin(name)

    @staticmethod
    def literal(text: str) -> Grammar:
        """Exactly this text. The name of a special token in it is text too."""
        return Grammar(nodes.literal(checked_text(text, "text")))

    @staticmethod
    @one_call
    def substring(text: str, *, unit: str = "word") -> Grammar:
        """A quote from `text`: any run of its words, or with `unit="char"` of its characters. It is never empty."""
        from cfgdecode.frontends.literals.substrings import quotes_of

        text = checked_text(text, "text")
        if unit not in ("word", "char"):
            raise ArgumentError(f'unit must be "word" or "char"; got {unit!r:.40}')
        if not (text.strip() if unit == "word" else text):
            raise GrammarError("the text has nothing to quote, so no text matches")
        recipe = Recipe("substring", {"text": text, "unit": unit})
        return Grammar(single_terminal(quotes_of(text, unit)), _recipe=recipe)

    @staticmethod
    def token(name_or_id: str | int, /) -> Grammar:
        """One token as such, special or not. A `Matcher` refuses a vocabulary that lacks it."""
        return Grammar(nodes.tokens([checked_token(name_or_id, "the token")]))

    @staticmethod
    def text_until(marker: str | Grammar, /, *, max_chars: int | None = None) -> Grammar:
        """Any text, up to and including the first `marker`: a str, or a `Grammar.token`.

        In a str, the name of a special token stands for that token. `max_chars` bounds the text before the marker.
        """
        cap = None if max_chars is None else checked_count(max_chars, "max_chars")
        if isinstance(marker, str):
            return Grammar(nodes.text_until(checked_marker(marker, "the marker"), max_chars=cap))
        node = marker._program if isinstance(marker, Grammar) else None
        if not isinstance(node, nodes.Node) or node.kind is not nodes.Kind.TOKENS:
            raise ArgumentTypeError(f"the marker must be a str or a Grammar.token; got {type(marker).__name__}")
        return Grammar(nodes.text_until(nodes.Token(node.data[0][0]), max_chars=cap))

    @staticmethod
    def sequence(*parts: Part) -> Grammar:
        """A sentence of each part in turn, with nothing between them. A str is a literal, and a type is its values."""
        grammars = [_as_grammar(part, f"part {index}") for index, part in enumerate(parts)]
        return _holding(nodes.sequence(*map(node_of, grammars)), grammars)

    @staticmethod
    def choice(*parts: Part) -> Grammar:
        """A sentence of any one part. A str is a literal, and a type is its values."""
        if not parts:
            raise GrammarError("there are no parts to choose from, so no text matches")
        grammars = [_as_grammar(part, f"part {index}") for index, part in enumerate(parts)]
        return Grammar(nodes.choice(*map(node_of, grammars)), False, Parts.of_choice(list(map(_parts_of, grammars))))

    def __add__(self, other: Part) -> Grammar:
        return Grammar.sequence(self, other) if _is_part(other) else NotImplemented

    def __radd__(self, other: Part) -> Grammar:
        return Grammar.sequence(other, self) if _is_part(other) else NotImplemented

    def __or__(self, other: Part) -> Grammar:
        return Grammar.choice(self, other) if _is_part(other) else NotImplemented

    def __ror__(self, other: Part) -> Grammar:
        return Grammar.choice(other, self) if _is_part(other) else NotImplemented

    def optional(self) -> Grammar:
        """A sentence, or the empty text."""
        return _holding(nodes.optional(node_of(self)), [self])

    def repeat(self, *, at_least: int = 0, at_most: int | None = None) -> Grammar:
        """From `at_least` to `at_most` sentences in a row."""
        least = checked_count(at_least, "at_least")
        most = None if at_most is None else checked_count(at_most, "at_most")
        if most is not None and most < least:
            raise ArgumentError(f"at_most ({most}) is less than at_least ({least})")
        return _holding(nodes.repeat(node_of(self), least, most), [self])

    def matches(self, text: str) -> bool:
        """Whether `text` is a sentence that passes any checks. A token is read as its name, or as `<[id]>`."""
        if not is_sentence(self, text):
            return False
        if not any(check.is_mandatory for check in checks_of(self)):
            return True
        from cfgdecode.captures.checks import first_failure

        return first_failure(node_of(self), text, only_mandatory=True) is None

    def checked(self, function: Callable[[str], object], /) -> Self:
        """The sentences that `function` accepts. It raises `ValueError` to reject one, or `CheckFailed` with the place.

        A `Generator` then sends the model back. A `Matcher` cannot, and refuses the grammar.
        """
        return with_label(self, FunctionCheck(function))

    def named(self, name: str) -> Self:
        """The same sentences. `captures` gives their text under `name`, also where this is a part of another."""
        return with_label(self, checked_marker(name, "name"))

    def captures(self, text: str) -> dict[str, list[str]]:
        """For each name that has matched, its texts from left to right. `text` must be a sentence."""
        from cfgdecode.captures import find_captures

        if fault := _fault_in(self, text):
            raise ArgumentError(f"the text is no sentence, since {fault}")
        return find_captures(self._program, tuple([x for x in self._labels[::-1] if isinstance(x, str)]), text)

    def __reduce__(self) -> tuple[Any, ...]:
        return Grammar, (self._program, self._is_json, self._subject, self._labels, self._recipe)


# For the rest of the package. They are functions, since every method of a Grammar is public.


def lark_grammar(
    source: Any, options: Mapping[str, Any], *, from_client: bool = False, stored: Mapping[str, Any] | None = None
) -> Grammar:
    """The grammar of a Lark source.

    A source `from_client` of a server may import no files. That client cannot choose a lexer either, so it gets the one
    that it needs.
    """
    from cfgdecode.frontends.lark import compile_lark

    options = dict(options)
    declared = _declared_grammars(options.pop("declared", None))
    bound = {name: node_of(each) for name, each in declared.items()}
    program, recipe = compile_lark(source, options, library_only=from_client, bound=bound, stored=stored)
    whole = nodes.with_parts(program, bound) if isinstance(program, Program) else program
    grammar = Grammar(whole, False, Parts.inside_a_text(map(_parts_of, declared.values())), _recipe=recipe)
    binding, as_matched = bind(grammar, byte_engine()), text_program(grammar)
    if from_client and "lexer" not in options and needs_complete_lexer(as_matched, binding):
        with suppress(GrammarError):
            return lark_grammar(source, {**options, "lexer": "dynamic_complete"}, from_client=True)
    refuse_empty_language(as_matched, binding, program.places.get(program.start, "the grammar"))
    refuse_always_empty_terminal(as_matched, binding)
    return grammar


def schema_file_grammar(text: str, name: str, options: Mapping[str, Any], *, is_yaml: bool) -> Grammar:
    from cfgdecode.frontends.files import file_options, naming_the_file, schema_in_yaml

    options = file_options(options, Grammar.from_json_schema, name)
    with naming_the_file(name):
        return Grammar.from_json_schema(schema_in_yaml(text) if is_yaml else text, **options)


def is_json(grammar: Grammar) -> bool:
    return grammar._is_json


def labels_of(grammar: Grammar) -> tuple[nodes.Label, ...]:
    """The names and the checks on the grammar's whole text, from the inside out."""
    return grammar._labels


def with_label(grammar: G, label: nodes.Label) -> G:
    twin = object.__new__(type(grammar))
    for slot in {slot for kind in type(grammar).__mro__ for slot in vars(kind).get("__slots__", ())} - {"__weakref__"}:
        setattr(twin, slot, getattr(grammar, slot))
    twin._labels = *grammar._labels, label
    return twin


def checks_of(grammar: Grammar) -> tuple[Check, ...]:
    """The grammar's own checks, and those of its parts."""
    inner = grammar._program.checks if isinstance(grammar._program, nodes.Node) else ()
    return *inner, *[each for each in grammar._labels if isinstance(each, Check)]


def subject_of(grammar: Grammar) -> Subject | Parts | None:
    return grammar._subject


def has_lalr(grammar: Grammar) -> bool:
    """Whether the grammar has an LALR part, whose masks can lead into a dead end."""
    return any(map(is_lalr, nodes.children_first(node_of(grammar))))


def is_composed(grammar: Grammar) -> bool:
    return isinstance(grammar._program, nodes.Node)


def text_program(grammar: Grammar) -> Program | LalrProgram:
    """The program that `matches` runs."""
    return lower(grammar._program, AS_TEXT).program if isinstance(grammar._program, nodes.Node) else grammar._program


def as_text(grammar: Grammar) -> Grammar:
    """The sentences that `matches` accepts, for a vocabulary that lacks the tokens which this grammar names."""
    return Grammar(text_program(grammar)) if is_composed(grammar) else grammar


def _is_part(value: Any) -> bool:
    is_alias = type(value).__name__ == "TypeAliasType"  # Of typing, or of typing_extensions.
    return isinstance(value, Grammar | str | type | NewType) or is_alias or get_origin(value) is not None


def as_part(part: Any, name: str = "the grammar") -> nodes.Node:
    """The node for a Grammar, a literal or a type. `name` says which argument it is."""
    return node_of(_as_grammar(part, name))


def _as_grammar(part: Any, name: str) -> Grammar:
    if isinstance(part, str):
        return Grammar(nodes.literal(checked_text(part, name)))
    if not _is_part(part):
        hint = "; pass the parts one by one, as in f(*parts)" if isinstance(part, list | tuple) else ""
        raise ArgumentTypeError(f"{name} must be a Grammar, a str or a type; got {type(part).__name__}{hint}")
    return part if isinstance(part, Grammar) else Grammar.from_type(part)


def _holding(node: nodes.Node, parts: Iterable[Grammar]) -> Grammar:
    """The grammar of a node whose texts contain those of `parts`."""
    return Grammar(node, False, Parts.inside_a_text(map(_parts_of, parts)))


def _parts_of(grammar: Grammar) -> Parts:
    if isinstance(grammar._subject, Parts):
        return grammar._subject
    if grammar._subject is not None or type(grammar) is not Grammar:
        return Parts([grammar])
    node = grammar._program
    return Parts([node.data if isinstance(node, nodes.Node) and node.kind is nodes.Kind.LITERAL else None])


def node_of(grammar: Grammar) -> nodes.Node:
    whole = grammar._program
    node = whole if isinstance(whole, nodes.Node) else nodes.with_recipe(whole, grammar._recipe)
    return reduce(nodes.named, grammar._labels, node)


def bind(
    grammar: Grammar, engine: _core.Engine, names: Names = AS_TEXT, stops: Stops | None = None
) -> _core.BoundGrammar:
    if not isinstance(grammar._program, nodes.Node):
        return engine.bind(grammar, grammar._program)
    lowered = lower(grammar._program, names, stops)
    return engine.bind(lowered, lowered.program)


def viable_length(grammar: Grammar, text: bytes) -> int:
    """How many of the text's first bytes begin a sentence, as `matches` reads it."""
    return byte_matcher(grammar).count_acceptable(list(text))


def byte_matcher(grammar: Grammar) -> _core.Matcher:
    """A matcher whose tokens are the 256 bytes."""
    matcher = _core.Matcher()
    _core.begin_matcher(matcher, bind(grammar, byte_engine()), (), None, None, False)
    return matcher


def first_fault(grammar: Grammar, text: str) -> str | None:
    """The place, with a caret, at which `text` stops being a prefix of a sentence. None if it is such a prefix."""
    data = text.encode(errors="surrogatepass")
    taken = viable_length(grammar, data)
    return None if taken == len(data) else Source(text).place(len(data[:taken].decode(errors="ignore")))


def is_sentence(grammar: Grammar, text: str) -> bool:
    if not isinstance(text, str):
        raise ArgumentTypeError(f"text must be a str; got {type(text).__name__}")
    return bind(grammar, byte_engine()).matches(text.encode(errors="surrogatepass"))


def _fault_in(grammar: Grammar, text: str) -> str | None:
    """Why the text is not a sentence, as a clause. None if it is one."""
    if is_sentence(grammar, text):
        return None
    place = first_fault(grammar, text)
    return f"it goes wrong at {place}" if place else "it is cut off"


def regex_grammar(text: str, flags: int, dialect: str = "python") -> Grammar:
    from cfgdecode.frontends.regex import flavours, lower_pattern

    program = single_terminal(lower_pattern(text, flags, whole_text=True, flavour=flavours.flavour_of(dialect)).regex)
    if "(?P<" in text and dialect == "python":
        program = program._replace(naming=NamedPattern(str.__str__(text), flags))
    recipe = Recipe("regex", {"source": str.__str__(text), "flags": flavours.flag_letters(flags), "dialect": dialect})
    return _with_a_sentence(Grammar(program, _recipe=recipe), f"the pattern {text!r:.200}")


def _gbnf_grammar(source: str, path: str | None, *, start: str) -> Grammar:
    program = compile_gbnf(source, start, path)
    grammar = Grammar(
        nodes.with_parts(program), _recipe=Recipe("gbnf", {"source": str.__str__(source), "start": start})
    )
    return _with_a_sentence(grammar, program.places.get(program.start, "the grammar"))


def _with_a_sentence(grammar: Grammar, source: object) -> Grammar:
    """The grammar, unless no text matches it. `source` names it in the error."""
    refuse_empty_language(text_program(grammar), bind(grammar, byte_engine()), source)
    return grammar


def _declared_grammars(declared: Any) -> dict[str, Grammar]:
    if not isinstance(declared, Mapping | None) or not all(isinstance(name, str) for name in declared or ()):
        raise ArgumentTypeError("declared must be a dict from names to grammars, literals or schemas")
    parts = {}
    for name, value in (declared or {}).items():
        label = f"declared[{name!r}]"
        try:
            parts[name] = _as_grammar(Grammar.from_json_schema(value) if isinstance(value, Mapping) else value, label)
        except (GrammarError, LimitExceeded) as error:
            raise type(error)(f"{label}: {error}" if isinstance(value, Mapping) else str(error)) from None
        refuse_lalr_parts(node_of(parts[name]), f"be bound to {label}")
    return parts


@cache
def _builtin(name: str) -> Grammar:
    from cfgdecode.frontends.files import builtin_source
    from cfgdecode.frontends.lark import compile_lark

    program, _ = compile_lark(*builtin_source(name), bound={})
    checks = (CompileCheck(),) if name == "python" else ()
    return Grammar(program, name == "json", None, checks, Recipe("builtin", {"name": name}))


@lru_cache(maxsize=256)
def _grammar_of(compiled: CompiledType) -> Grammar:
    """The grammar of a type. The core's caches belong to a Grammar object, so a type must keep giving the same one."""
    checks = (compiled.validation,) if compiled.validation.checks else ()
    return Grammar(compiled.program, compiled.is_json, compiled.subject, checks, compiled.recipe)
