"""The recipe of a Lark grammar, and how Lark's options are restored from one."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lark.grammar import Rule
from lark.indenter import Indenter
from lark.lexer import PatternStr, TerminalDef

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.lark.literals import lark_value
from cfgdecode.frontends.lark.options import Options
from cfgdecode.frontends.provenance.recipes import Recipe
from cfgdecode.frontends.regex.flavours import Flavour, flag_letters, flags_of

_INDENTER_FIELDS = "NL_type", "INDENT_type", "DEDENT_type", "OPEN_PAREN_types", "CLOSE_PAREN_types", "tab_len"
_WRITABLE_NAME = re.compile(r"_?[a-z][_a-z0-9]*|_?[A-Z][_A-Z0-9]*")


def lark_recipe(source: str, options: Options, declared: Mapping[str, Any]) -> Recipe:
    fields = {
        "source": source,
        "imports": options.imports,
        "declared": declared,
        "start": options.start,
        "other_starts": [name for name in options.all_starts if name not in options.start] * options.has_lexer,
        "parser": options.parser,
        "lexer": options.lexer,
        "dialect": options.dialect,
        "whitespace": "compact" if options.is_compact else "flexible",
        "regex": options.flavour is Flavour.REGEX,
        "flags": flag_letters(options.g_regex_flags),
        "priority": options.priority or "none",
        "indenter": options.postlex and _indenter_fields(options.postlex),
    }
    return Recipe("lark", fields)


def options_of_recipe(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A recipe's options, as `from_lark` takes them."""
    options = {
        name: fields[name] for name in ("declared", "start", "parser", "lexer", "dialect", "whitespace", "regex")
    }
    return options | {
        "g_regex_flags": flags_of(fields["flags"]),
        "priority": None if fields["priority"] == "none" else fields["priority"],
        "postlex": fields["indenter"] and _indenter(fields["indenter"]),
    }


def _indenter_fields(postlex: Indenter) -> dict[str, Any]:
    values = {name: getattr(postlex, name) for name in (*_INDENTER_FIELDS, "always_accept")}
    return {name: value if isinstance(value, str | int) else sorted(value) for name, value in values.items()}


def _indenter(fields: Mapping[str, Any]) -> Indenter:
    indenter: Indenter = type("Indenter", (Indenter,), dict(fields))()
    return indenter


# A `lark.Lark` object


def recipe_of_parser(
    terminals: Sequence[TerminalDef],
    rules: Sequence[Rule],
    ignored: Sequence[str],
    options: Options,
    declared: Mapping[str, Any],
) -> Recipe:
    """A recipe with a source that is written from the parser's rules.

    `edit_terminals` or a changed file may have outdated the parser's own source.
    """
    symbols = [symbol for rule in rules for symbol in (rule.origin, *rule.expansion)]
    defined = [terminal.name for terminal in terminals]
    used = [str(symbol.name) for symbol in symbols if symbol.is_term]
    terminal_name = _renaming([*defined, *used], "Z")
    rule_name = _renaming([str(symbol.name) for symbol in symbols if not symbol.is_term], "z")
    bodies: dict[str, list[str]] = {}
    for rule in rules:
        names = [(terminal_name if each.is_term else rule_name)(str(each.name)) for each in rule.expansion]
        bodies.setdefault(rule_name(str(rule.origin.name)) + _priority(rule.options.priority), []).append(
            " ".join(names)
        )
    lines = [f"{head}: {' | '.join(body)}" for head, body in bodies.items()]
    lines += [f"{terminal_name(each.name)}{_priority(each.priority)}: {_literal(each)}" for each in terminals]
    lines += [f"%declare {terminal_name(name)}" for name in sorted({*used} - {*defined})]
    lines += [f"%ignore {terminal_name(name)}" for name in ignored]
    # Lark has applied the option `priority` to the numbers already.
    return lark_recipe("\n".join(lines) + "\n", options._replace(priority="auto"), declared)


def _renaming(names: Sequence[str], last_letter: str) -> Callable[[str], str]:
    """A function that renames what Lark makes up, such as `__ANON_0`, since no source can spell those names.

    Their new names sort in the same order, and after all others, since Lark's lexers break ties by name.
    """
    made_up = sorted({name for name in names if not _WRITABLE_NAME.fullmatch(name)})
    stem = "_" + last_letter
    while any(name.startswith(stem) for name in names):
        stem += last_letter
    new = {name: f"{stem}{number:0{len(str(len(made_up)))}}" for number, name in enumerate(made_up)}
    return lambda name: new.get(name, name)


def _priority(priority: int | None) -> str:
    return f".{priority}" if priority else ""


def _literal(terminal: TerminalDef) -> str:
    """A terminal's pattern as a literal. If Lark would misread its escapes, risky characters are written as codes."""
    value, is_string = terminal.pattern.value, isinstance(terminal.pattern, PatternStr)
    quote = '"' if is_string else "/"
    if quote in value or not value.isprintable() or not _reads_as_itself(value, is_string):
        value = value.replace("\\", "\\\\") if is_string else value
        value = "".join([f"\\U{ord(x):08x}" if not x.isprintable() else _by_code(x, '\\/"') for x in value])
    return f"{quote}{value}{quote}{''.join(sorted(terminal.pattern.flags))}"


def _by_code(character: str, doubtful: str) -> str:
    return f"\\x{ord(character):02x}" if character in doubtful else character


def _reads_as_itself(value: str, is_string: bool) -> bool:
    try:
        return not value.endswith("\\") and lark_value(value, is_string=is_string) == value
    except GrammarError:
        return False
