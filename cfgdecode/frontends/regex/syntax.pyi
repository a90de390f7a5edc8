"""The types of the pattern parser, which is compiled from cython_ext/pattern_syntax.pyx."""

from cfgdecode.frontends.regex.flavours import Flavour
from cfgdecode.ir import Regex

ENDLESS: int

class Item:
    regex: Regex
    shortest: int
    longest: int
    depth: int

class Lowered:
    item: Item
    regex: Regex
    ranges: int
    is_open: bool
    refers_by_number: bool
    has_dot: bool
    has_boundary: bool
    assertions: int

def make_item(regex: Regex, shortest: int, longest: int, depth: int) -> Item: ...
def deeper(depth: int, deepest: int) -> int: ...
def sequence_of(items: list[Item]) -> Item: ...
def choice_of(items: list[Item], deepest: int) -> Item: ...
def repeat_of(item: Item, least: int, most: int, is_greedy: bool, deepest: int) -> Item: ...
def lower_pattern(pattern: str, flags: int = 0, *, whole_text: bool = False, flavour: Flavour = ...) -> Lowered: ...
def lower_groups(pattern: str, flags: int) -> tuple[Regex, dict[str, int], set[int]]: ...
