# cython: language_level=3, boundscheck=True
"""Parses a regular expression of any flavour into an expression tree, in one pass. It is not part of the core.

It is compiled because in Python it would take nearly half of the time to a Lark grammar's first mask. Rare syntax is
left to the Python modules of cfgdecode/frontends/regex/, where flavours.py lists the flavours.
"""

cimport cython
from libc.limits cimport INT_MAX
from libc.stdint cimport int64_t

import re
import sys

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.characters.ranges import RangeCount
from cfgdecode.frontends.regex import ecmascript, flavours
from cfgdecode.frontends.regex.anchors import NOT_NEWLINE, anchor, boundary, without_outer_anchors
from cfgdecode.frontends.regex.backreferences import GROUP, REFERENCE, without_references
from cfgdecode.frontends.regex.classes import read_class, remembered_class
from cfgdecode.frontends.regex.flavours import BadPattern, Flavour
from cfgdecode.frontends.source_text.sources import Source, huge_count, visible
from cfgdecode.limits import call_limits, check_deadline, check_source_size, past_limit

cdef enum:
    NO_CHAR = 0x110000  # what the parser reads past the end of the pattern
    LONGEST_REMEMBERED = 200  # the length of the longest class that is cached
    READ_BETWEEN_CHECKS = 1 << 14

cdef enum LastItem:
    NO_ITEM, TEXT_ITEM, REPEAT_ITEM, ANCHOR_ITEM, OTHER_ITEM

cdef int64_t WIDEST = <int64_t>1 << 61, TOO_LARGE_FOR_RE = (<int64_t>1 << 32) - 1, MAX_COUNT = ir.MAX_COUNT
cdef int ASCII = flavours.ASCII, DOTALL = flavours.DOTALL, IGNORECASE = flavours.IGNORECASE
cdef int MULTILINE = flavours.MULTILINE, VERBOSE = flavours.VERBOSE
cdef int NEGATED = flavours.NEGATED, WIDE_DOT = flavours.WIDE_DOT
cdef object CHARS = ir.CHARS, SEQ = ir.SEQ, ALT = ir.ALT, REPEAT = ir.REPEAT, NOTHING = ir.NOTHING

ENDLESS = WIDEST  # the width of an expression that has no longest match

_CLASS = re.compile(
    r"\[(?:\^|(?!\^))(?:[^\\]|\\.)[^\]\\]*(?:\\.[^\]\\]*)*\]"
    r"|\\(?:[^0-9NpPuUx]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[pPN]\{[^}]*\}|[pP][A-Z])",
    re.DOTALL,
)
_OTHER_LENGTH_IN_ECMA = "[]", "[^]", "\\c", "\\u"  # `_CLASS` can be wrong about where these stop.
_RUST_COUNTS = re.compile(r"\{\s*([0-9]*)\s*(?:(,)\s*([0-9]*)\s*)?\}")
_NAMED_GROUP = re.compile(r"\(\?(P?)<([^>]*)>")
_REFERENCE = re.compile(r"\\(?![0-7]{3})([1-9][0-9]?)|\(\?P=([^)]*)\)")
_COMMENT = re.compile(r"\(\?#(?:\\.|[^\\)])*\)", re.DOTALL)
_FUZZY = re.compile(r"\{[0-9<=+, ]*[deis][0-9<=+, deis]*[}:]")
_REFUSED = {"(?(": "a conditional group", "(?>": "an atomic group"}


@cython.final
cdef class Item:
    """An expression with its widths: the fewest and the most characters that it matches, as `re` computes them."""

    cdef readonly object regex
    cdef readonly int64_t shortest, longest
    cdef readonly int depth  # how deeply its groups, choices and repeats are nested


cpdef Item make_item(object regex, int64_t shortest, int64_t longest, int depth):
    cdef Item item = Item.__new__(Item)
    item.regex, item.shortest, item.longest, item.depth = regex, min(shortest, WIDEST), min(longest, WIDEST), depth
    return item


cpdef int deeper(int depth, int deepest) except -1:
    if depth >= deepest:
        raise past_limit("nesting", "the depth of the pattern's groups, choices and repeats")
    return depth + 1


