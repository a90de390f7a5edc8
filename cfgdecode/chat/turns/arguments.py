"""How a template writes a tool's arguments, where that is not JSON."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from cfgdecode.chat.turns.probes import FIRST_KEY, SECOND_KEY, common_end, common_start
from cfgdecode.formats.argument_styles import NAME, ArgumentStyle, Enclosure, Nesting
from cfgdecode.frontends.json_schema.sets.shapes import ARRAY, BOOLEAN, NULL, NUMBER, OBJECT

FIRST_VALUE, SECOND_VALUE = "Vaqj", "Vbqj"
TWO_STRINGS = {FIRST_KEY: FIRST_VALUE, SECOND_KEY: SECOND_VALUE}

# For each kind, a value and a pattern that finds it. The second group is the quote around a string inside it.
_KINDS: dict[int, tuple[Any, str]] = {
    NUMBER: (73591, "(73591)"),
    BOOLEAN: (True, "(true|True)"),
    NULL: (None, "(null|None)"),
    ARRAY: ([73591, FIRST_VALUE], rf"(\[\s*73591,\s*(\S+?){FIRST_VALUE}\2\s*\])"),
    OBJECT: (
        {"inner": FIRST_VALUE},
        rf"""(\{{\s*(?:"inner"|'inner'|inner(?=:[^\s"'])):\s*(\S+?){FIRST_VALUE}\2\s*\}})""",
    ),
}
_AWKWARD = f'{FIRST_VALUE}"\n<&{FIRST_VALUE}'


def read_style(turn: str, turn_with: Callable[[dict[str, Any]], str]) -> tuple[ArgumentStyle, str] | None:
    """Reads the style from `turn`, which has a call with `TWO_STRINGS`. `turn_with` renders other arguments.

    Returns the style, and the text that those two arguments have in the turn.
    """
    found = re.search(f"(?s)(.*?){FIRST_KEY}(.*?){FIRST_VALUE}(.*?){SECOND_KEY}.*?{SECOND_VALUE}(.*)", turn)
    if not found or not found[2]:
        return None
    before, opening, between, after = found.groups()
    between, after = between.replace(FIRST_KEY, NAME), after.replace(SECOND_KEY, NAME)
    closing = common_start(between, after)
    joint = between.removeprefix(closing)
    before_name = common_end(before, joint)
    written = turn[len(before) - len(before_name) : found.start(4) + len(closing.replace(NAME, SECOND_KEY))]

    def around(value: Any) -> str:
        """The rendering of a value, from the end of its argument's name to the end of its closing marker."""
        text = turn_with({FIRST_KEY: value, SECOND_KEY: SECOND_VALUE}).partition(FIRST_KEY)[2]
        return text.partition(joint + SECOND_KEY)[0].replace(FIRST_KEY, NAME)

    style = ArgumentStyle(before_name, joint.removesuffix(before_name), (Enclosure(opening, closing),), (), "")
    following = after.removeprefix(closing)
    style = _with_other_kinds(_with_strings(style, around(_AWKWARD), following), around)
    if not style.quotes and not closing:
        return None
    enclosures = *style.strings, *dict(style.others).values()
    stops = [each.opening[:1] for each in enclosures] + [following.lstrip()[:1]] * (not before_name.strip())
    return style._replace(not_in_names="".join(sorted({*stops, "\n"}))), written


def _with_strings(style: ArgumentStyle, awkward: str, following: str) -> ArgumentStyle:
    """Learns how strings are quoted, from the rendering of `_AWKWARD`. `following` comes after the last argument."""
    ((opening, closing),) = style.strings
    if (quote := opening[-1]) in "'\"" and closing.startswith(quote):
        closers = [(closing[1:] + each).lstrip()[:1] for each in (style.separator + style.before_name, following)]
        is_escaped = quote == "'" or _AWKWARD not in awkward
        return style._replace(
            strings=(Enclosure(opening[:-1], closing[1:]),),
            quotes="'\"" if quote == "'" else '"',
            loose_quotes="'" if is_escaped else '"',
            closers="".join(closers) if all(closers) else "",
        )
    before, is_whole, after = awkward.partition(_AWKWARD)
    is_wrapped = is_whole and before != opening and before.startswith(opening)
    return style._replace(strings=(*style.strings, Enclosure(before, after))) if is_wrapped else style


def _with_other_kinds(style: ArgumentStyle, around: Callable[[Any], str]) -> ArgumentStyle:
    enclosures, words, quotes = dict[int, Enclosure](), set[str](), set[str]()
    for kind, (value, pattern) in _KINDS.items():
        text = around(value)
        # The last match is the value, since the name of its type may come before it.
        if found := next(reversed(list(re.finditer(pattern, text))), None):
            enclosures[kind] = Enclosure(text[: found.start()], text[found.end() :])
            words.add(found[1])
            quotes.update(found.groups()[1:])
    if NULL not in enclosures and NUMBER in enclosures:  # Some templates leave out an argument that is null.
        enclosures[NULL] = enclosures[NUMBER]
    own_quote = min(quotes - {"'", '"'}, default="")
    nesting = Nesting.BARE_KEYS if own_quote else Nesting.PYTHON if "'" in quotes else Nesting.JSON
    return style._replace(
        others=tuple([(kind, each) for kind, each in enclosures.items() if each.opening]),
        has_python_words=nesting is Nesting.PYTHON or not words.isdisjoint({"True", "None"}),
        nesting=nesting,
        nested_quote=own_quote,
    )
