# This module is compiled, with the types in lowering.pxd. An edit takes effect only after `make build`.
"""From a grammar's definitions to a program, for Earley with a dynamic lexer.

Optionals and repeats become rules of their own. Lark would multiply them out.
"""

import copy
from collections.abc import Mapping, Sequence
from itertools import combinations

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded, warn
from cfgdecode.frontends import languages
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.lark.cutoffs import with_cutoffs
from cfgdecode.frontends.lark.definitions import UNNAMED, Definitions, error_at, errors_at, warn_unsupplied
from cfgdecode.frontends.lark.edges import without_ignored_edges
from cfgdecode.frontends.lark.inlines import json_program
from cfgdecode.frontends.lark.loading import Origin, load_statements
from cfgdecode.frontends.lark.options import Options
from cfgdecode.frontends.lark.terminals import NotLarks, Piece, Terminals
from cfgdecode.frontends.lark.trees import Alias, Body, Definition, Group, Inline, Item, Range, Repeat, TemplateUse
from cfgdecode.frontends.lark.words import Place
from cfgdecode.frontends.provenance.naming import LaterRules, Name, NamedRules
from cfgdecode.frontends.regex.trees import has_lazy_repeat, has_lookaround
from cfgdecode.frontends.source_text.token_sets import token_set

MAX_TEMPLATE_SYMBOLS = 100_000  # That templates expand to. One that wraps its own argument never ends.
_MOST_OPTIONS = 12  # Of an ignored choice that is taken apart. Each is compared with every other.

Argument = ir.Symbol | str  # A str names a template.
Symbols = tuple[ir.Symbol, ...]


class _Scope:
    def __init__(self, rule: Definition, arguments: dict[str, Argument], symbols: dict[str, ir.Symbol]) -> None:
        self.rule, self.arguments = rule, arguments
        self.symbols = symbols  # Of the words that it has met. Rules that read words alike share it.


class _Terminal:
    def __init__(
        self,
        regex: ir.Regex,
        end_rule: int,
        place: Place,
        is_string: bool = False,
        is_optional: bool = False,
        is_lazy: bool = False,
    ) -> None:
        self.regex = regex  # Without the empty text.
        self.end_rule, self.place = end_rule, place
        self.is_string = is_string  # Then it has one length, and so only one place to end.
        self.is_optional, self.is_lazy = is_optional, is_lazy