cpdef Item sequence_of(list items):
    """Concatenates the items. Nested sequences are flattened, and adjacent literals are joined into one str."""
    if len(items) == 1:
        return <Item?>items[0]
    cdef Item item, whole = make_item("", 0, 0, 0)
    cdef list parts = [SEQ], texts = []
    for item in items:
        whole.shortest = min(whole.shortest + item.shortest, WIDEST)
        whole.longest, whole.depth = min(whole.longest + item.longest, WIDEST), max(whole.depth, item.depth)
        is_sequence = isinstance(item.regex, tuple) and (<tuple>item.regex)[0] == SEQ
        for part in (<tuple>item.regex)[1:] if is_sequence else (item.regex,):
            if isinstance(part, tuple):
                if texts:
                    parts.append("".join(texts))
                    texts = []
                parts.append(part)
            elif part:
                texts.append(part)
    if texts or len(parts) == 1:
        parts.append("".join(texts))
    whole.regex = parts[1] if len(parts) == 2 else tuple(parts)
    return whole


cpdef Item choice_of(list items, int deepest):
    if len(items) == 1:
        return <Item?>items[0]
    cdef Item item, whole = make_item(None, WIDEST, 0, 0)
    cdef list options = [ALT]
    for item in items:
        whole.shortest, whole.longest = min(whole.shortest, item.shortest), max(whole.longest, item.longest)
        whole.depth = max(whole.depth, item.depth)
        options.append(item.regex)
    whole.regex, whole.depth = tuple(options), deeper(whole.depth, deepest)
    return whole


cpdef Item repeat_of(Item item, int64_t least, int64_t most, bint is_greedy, int deepest):
    """`most` may be ir.UNBOUNDED."""
    cdef int64_t shortest = times(item.shortest, least), longest = times(item.longest, WIDEST if most < 0 else most)
    return make_item((REPEAT, item.regex, least, most, is_greedy), shortest, longest, deeper(item.depth, deepest))


cdef inline int64_t times(int64_t width, int64_t count) noexcept:
    return WIDEST if count and width > WIDEST // count else width * count


@cython.final
cdef class Lowered:
    """A parsed pattern: its tree, and what the parser noticed in it."""

    cdef readonly Item item
    cdef readonly object ranges  # the cost of its character classes, in the units of a RangeCount
    cdef readonly bint is_open  # Pasted beside other text, it could mean something else, as `a|b` does.
    cdef readonly bint refers_by_number, has_dot, has_boundary
    cdef readonly Py_ssize_t assertions  # the number of anchors, boundaries, lookarounds and ECMAScript's empty classes

    @property
    def regex(self):
        return self.item.regex


def lower_pattern(pattern, int flags=0, *, bint whole_text=False, flavour=Flavour.PYTHON):
    """Parses a pattern. With `whole_text` the match must span the text, so anchors at its two ends are dropped."""
    limits = call_limits()
    if len(pattern) > min(limits.source_size, READ_BETWEEN_CHECKS):  # The check also extends the call's deadline.
        check_source_size(len(pattern), "the pattern")
    pattern = "".join([*pattern]) if type(pattern) is not str else pattern
    cdef Parser parser = Parser(pattern, flags, flavour, limits.nesting)
    try:
        lowered = parser.lowered(whole_text)
        if parser.late_flags:
            return Parser(pattern, flags | parser.late_flags, flavour, limits.nesting).lowered(whole_text)
        return lowered
    except BadPattern as error:
        raise GrammarError(f"{visible(str(error))}, at {parser.place(error.offset)}") from None
    except LimitExceeded as error:
        if not parser.is_ecma:
            raise
        raise LimitExceeded(f"{error}, at {parser.place(parser.start)}") from None
    except RecursionError:
        problem = f"the pattern is past the limit nesting ({limits.nesting:,}), or past Python's recursion limit"
        raise LimitExceeded(problem) from None


