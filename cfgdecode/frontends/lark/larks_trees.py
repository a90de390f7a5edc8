"""A grammar's definitions as the trees that Lark expands into plain rules."""

# mypy: allow-untyped-calls

from typing import Any, NamedTuple

from lark import Token
from lark.grammar import NonTerminal, RuleOptions, Terminal
from lark.lexer import Pattern, PatternRE, PatternStr
from lark.tree import SlottedTree

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.lark.definitions import Definitions, error_at, errors_at
from cfgdecode.frontends.lark.options import Options
from cfgdecode.frontends.lark.terminals import NotLarks, Piece, Terminals
from cfgdecode.frontends.lark.trees import Alias, Body, Definition, Group, Inline, Item, Range, Repeat, TemplateUse

NEEDS_DYNAMIC_LEXER = 'needs parser="earley" with a dynamic lexer'


class RuleTree(NamedTuple):
    params: tuple[str, ...]
    tree: Any
    options: RuleOptions


class LarksTrees:
    def __init__(self, definitions: Definitions, options: Options) -> None:
        self.rules: dict[str, RuleTree] = {}
        self.terminals: dict[str, Any] = {}  # The tree and the priority of each.
        self.places: dict[Pattern, object] = {}  # The place of each pattern that is written out in a rule.
        self._by_name, self._reader = definitions.by_name, Terminals(definitions, options)
        for name, each in definitions.by_name.items():
            if each.is_terminal:
                tree = None if each.body is None else self._terminal(each, definitions.place(name))
                self.terminals[name] = tree, each.priority or 0
            elif each.body is None:
                raise GrammarError(f"nothing defines the declared rule {definitions.place(name)}")
            else:
                self.rules[name] = self._rule(name, each)

    def _terminal(self, terminal: Definition, place: object) -> Any:
        with errors_at(place):
            try:
                return _pattern_tree(self._reader.named(terminal))
            except NotLarks as why:
                raise GrammarError(f"{why}, which {NEEDS_DYNAMIC_LEXER}") from None

    def _rule(self, name: str, rule: Definition) -> RuleTree:
        if rule.is_lazy or rule.suffix is not None:
            raise error_at(rule, f"llguidance's lazy or suffix= {NEEDS_DYNAMIC_LEXER}")
        tree = self._body(rule.body or [], rule)
        tree.children[:0] = [self._body(each.body or [], each) for each in rule.extensions]
        options = RuleOptions(
            "!" in rule.modifiers, "?" in rule.modifiers, rule.priority, name if rule.parameters else None
        )
        return RuleTree(tuple([rule.renamed.get(each, each) for each in rule.parameters]), tree, options)

    def _body(self, body: Body, rule: Definition, *, is_inner: bool = False) -> Any:
        options = []
        for items in body:
            option: Any = SlottedTree("expansion", [self._item(x, rule) for x in items if not isinstance(x, Alias)])
            if items and isinstance(alias := items[-1], Alias):
                if is_inner:
                    raise error_at(rule, "Lark takes an alias only outside brackets", "->")
                option = SlottedTree("alias", [option, NonTerminal(alias.name)])
            options.append(option)
        return SlottedTree("expansions", options)

    def _item(self, item: Item, rule: Definition) -> Any:
        if isinstance(item, Group):
            inner = self._body(item.options, rule, is_inner=True)
            return SlottedTree("maybe", [inner]) if item.is_optional else inner
        if not isinstance(item, Repeat):
            return SlottedTree("value", [self._value(item, rule)])
        if item.sign != "~":
            return SlottedTree("expr", [self._item(item.item, rule), Token("OP", item.sign)])
        if item.most is None:
            halves: list[Item] = [Repeat(item.item, item.least, item.least, "~"), Repeat(item.item, 0, None, "*")]
            return self._body([halves], rule)
        counts = [Token("NUMBER", str(each)) for each in (item.least, item.most)]
        return SlottedTree("expr", [self._item(item.item, rule), Token("TILDE", "~"), *counts])

    def _value(self, item: Item, rule: Definition) -> Any:
        if isinstance(item, TemplateUse):
            arguments = [self._item(each, rule) for each in item.arguments]
            return SlottedTree("template_usage", [self._value(item.name, rule), *arguments])
        if isinstance(item, str) and item[0] not in '"/<':
            name = rule.renamed.get(item, item)
            is_terminal = item not in rule.parameters and self._by_name[name].is_terminal
            return Terminal(name, filter_out=name.startswith("_")) if is_terminal else NonTerminal(name)
        word = item.first if isinstance(item, Range) else item.directive if isinstance(item, Inline) else item
        if not isinstance(word, str) or word[0] in "<%":
            shown = word if isinstance(word, str) else None
            raise error_at(rule, f"llguidance's {shown or '& or ~':.80} {NEEDS_DYNAMIC_LEXER}", shown)
        place = rule.place(word if len(word) < 40 and word.isprintable() else "a literal", word)
        tree = self._terminal(Definition("", [[item]], is_terminal=True), place)
        self.places.setdefault(tree.children[0], place)
        return tree


def _pattern_tree(piece: Piece) -> Any:
    return SlottedTree("pattern", [(PatternStr if piece.is_string else PatternRE)(piece.value, piece.flags)])
