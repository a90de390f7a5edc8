"""The terminals for text that is free until a marker.

A complement expresses such text best. But with a maximum length under a complement, each count is a state with its own
mask, which costs a walk over the vocabulary at every step. So the common cases with a maximum avoid the complement.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache

from cfgdecode import ir
from cfgdecode.ir import ANY_CHAR, ANY_TEXT, Regex

# The most characters of markers for `_spelled_out`, whose expression is as deep as a marker is long.
_MOST_SPELLED_OUT = 200
_LONGEST_PART = 64  # Listing every prefix and suffix of a marker takes quadratic space.


@lru_cache(maxsize=256)
def free_text(
    ending: str, rivals: tuple[str, ...], excluded: tuple[str, ...], max_chars: int | None, *, is_trigger: bool
) -> tuple[Regex, int]:
    """Text without any of `excluded`, and then `ending`, which is empty or begins one of `rivals`.

    The whole text holds none of `rivals`. But if `is_trigger`, a rival may end at the ending's last character.
    """
    excluded = tuple([each for each in excluded if each not in rivals])
    if max_chars is not None and rivals:
        if _never_overlap({*rivals, *excluded}) and not any(each in ending[: -is_trigger or None] for each in rivals):
            return ir.seq(ir.length(_spelled_out({*rivals, *excluded}), 0, max_chars), ending), ir.ANY_END
        if is_trigger and rivals == (ending,) and not excluded:
            return ir.seq(ir.repeat(ANY_CHAR, 0, max_chars, greedy=False), ending), ir.EARLY_END
    text = _without(ir.repeat(ANY_CHAR, 0, max_chars), excluded, "")
    return _without(ir.seq(text, ending), rivals, ANY_CHAR if is_trigger else ""), ir.ANY_END


def around_special_tokens(markers: Collection[str]) -> tuple[Regex, Regex]:
    """The texts that end with the start of a marker, and the texts that begin with the end of one.

    A reader may decode without special tokens, so the texts on the two sides of such a token must not join into a
    marker. For a very long marker only its two ends are listed, and a text counts if it has one of those anywhere.
    """
    starts = {each[:length] for each in markers for length in range(1, min(len(each), _LONGEST_PART))}
    ends = {each[-length:] for each in markers for length in range(1, min(len(each), _LONGEST_PART))}
    long = [each for each in markers if len(each) > _LONGEST_PART]
    opening = [*sorted(starts), *[ir.seq(each[:_LONGEST_PART], ANY_TEXT) for each in long]]
    closing = [*sorted(ends), *[ir.seq(ANY_TEXT, each[-_LONGEST_PART:]) for each in long]]
    return ir.seq(ANY_TEXT, ir.alt(*opening)), ir.seq(ir.alt(*closing), ANY_TEXT)


def _without(kept: Regex, texts: Sequence[str], then: Regex) -> Regex:
    return ir.without(kept, ir.seq(ANY_TEXT, ir.alt(*texts), then, ANY_TEXT)) if texts else kept


def _never_overlap(markers: Collection[str]) -> bool:
    """Whether the markers are short, and no marker's first character occurs later in any marker."""
    initials = {marker[0] for marker in markers}
    return sum(map(len, markers)) <= _MOST_SPELLED_OUT and all(initials.isdisjoint(each[1:]) for each in markers)


def _spelled_out(markers: Collection[str]) -> Regex:
    """The texts without any of `markers`, with no complement.

    The markers must never overlap. A text is a series of stretches, each from one marker's first character to the next
    such character.
    """
    initials = {marker[0] for marker in markers}
    others = ir.repeat(_none_of(initials))

    def going_on(rests: Collection[str]) -> list[Regex]:
        """For these suffixes of markers: each next character, followed by any text that does not complete a marker."""
        options = []
        for character in sorted({rest[0] for rest in rests} - set(rests)):
            later = {rest[1:] for rest in rests if rest[0] == character}
            departing = ir.seq(_none_of({*initials, *[rest[0] for rest in later]}), others)
            options.append(ir.seq(character, ir.alt("", departing, *going_on(later))))
        return options

    return ir.seq(others, ir.repeat(ir.alt(*going_on(markers))))


def _none_of(characters: Collection[str]) -> Regex:
    return ir.chars([(ord(each), ord(each)) for each in characters], negated=True)