def lower_groups(str pattern, int flags):
    """Parses a Python pattern that is known to be valid, and keeps its groups and backreferences as nodes.

    Returns the tree, the number of each named group, and the numbers of the groups that have backreferences.
    """
    cdef Parser parser = Parser(pattern, flags, Flavour.PYTHON, sys.getrecursionlimit())
    parser.may_refer = True
    while parser.at < len(pattern):
        parser.read_next()
    if parser.late_flags & ~flags:
        return lower_groups(pattern, flags | parser.late_flags)
    return parser.end_choice().regex, parser.numbers, set(parser.references)


cdef inline bint is_letter(int code) noexcept:
    """Whether `code` is an ASCII letter or digit."""
    return c"0" <= code <= c"9" or c"a" <= code | 32 <= c"z"


cdef inline bint is_space(int code) noexcept:
    return code == c" " or 9 <= code <= 13


@cython.final
cdef class Group:
    """An open parenthesis, and the state of the parser outside it."""

    cdef Py_ssize_t offset
    cdef int number  # 0 if it captures nothing
    cdef object look  # ir.ahead, ir.behind or None
    cdef bint is_positive, is_plain  # A plain group begins with `(?:`.
    cdef list options, items
    cdef int flags


@cython.final
cdef class Parser:
    """Reads one pattern from left to right. It keeps the open groups on a stack, and does not recurse."""

    cdef str text
    cdef Py_ssize_t at, start  # the offsets of the next character, and of the construct that is being read
    cdef object flavour
    cdef bint is_python, is_rust, is_ecma, is_pydantic  # Pydantic's flavours are ECMAScript flavours too.
    cdef int flags
    cdef int deepest, most_open_groups  # ECMAScript's limit on nesting counts only groups.
    cdef int late_flags  # Python 3.10 takes global flags from anywhere.
    cdef list options, items  # the innermost open group's finished alternatives, and the items of its current one
    cdef LastItem last
    cdef list groups
    cdef list captures  # the Item of each group, by number; None while it is open
    cdef dict numbers  # the number of each named group
    cdef dict references  # by group number, the offset of the first backreference to the group
    cdef dict classes  # the classes that have been read, by spelling and flags
    cdef object range_count  # None until a class has a cost
    cdef bint may_refer, has_anchor, has_global_flags, refers_by_number, has_dot, has_boundary
    cdef Py_ssize_t assertions

    def __init__(self, str text, int flags, flavour, int nesting):
        cdef Py_ssize_t at
        self.text, self.flags, self.flavour = text, flags, flavour
        self.is_python, self.is_rust = flavour is Flavour.PYTHON, flavour is Flavour.RUST
        self.is_ecma, self.is_pydantic = flavour in flavours.ECMA_FLAVOURS, flavour in flavours.PYDANTIC_FLAVOURS
        self.deepest = INT_MAX if self.is_ecma else nesting
        self.most_open_groups = nesting if self.is_ecma else INT_MAX
        self.options, self.items, self.groups, self.captures = [], [], [], [None]
        self.numbers, self.references, self.classes = {}, {}, {}
        for at in range(0 if self.is_ecma else len(text)):
            self.may_refer |= self.code(at) == c"\\" and c"1" <= self.code(at + 1) <= c"9"
            self.may_refer |= self.code(at) == c"P" and self.code(at + 1) == c"="

    cdef inline int code(self, Py_ssize_t at) noexcept:
        return <int><Py_UCS4>self.text[at] if 0 <= at < len(self.text) else NO_CHAR

    cdef str place(self, Py_ssize_t offset):
        if self.is_ecma:  # The error of a schema goes on after the place, so the place takes only one line.
            return f"position {offset} of the pattern {self.text[:200]!r}"
        return f"position {offset} of the pattern:\n{Source(self.text).quote(offset)}"

    cdef Lowered lowered(self, bint whole_text):
        cdef Lowered result = Lowered.__new__(Lowered)
        cdef Py_ssize_t checked = 0
        while self.at < len(self.text):
            self.read_next()
            if self.at - checked > READ_BETWEEN_CHECKS:
                checked = self.at
                check_deadline()  # Calling Python code also lets signal handlers and other threads run.
        if self.groups:
            raise BadPattern("missing ), unterminated subpattern", (<Group>self.groups[-1]).offset)
        result.is_open = self.options or self.has_global_flags or self.references or self.flags & VERBOSE
        cdef Item item = self.end_choice()
        regex = without_references(item.regex, self.references) if self.may_refer else item.regex
        regex = without_outer_anchors(regex) if whole_text and self.has_anchor else regex
        result.item = make_item(regex, item.shortest, item.longest, item.depth)
        result.ranges = 0 if self.range_count is None else self.range_count.total
        result.refers_by_number, result.assertions = self.refers_by_number, self.assertions
        result.has_dot, result.has_boundary = self.has_dot, self.has_boundary
        return result

    cdef int read_next(self) except -1:
        cdef Py_ssize_t start = self.at
        cdef int code = self.code(start)
        self.start, self.at = start, start + 1
        if code == c"[":
            if self.is_ecma and self.code(self.at) == c":":
                ecmascript.refuse_disputed_syntax(self.text, start)
            if not self.read_flat_class():
                self.read_any_class(start)
        elif code == c"\\":
            self.read_escape(start)
        elif code == c"(":
            self.open_group(start)
        elif code == c")":
            self.close_group(start)
        elif code == c"|":
            self.options.append(sequence_of(self.items))
            self.items, self.last = [], NO_ITEM
        elif code in b"*+?":
            self.repeat(start, code == c"+", 1 if code == c"?" else -1)
        elif code == c"{":
            self.read_counts(start)
        elif code == c".":
            self.add_dot()
        elif code in b"^$":
            self.add_anchor(self.text[start:self.at])
        elif self.flags & VERBOSE and (code == c"#" or is_space(code)):
            while code == c"#" and self.code(self.at) != c"\n" and self.at < len(self.text):
                self.at += 1
        else:
            while not self.ends_text(self.code(self.at)):
                self.at += 1
            self.add_text(self.text[start:self.at])
        return 0

    cdef inline bint ends_text(self, int code) noexcept:
        return code == NO_CHAR or code in b"[\\()|*+?{.^$" or self.flags & VERBOSE and (code == c"#" or is_space(code))

    cdef inline int add(self, object regex, int64_t width, LastItem kind) except -1:
        self.items.append(make_item(regex, width, width, 0))
        self.last = kind
        self.assertions += kind == ANCHOR_ITEM or regex is NOTHING
        return 0

    cdef int add_text(self, str text) except -1:
        # ECMAScript reads a lone surrogate, which is not printable, as an empty class.
        if not self.flags & IGNORECASE and (not self.is_ecma or text.isprintable()):
            return self.add(text, len(text), TEXT_ITEM)
        for character in text:
            self.add(self.remembered(character, 0), 1, TEXT_ITEM)
        return 0

    cdef int add_dot(self) except -1:
        cdef bint is_narrow = self.is_ecma and not self.is_pydantic and not self.flags & WIDE_DOT
        regex = ir.ANY_CHAR if self.flags & DOTALL else ecmascript.DOT if is_narrow else NOT_NEWLINE
        self.has_dot = True
        return self.add(regex, 1, OTHER_ITEM)

    cdef int add_anchor(self, str sign) except -1:
        self.has_anchor = True
        return self.add(anchor(sign, self.flags, self.flavour), 0, ANCHOR_ITEM)

    cdef Item end_choice(self):
        self.options.append(sequence_of(self.items))
        return choice_of(self.options, self.deepest)

    # Classes and escapes

    cdef int plain_member(self) noexcept:
        """Reads one character of a class. Returns -1 if it might be anything but a plain character."""
        cdef int code = self.code(self.at)
        self.at += 1
        if code != c"\\":
            return -1 if code == NO_CHAR or code in b"[]" or code in b"&~-" and self.code(self.at) == code else code
        code = self.code(self.at)
        self.at += 1
        if code in b"ntr":
            return 10 if code == c"n" else 9 if code == c"t" else 13
        return -1 if code == NO_CHAR or is_letter(code) or self.is_pydantic and code in b"<>" else code

    cdef int read_flat_class(self) except -1:
        """The fast path for a class of only plain characters and ranges. Returns whether it could read the class."""
        cdef bint negated = self.code(self.at) == c"^"
        cdef list ranges = [], bounds = [0] if negated else []
        cdef int low = 0, high = 0, stop = -1
        if self.flags & IGNORECASE or self.is_rust and self.flags & VERBOSE:
            return False
        self.at += negated
        while not ranges or self.code(self.at) != c"]":
            low = high = self.plain_member()
            if self.code(self.at) == c"-" and self.code(self.at + 1) != c"]":
                self.at += 1
                high = -1 if self.code(self.at) == c"-" else self.plain_member()
            if not 0 <= low <= high or self.is_ecma and high >= 0xD800:  # `read_class` finds the empty classes.
                return False
            ranges.append((low, high))
        self.at += 1
        if len(ranges) == 1 and low == high and not negated and not 0xD800 <= low <= 0xDFFF:
            self.add(chr(low), 1, OTHER_ITEM)
            return True
        ranges.sort()
        for low, high in ranges:
            if low > stop:
                bounds += [low, high + 1]
            elif high >= stop:
                bounds[-1] = high + 1
            stop = max(stop, high + 1)
        self.add((CHARS, tuple(bounds + [NO_CHAR] if negated else bounds)), 1, OTHER_ITEM)
        return True

    cdef int read_any_class(self, Py_ssize_t start) except -1:
        """Reads a class in brackets, or an escape, with the general reader in classes.py."""
        found = _CLASS.match(self.text, start)
        cdef str spelling = found[0] if found else ""
        may_nest = not self.is_python and ("[" in spelling[1:] or "#" in spelling[1:])
        may_differ = self.is_ecma and spelling.startswith(_OTHER_LENGTH_IN_ECMA)
        if 0 < len(spelling) <= LONGEST_REMEMBERED and not may_nest and not may_differ:
            self.at = start + len(spelling)
            return self.add(self.remembered(spelling, start), 1, OTHER_ITEM)
        if start + 1 == len(self.text):
            raise BadPattern("bad escape (end of pattern)" if self.code(start) == c"\\" else "unterminated set", start)
        regex, cost, length = read_class(self.text, start, self.flags, self.flavour)
        self.count_ranges(cost)
        self.at = start + length
        return self.add(regex, 1, OTHER_ITEM)

    cdef object remembered(self, str spelling, Py_ssize_t offset):
        """Reads a short class through a cache. A class that recurs counts once, except in ECMAScript."""
        key = spelling, self.flags & (ASCII | IGNORECASE | VERBOSE | NEGATED)
        if key not in self.classes or self.is_ecma:
            try:
                self.classes[key], cost, _ = remembered_class(spelling, key[1], self.flavour)
            except BadPattern as error:
                error.offset += offset
                raise
            self.count_ranges(cost)
        return self.classes[key]

    cdef int count_ranges(self, cost) except -1:
        if cost:
            self.range_count = self.range_count or RangeCount()
            self.range_count.add(cost)
        return 0

    cdef int read_escape(self, Py_ssize_t start) except -1:
        cdef int code = self.code(self.at)
        self.at += 1
        if code in b"AZ" or code == c"z" and (not self.is_python or sys.version_info >= (3, 14)):
            if self.is_pydantic or not self.is_ecma:
                return self.add_anchor(chr(code))
        if code in b"bB":
            return self.add_boundary(start, code == c"b")
        if code in b"<>" and (self.is_rust or self.is_pydantic):
            raise BadPattern(f"Rust's word boundary \\{chr(code)} is not supported", start, is_syntax=False)
        if code < 128 and not is_letter(code):
            return self.add(chr(code), 1, OTHER_ITEM)
        reference = None if self.is_ecma else _REFERENCE.match(self.text, start)
        return self.refer(reference) if reference else self.read_any_class(start)

    cdef int add_boundary(self, Py_ssize_t start, bint is_wanted) except -1:
        cdef bint follows_letter = self.last == TEXT_ITEM and is_letter(self.code(start - 1))
        cdef bint precedes_letter = is_letter(self.code(self.at)) and self.code(self.at + 1) not in b"*+?{("
        if self.flags & VERBOSE or self.is_ecma:  # ECMAScript's `(?i)k` matches the Kelvin sign, which is not in `\w`.
            follows_letter = precedes_letter = False
        if self.is_ecma:
            self.count_ranges(len(ecmascript.named_class("w", 0, self.flavour)))
        self.has_boundary = True
        regex = boundary(is_wanted, follows_letter, precedes_letter, self.flags & ASCII, self.flavour)
        return self.add(regex, 0, ANCHOR_ITEM)

    cdef int refer(self, reference) except -1:
        number, offset = int(reference[1] or self.numbers.get(reference[2], 0)), reference.start()
        cdef Item group = self.captures[number] if number < len(self.captures) else None
        if group is None:
            raise BadPattern("a reference to a group that is not closed before it", offset)
        self.references.setdefault(number, offset)
        self.refers_by_number |= reference[1] is not None
        regex = REFERENCE, number, offset, self.flags & IGNORECASE
        self.items.append(make_item(regex, group.shortest, group.longest, group.depth))
        self.at, self.last = reference.end(), OTHER_ITEM
        return 0

    # Repeats

    cdef int read_counts(self, Py_ssize_t start) except -1:
        """Reads a quantifier such as `{2,3}`. A brace that begins no quantifier is a literal."""
        found = _RUST_COUNTS.match(self.text, start)
        has_counts = found and (found[1] or found[2] and not self.is_ecma)
        if not has_counts or not (self.is_rust or len(found[0].split()) == 1):
            if self.is_ecma:
                ecmascript.refuse_disputed_syntax(self.text, start)
            if self.flavour is Flavour.REGEX and _FUZZY.match(self.text, start):
                raise BadPattern("fuzzy matching is not supported", start, is_syntax=False)
            return self.add_text("{")
        cdef int64_t least = self.count(found[1], start) if found[1] else 0
        cdef int64_t most = self.count(found[3], start) if found[3] else -1 if found[2] else least
        if 0 <= most < least:
            raise BadPattern("min repeat greater than max repeat", start)
        self.at = found.end()
        return self.repeat(start, least, most)

    cdef int64_t count(self, str digits, Py_ssize_t start) except -1:
        if self.is_ecma and (len(digits) > 20 or int(digits) >= MAX_COUNT):
            raise huge_count()
        if len(digits) > 100 or int(digits) >= TOO_LARGE_FOR_RE:
            raise BadPattern("the repetition number is too large", start)
        if int(digits) >= MAX_COUNT:
            raise huge_count(self.place(start))
        return int(digits)

    cdef int repeat(self, Py_ssize_t start, int64_t least, int64_t most) except -1:
        cdef bint is_greedy = self.code(self.at) != c"?"
        if self.last == NO_ITEM or self.last == ANCHOR_ITEM and not (self.is_rust or self.is_ecma):
            raise BadPattern("nothing to repeat", start)
        if self.last == REPEAT_ITEM and not self.is_rust:
            if self.code(start) == c"+" and self.code(start - 1) in b"*+?}":
                raise BadPattern("a possessive quantifier is not supported", start, is_syntax=False)
            raise BadPattern("multiple repeat", start)
        cdef Item item = self.items.pop()
        if self.last == TEXT_ITEM and item.shortest > 1:
            self.add(item.regex[:-1], item.shortest - 1, TEXT_ITEM)
            item = make_item(item.regex[-1], 1, 1, 0)
        # A schema asks only whether a pattern matches, so there a lazy repeat is the same as a greedy one.
        self.items.append(repeat_of(item, least, most, is_greedy or self.is_ecma, self.deepest))
        self.at, self.last = self.at + (not is_greedy), REPEAT_ITEM
        return 0

    # Groups

    cdef int open_group(self, Py_ssize_t start) except -1:
        cdef Group group = Group.__new__(Group)
        cdef int kind = self.code(start + 2), sign = self.code(start + 2 + (kind == c"<"))
        group.offset, group.flags = start, self.flags
        if self.code(start + 1) != c"?":
            group.number = len(self.captures)
        elif kind == c":":
            self.at, group.is_plain = start + 3, True
        elif sign in b"=!":
            self.at, group.is_positive = start + 3 + (kind == c"<"), sign == c"="
            group.look = ir.behind if kind == c"<" else ir.ahead
            self.flags ^= NEGATED if self.is_pydantic and not group.is_positive else 0
        elif self.is_ecma:
            self.flags, self.at = ecmascript.read_group_opener(self.text, start, self.flags)
            if self.code(self.at - 1) == c")":  # The flags hold to the end of the enclosing group.
                return self.add("", 0, OTHER_ITEM)
        elif kind == c"-" or is_letter(kind) and kind != c"P":
            if self.change_flags(start):
                return 0
        elif found := _REFERENCE.match(self.text, start):
            return self.refer(found)
        elif found := _COMMENT.match(self.text, start):
            self.at = found.end()
            return 0
        else:
            group.number = self.name_group(start)
        if len(self.groups) >= self.most_open_groups:
            raise past_limit("nesting", "the nesting of its groups")
        if group.number:
            self.captures.append(None)
        group.options, group.items = self.options, self.items
        self.groups.append(group)
        self.options, self.items, self.last = [], [], NO_ITEM
        return 0

    cdef int name_group(self, Py_ssize_t start) except -1:
        found, opener, number = _NAMED_GROUP.match(self.text, start), self.text[start:start + 3], len(self.captures)
        if opener in _REFUSED:
            raise BadPattern(f"{_REFUSED[opener]} is not supported", start, is_syntax=False)
        if not found or self.is_python and not found[1]:
            raise BadPattern(f"unknown or unfinished extension {opener}", start)
        if not found[2].isidentifier() or self.numbers.setdefault(found[2], number) != number:
            raise BadPattern(f"the group name {found[2]!r:.80} is no identifier, or is taken", start)
        self.at = found.end()
        return number

    cdef int change_flags(self, Py_ssize_t start) except -1:
        """Reads inline flags. Returns True for `(?i)`, and False for `(?i:`, which opens a group."""
        cdef int on = 0, off = 0, flag, code
        cdef bint removes = False, is_bad = False
        self.at = start + 2
        while (code := self.code(self.at)) not in b":)" and not is_bad:
            self.at += 1
            flag = (
                IGNORECASE if code == c"i" else MULTILINE if code == c"m" else DOTALL if code == c"s"
                else VERBOSE if code == c"x" else ASCII if code == c"u" or code == c"a" and not self.is_rust else 0
            )
            if code == c"-" and not removes:
                removes, is_bad = True, self.code(self.at) in b":)"
            elif not flag:
                is_bad = code != c"U" or not self.is_rust  # Rust's flag U only swaps greedy and lazy.
            elif removes != (code == c"u"):
                off |= flag
            else:
                on |= flag
            is_bad |= removes and flag == ASCII and not self.is_rust
        if is_bad or on & off or removes and code == c")" and not self.is_rust:
            raise BadPattern("bad inline flags", start)
        if code == c")" and not self.is_rust and (self.groups or self.options or self.items):
            if sys.version_info >= (3, 11) or not self.is_python:
                raise BadPattern("global flags not at the start of the expression", start)
            self.late_flags |= on
        self.at, self.flags = self.at + 1, self.flags & ~off | on
        self.has_global_flags |= code == c")"
        return code == c")"

    cdef int close_group(self, Py_ssize_t start) except -1:
        if not self.groups:
            raise BadPattern("unbalanced parenthesis", start)
        cdef Item item = self.end_choice()
        cdef Group group = self.groups.pop()
        self.options, self.items, self.flags, self.last = group.options, group.items, group.flags, OTHER_ITEM
        if group.look is not None:
            if group.look is ir.behind and item.shortest != item.longest and self.is_python:
                raise BadPattern("a lookbehind must have one width", group.offset)
            regex = group.look(item.regex, positive=group.is_positive)
            self.assertions += 1
            item = make_item(regex, 0, 0, deeper(item.depth, self.deepest))
        elif not group.is_plain:
            regex = (GROUP, item.regex, group.number) if group.number and self.may_refer else item.regex
            item = make_item(regex, item.shortest, item.longest, deeper(item.depth, self.deepest))
            if group.number:
                self.captures[group.number] = item
        self.items.append(item)
        return 0
