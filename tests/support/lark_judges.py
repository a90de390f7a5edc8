"""Lark's LALR parser as the judge of random grammars."""

from itertools import count

import lark
from lark.indenter import Indenter
from reference import lark_accepts


class SmallIndenter(Indenter):
    NL_type, INDENT_type, DEDENT_type = "_NL", "_INDENT", "_DEDENT"
    OPEN_PAREN_types, CLOSE_PAREN_types = ("B",), ("C",)
    tab_len = 2


class Endless(Exception):
    pass


def lalr_judge(source, options):
    """Where a priority settles a conflict in a cycle of rules, Lark reduces for ever. That is no acceptance."""

    def node(name, children):
        if next(reductions) > 2000:
            raise Endless
        return lark.Tree(name, [])

    def accepts(text):
        nonlocal reductions
        reductions = count()
        try:
            return lark_accepts(parser, text)
        except Endless:
            return False

    reductions, parser = count(), lark.Lark(source, parser="lalr", tree_class=node, **options)
    return accepts
