"""Runs the checks of a grammar on a sentence. Each sees the text that `captures` would give for its part."""

from __future__ import annotations

from cfgdecode.captures import checked_parts
from cfgdecode.frontends.checks import Fault, judging
from cfgdecode.frontends.composition.nodes import Node


def first_failure(root: Node, text: str, *, only_binding: bool) -> tuple[Fault, Node, int, int] | None:
    """The fault, with offsets in the whole text, and the checked node that has it, with its start and its end.

    Parts are checked as they end, so the check of a part can rely on the checks of the parts inside it.
    """
    with judging():
        for node, start, end in checked_parts(root, text):
            if (node.data.is_binding or not only_binding) and (fault := node.data.fault_in(text[start:end])):
                return fault.shifted(start), node, start, end
    return None