class Lowering:
    """Only what the start rules reach is lowered, so that, as in Lark, an unused terminal can be anything.

    A terminal of the kind ir.PART holds a program; or a declared name in `bound`, for the caller to put a part in.
    """

    def __init__(self, definitions: Definitions, options: Options, bound: Mapping[str, nodes.Node]) -> None:
        self._definitions, self._by_name, self._options, self._bound = definitions, definitions.by_name, options, bound
        definitions.check_starts(options.start, options.source_path)
        self._check_bound()
        self.regex_terminals: dict[str, Piece] = {}  # Each terminal in use that is no plain string, by name.
        self._larks, self._wholes = Terminals(definitions, options), Terminals(definitions, options, is_whole=True)
        self._terminals: dict[str, _Terminal] = {}  # By name, or by a literal's spelling.
        self._inlines: dict[int, ir.Program] = {}  # By the address of their directive.
        self._begin(None)

    def _begin(self, names: dict[ir.Symbol, Name] | None) -> None:
        """With `names`, each named terminal stays a symbol of its own, and each repeat says what it repeats."""
        self._builder, self._names, self._template_symbols = ir.Builder(), names, 0
        self._patterns: set[ir.Symbol] = set()  # The terminals that are no strings.
        self._lazies: set[ir.Symbol] = set()
        self._plain_symbols: dict[str, ir.Symbol] = {}
        self._rules: dict[tuple[str, tuple[Argument, ...]], ir.Symbol] = {}
        self._waiting: list[tuple[str, tuple[Argument, ...]]] = []

    def program(self, *, is_nested: bool = False) -> ir.Program:
        program, patterns = self._plain_program()
        program = program._replace(is_compact=self._options.is_compact, naming=LaterRules(self._named_rules))
        if self._lazies and not self._options.ends_early:
            program = with_cutoffs(program, self._lazies, patterns)
        if (llguidance := self._definitions.llguidance) is None and not is_nested:
            return program
        return without_ignored_edges(program, ignores_at_start=bool((llguidance or {}).get("allow_initial_skip")))

    def _plain_program(self) -> tuple[ir.Program, list[ir.Symbol]]:
        """With the patterns that its rules use."""
        start = self._builder.rule(*[(self._start(name),) for name in self._options.start])
        while self._waiting:
            name, arguments = key = self._waiting.pop()
            self._builder.define(self._rules[key], self._rule_alternatives(self._by_name[name], arguments))
        patterns = sorted(self._patterns)
        ignored = [symbol for name in self._definitions.ignored for symbol in self._ignored_symbols(name)]
        return self._builder.build(start, dict.fromkeys(ignored)), patterns

    def _check_bound(self) -> None:
        for name in self._bound:
            if name not in self._by_name:
                raise GrammarError(f"declared binds {name!r:.80}, but the grammar does not %declare that name")
            if self._by_name[name].body is not None:
                raise GrammarError(f"declared binds a name that the grammar defines: {self._definitions.place(name)}")
            if name in self._definitions.ignored:
                raise GrammarError(f"a bound name cannot be ignored: {self._definitions.place(name)}")

    # For captures

    def _named_rules(self) -> NamedRules:
        again, names, inner = copy.copy(self), dict[ir.Symbol, Name](), {}
        again._begin(names)
        program = again._plain_program()[0]
        for (name, _), symbol in again._rules.items():
            rule = self._by_name[name]
            if rule.capture is not None and rule.suffix is not None:  # As in llguidance, the suffix is left out.
                body, suffix = self._as_node(rule.body or [], rule), self._as_node([[rule.suffix]], rule)
                inner[symbol] = nodes.sequence(nodes.named(body, rule.capture), suffix)
            elif rule.capture is not None:
                names[symbol] = Name(rule.capture, True)
            elif name[0] != "_":
                names[symbol] = Name(name.partition("{")[0], False)  # A `Lark` object has written templates out.
        terminals = list(program.terminals)
        for index, (held, kind) in enumerate(terminals):
            if kind == ir.TOKENS:
                terminals[index] = nodes.Node(nodes.Kind.TOKENS, held), ir.PART
            elif kind == ir.PART:
                terminals[index] = inner.setdefault(~index, nodes.held_part(held, self._bound)), ir.PART
        return NamedRules(program._replace(terminals=tuple(terminals)), names, inner, again._lazies)

    def _as_node(self, body: Body, rule: Definition) -> nodes.Node:
        return nodes.program(ir.single_terminal(self._wholes.item_of(self._wholes.of_body(body, rule)).regex))

    # Rules

    def _start(self, name: str) -> ir.Symbol:
        symbol = self._rule(name, (), self._by_name[name])
        self._builder.places[symbol] = self._by_name[name].place(f"the rule {name}")
        return symbol

    def _rule(self, name: str, arguments: tuple[Argument, ...], user: Definition) -> ir.Symbol:
        key = name, arguments
        if key not in self._rules:
            rule = self._by_name[name]
            if len(arguments) != len(rule.parameters):
                problem = f"{rule.name} takes {len(rule.parameters)} template arguments, not {len(arguments)}"
                raise error_at(user, problem, rule.name)
            if rule.body is None:
                raise GrammarError(f"nothing defines the declared rule {self._definitions.place(name)}")
            if arguments:
                self._template_symbols += sum([each.size for each in (rule, *rule.extensions)])
                if self._template_symbols > MAX_TEMPLATE_SYMBOLS:
                    problem = f"templates expand past the limit of {MAX_TEMPLATE_SYMBOLS:,} symbols"
                    raise LimitExceeded(f"{problem}, in {user.place()}")
            self._rules[key] = self._builder.declare()
            self._waiting.append(key)
        return self._rules[key]

    def _rule_alternatives(self, whole: Definition, arguments: tuple[Argument, ...]) -> list[Symbols]:
        if whole.is_lazy or whole.suffix is not None:
            return [(self._lazy(whole),)]
        alternatives = []
        for rule in (*whole.extensions, whole):
            given = dict(zip(rule.parameters, arguments, strict=True)) if arguments else {}
            scope = _Scope(rule, given, {} if arguments or rule.renamed else self._plain_symbols)
            alternatives += self._alternatives(rule.body or [], scope)
        return alternatives

    def _alternatives(self, body: Body, scope: _Scope) -> list[Symbols]:
        """Those that are one string become one terminal together: the parser then has one item to track, not many."""
        alternatives, strings, known = [], [], scope.symbols
        for items in body:
            if items and type(items[-1]) is Alias:
                items = items[:-1]
            is_lone_word = len(items) == 1 < len(body) and type(items[0]) is str and self._names is None
            if is_lone_word and (terminal := self._as_terminal(str(items[0]), scope)) and terminal.is_string:
                strings.append(terminal)
                continue
            symbols: list[ir.Symbol] = []
            for item in items:
                if type(item) is str:
                    symbols.append(known[item] if item in known else self._word(item, scope))
                else:
                    symbols += self._symbols(item, scope)
            alternatives.append(tuple(symbols))
        if strings:
            merged = _Terminal(ir.alt(*[string.regex for string in strings]), ir.ANY_END, strings[0].place, True)
            alternatives.append((self._symbol(merged),))
        return list(dict.fromkeys(alternatives)) if len(alternatives) > 1 else alternatives

    def _symbols(self, item: Item, scope: _Scope) -> Symbols:
        if isinstance(item, str):
            return (scope.symbols[item] if item in scope.symbols else self._word(item, scope),)
        if isinstance(item, Repeat):
            if isinstance(item.item, Group) and not item.item.is_optional:
                body = self._alternatives(item.item.options, scope)
            else:
                body = [self._symbols(item.item, scope)]
            if item.least == 0 and item.most == 1:
                return (self._builder.rule(*dict.fromkeys([(), *body])),)
            repeat = self._builder.repeat if self._names is None else self._builder.counted
            return (repeat(self._builder.rule(*body), item.least, item.most),)
        if isinstance(item, Group):
            body = self._alternatives(item.options, scope)
            body = list(dict.fromkeys([(), *body])) if item.is_optional else body
            return body[0] if len(body) == 1 else (self._builder.rule(*body),)
        if isinstance(item, TemplateUse):
            template = scope.arguments.get(item.name, scope.rule.renamed.get(item.name, item.name))
            if not isinstance(template, str):
                raise GrammarError(f"{item.name} is no template, in {scope.rule.place()}")
            return (self._rule(template, tuple([self._argument(each, scope) for each in item.arguments]), scope.rule),)
        if isinstance(item, Inline) and item.directive != "%regex":
            if id(item) not in self._inlines:
                self._inlines[id(item)] = self._inline(item)
            return (self._builder.part(self._inlines[id(item)]),)
        if isinstance(item, Range):
            return (self._symbol(self._spelled(f"{item.first}..{item.last}", item, item.first, scope.rule)),)
        word = item.directive if isinstance(item, Inline) else None
        place = scope.rule.place(word or f"a terminal in {scope.rule.name}", word)
        return (self._symbol(self._terminal(item, scope.rule, place)),)

    def _word(self, word: str, scope: _Scope) -> ir.Symbol:
        if terminal := self._as_terminal(word, scope):
            symbol = self._symbol(terminal)
        elif word[0] == "<":
            try:
                keys, negation = token_set(word)
            except GrammarError as error:
                raise error_at(scope.rule, str(error), word) from None
            symbol = self._builder.token(*keys, negated=negation)
            self._builder.places.setdefault(symbol, scope.rule.place("a token", word))
        elif not isinstance(name := scope.arguments.get(word, scope.rule.renamed.get(word, word)), str):
            symbol = name
        elif name in self._bound:
            symbol = self._builder.terminal(name, ir.PART)
        else:
            symbol = self._rule(name, (), scope.rule)
        if self._names is not None and word[0].isalpha() and word not in scope.arguments:
            name = scope.rule.renamed.get(word, word)
            if (terminal or name in self._bound) and not self._by_name[name].is_literal:
                symbol = self._builder.define(self._builder.declare(), [(symbol,)])
                self._names[symbol] = Name(name, False)
        scope.symbols[word] = symbol
        return symbol

    def _argument(self, item: Item, scope: _Scope) -> Argument:
        if isinstance(item, str):
            if item in scope.arguments:
                return scope.arguments[item]
            if (name := scope.rule.renamed.get(item, item)) in self._by_name and self._by_name[name].parameters:
                return name
        return self._symbols(item, scope)[0]

    def _inline(self, inline: Inline) -> ir.Program:
        if inline.directive == "%lark":
            options = self._options
            origin = Origin(options.source_path, options.search, options.imports, self._definitions.llguidance)
            nested = load_statements(inline.words, inline.value, origin)
            if "start" not in nested.by_name:
                raise inline.words.error("a grammar in %lark needs a rule 'start'", inline.start)
            return Lowering(nested, options._replace(start=("start",)), {}).program(is_nested=True)
        with errors_at(Place("%json", inline.words, inline.start)):
            return json_program(inline.value)

    # Terminals

    def _as_terminal(self, word: str, scope: _Scope) -> _Terminal | None:
        if "a" <= word[0] <= "z":
            return None
        if word[0] in '"/':
            return self._terminals.get(word) or self._spelled(word, word, word, scope.rule)
        name = scope.rule.renamed.get(word, word)
        if word[0] == "<" or word in scope.arguments or not self._by_name[name].is_terminal or name in self._bound:
            return None
        return self._named(name)

    def _spelled(self, spelling: str, item: Item, first_word: str, rule: Definition) -> _Terminal:
        place = rule.place(spelling if len(spelling) < 40 and spelling.isprintable() else "a literal", first_word)
        if isinstance(item, str) and _is_plain_string(item) and not self._options.g_regex_flags:
            return self._terminals.setdefault(spelling, _Terminal(spelling[1:-1], ir.ANY_END, place, True))
        terminal = self._terminal(item, rule, place, spelling)
        return self._terminals.setdefault(spelling, terminal)

    def _named(self, name: str) -> _Terminal:
        if name not in self._terminals:
            definition, place = self._by_name[name], self._definitions.place(name)
            if definition.body is None:
                warn_unsupplied(place)
                self._terminals[name] = _Terminal(ir.NOTHING, ir.ANY_END, place)
            else:
                self._terminals[name] = self._terminal(None, definition, place, name)
        return self._terminals[name]

    def _terminal(self, written: Item | None, owner: Definition, place: Place, name: str = "") -> _Terminal:
        """What is `written` in a rule, or without that the terminal `owner`. It has Lark's meaning, if there is one."""
        with errors_at(place):
            if self._definitions.llguidance is not None:
                return self._whole(_read(self._wholes, written, owner), place)
            try:
                piece = _read(self._larks, written, owner)
                item = self._larks.item_of(piece)
                if not item.shortest:
                    raise NotLarks("it can match the empty text")
            except NotLarks as why:
                try:
                    return self._whole(_read(self._wholes, written, owner), place)
                except NotLarks as error:
                    raise GrammarError(f"{why}, so it gets llguidance's meaning; but {error}") from None
        regex = item.regex
        if piece.is_string or isinstance(regex, str):
            return _Terminal(regex, ir.ANY_END, place, True)
        self.regex_terminals[f"%ignore /{piece.pattern}/" if name.startswith(UNNAMED) else name] = piece
        return _Terminal(regex, ir.EARLY_END if self._options.ends_early else ir.MATCH_END, place)

    def _whole(self, piece: Piece, place: Place) -> _Terminal:
        item = self._wholes.item_of(piece)
        regex, shortest = item.regex, item.shortest
        if shortest and (piece.is_string or isinstance(regex, str)):
            return _Terminal(regex, ir.ANY_END, place, True)
        if has_lazy_repeat(regex):
            warn(
                f"as in llguidance, a lazy quantifier is greedy in {place}\nA rule with [lazy] ends early.",
                each_time=True,
            )
        # A quote may stop after any chunk, even where what follows it could be more of the quoted text.
        end_rule = ir.ANY_END if self._options.ends_early or piece.has_runs else ir.LONGEST_END
        return _Terminal(regex if shortest else ir.without(regex, ""), end_rule, place, False, not shortest)

    def _lazy(self, rule: Definition) -> ir.Symbol:
        body = rule.body or []
        with errors_at(rule.place()):
            piece = self._wholes.of_body(body if rule.suffix is None else [[Group(body, False), rule.suffix]], rule)
        item = self._wholes.item_of(piece)
        regex, shortest = item.regex, item.shortest
        if rule.suffix == '""' and not rule.is_lazy:  # As in llguidance, that is no suffix.
            return self._symbol(self._whole(piece, rule.place()))
        regex = regex if shortest else ir.without(regex, "")
        first_matches = ir.without(regex, ir.seq(regex, ir.ANY_CHAR, ir.ANY_TEXT))
        return self._symbol(_Terminal(first_matches, ir.ANY_END, rule.place(), False, not shortest, True))

    def _ignored_symbols(self, name: str) -> list[ir.Symbol]:
        """It never ends early."""
        terminal = self._named(name)
        end_rule = ir.MATCH_END if terminal.end_rule == ir.EARLY_END else terminal.end_rule
        if end_rule == ir.ANY_END and not terminal.is_string:
            end_rule = ir.LONGEST_END
        return [self._symbol(_Terminal(each, end_rule, terminal.place)) for each in _exclusive_options(terminal.regex)]

    def _symbol(self, terminal: _Terminal) -> ir.Symbol:
        symbol = self._builder.terminal(terminal.regex, terminal.end_rule)
        self._builder.places.setdefault(symbol, terminal.place)
        if not terminal.is_string:
            self._patterns.add(symbol)
        if terminal.is_lazy:
            self._lazies.add(symbol)
        return self._builder.rule((), (symbol,)) if terminal.is_optional else symbol


def _read(terminals: Terminals, written: Item | None, owner: Definition) -> Piece:
    return terminals.named(owner) if written is None else terminals.of_body([[written]], owner)


def _is_plain_string(word: str) -> bool:
    """Most literals are strings without flags or escapes, and need no more reading."""
    return len(word) > 2 and word[-1] == '"' and "\\" not in word and "\r" not in word


def _exclusive_options(regex: ir.Regex) -> Sequence[ir.Regex]:
    """The options of a choice, if at most one of them can match at any place. Otherwise, the expression itself.

    `%ignore SPACE | COMMENT` then means the same as two lines. As one terminal it could be extended by almost any
    character, because of the comment, and so it could not part its neighbours as a space does.
    """
    if isinstance(regex, str) or regex[0] != ir.ALT or not 2 < len(regex) <= _MOST_OPTIONS or has_lookaround(regex):
        return [regex]
    begun = [ir.seq(each, ir.ANY_TEXT) for each in regex[1:]]
    is_exclusive = all(languages.is_empty(ir.both(one, other)) for one, other in combinations(begun, 2))
    return regex[1:] if is_exclusive else [regex]
