"""The expressions for text that is free until a marker."""

from functools import lru_cache

from cfgdecode import ir
from cfgdecode.ir import ANY_CHAR, ANY_TEXT, Regex


@lru_cache(maxsize=256)
def free_text(
    ending: str, rivals: tuple[str, ...], excluded: tuple[str, ...], max_chars: int | None, *, is_trigger: bool
) -> Regex:
    """Text without any of `excluded`, and then `ending`.

    The whole holds none of `rivals`; but if the ending `is_trigger`, one may end with its last character.
    """
    whole = ir.seq(_without([text for text in excluded if text not in rivals]), ending)
    if rivals:
        whole = ir.without(whole, ir.seq(ANY_TEXT, ir.alt(*rivals), ANY_CHAR if is_trigger else "", ANY_TEXT))
    return whole if max_chars is None else ir.length(whole, 0, max_chars + len(ending))


def _without(texts: list[str]) -> Regex:
    return ir.without(ANY_TEXT, ir.seq(ANY_TEXT, ir.alt(*texts), ANY_TEXT)) if texts else ANY_TEXT
