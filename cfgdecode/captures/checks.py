"""Runs the checks of a grammar on a sentence. Each sees the text that `captures` would give for its part."""

from __future__ import annotations

from cfgdecode.captures import checked_parts
from cfgdecode.frontends.checks import Fault, check_state
from cfgdecode.frontends.composition.nodes import Node


def first_failure(root: Node, text: str, *, only_mandatory: bool) -> tuple[Fault, Node, int, int] | None:
    """The fault, with offsets in the whole text, and the checked node that has it, with its start and its end.

    Parts are checked as they end, so the check of a part can rely on the checks of the parts inside it.
    """
    with check_state():
        for node, start, end in checked_parts(root, text):
            if (node.data.is_mandatory or not only_mandatory) and (fault := node.data.fault_in(text[start:end])):
                return fault.shifted(start), node, start, end
    return None
