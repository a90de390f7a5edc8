"""How each family of models writes a tool's arguments in XML-like tags. Special tokens stand by their names."""

from collections.abc import Mapping
from typing import NamedTuple

from cfgdecode.frontends.json_schema.sets.shapes import ARRAY, BOOLEAN, KINDS, NULL, NUMBER, OBJECT, STRING

BREAK, NAME = "{break}", "{name}"  # Placeholders for an optional line break, and for a repeat of the member's name.


class Style(NamedTuple):
    """A member is `before_name`, its name, `after_name`, the type of its value, the value, and `end`."""

    before_name: str
    after_name: str
    end: str
    types: Mapping[int, str] = dict.fromkeys(KINDS, "")
    pads: bool = False  # Whether a value stands on lines of its own.
    # If set, nested lists and objects are in this style too, and not JSON. The text stands before an item's type.
    before_item: str | None = None
    item_name: str = ""
    stop: str = ""  # What a string cannot hold, if that is not `end`.
    quote: str = ""
    separator: str = ""  # Without one, a line break may stand before a member.
    brackets: Mapping[int, str] = {}  # For each kind of container, its opening and its closing bracket.


def _deepseek(tag: str) -> Style:
    types = {kind: f' string="{str(kind == STRING).lower()}">' for kind in KINDS}
    return Style(f'<{tag} name="', '"', f"</{tag}>", types)


_JSON_TYPES = {OBJECT: "object", ARRAY: "array", STRING: "string", NUMBER: "number", BOOLEAN: "boolean", NULL: "null"}
_COHERE_TYPES = dict.fromkeys(KINDS, "json") | {OBJECT: "dict", ARRAY: "list", STRING: "raw"}
_MINIMAX = "]<]minimax[>["

STYLES = {
    "qwen_xml": Style("<parameter=", ">", "</parameter>", pads=True),
    "minimax_xml": Style('<parameter name="', '">', "</parameter>"),
    "minimax_m3_xml": Style(
        f"{_MINIMAX}<", ">", f"{_MINIMAX}</{NAME}>", before_item=f"{_MINIMAX}<item>", item_name="item", stop=_MINIMAX
    ),
    "glm_xml": Style("<arg_key>", f"</arg_key>{BREAK}<arg_value>", "</arg_value>"),
    "deepseek_xml": _deepseek("｜DSML｜parameter"),
    "deepseek_v4_1_xml": _deepseek("｜DSML｜ parameter"),
    "cohere_xml": Style(
        '<cofl:value name="',
        '"',
        "</cofl:value>",
        {kind: f' type="{name}">' for kind, name in _COHERE_TYPES.items()},
        before_item="<cofl:value",
    ),
    "kimi_k3_xml": Style(
        '<|open|>argument key="',
        '"',
        "<|close|>argument<|sep|>",
        {kind: f' type="{name}"<|sep|>' for kind, name in _JSON_TYPES.items()},
    ),
    "gemma": Style(
        "", ":", "", before_item="", stop='<|"|>', quote='<|"|>', separator=",", brackets={OBJECT: "{}", ARRAY: "[]"}
    ),
}
