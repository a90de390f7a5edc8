"""Warnings about what a schema may have, but is likely not what its author meant."""

from collections.abc import Iterator
from functools import cache

from cfgdecode.frontends.json_schema.faults import Fault, shown
from cfgdecode.frontends.json_schema.read.keywords import KEYWORDS
from cfgdecode.frontends.json_schema.sets.shapes import ARRAY, NULL, OBJECT, Constants, Raw, Shape

_ANNOTATIONS = (
    "$schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $comment $defs definitions title description "
    "default examples example deprecated readOnly writeOnly contentEncoding contentMediaType contentSchema"
)
ANNOTATIONS = frozenset(_ANNOTATIONS.split())
UNREMARKABLE = (KEYWORDS | ANNOTATIONS) - {"nullable"}
_SHORTEST_WITH_TYPOS = 4  # Shorter keywords are one letter away from too many other words.
_LONGEST_WORD = 30
_MOST_VALUES = 5  # The most values that one warning lists.


def about_keys(raw: Raw, enforced: frozenset[str], ignored: frozenset[str]) -> Iterator[Fault]:
    for word, value in raw.items():
        if word == "nullable":
            if word in ignored or value is False or _allows_null(raw):
                continue
            if value is not True:
                yield Fault(raw, word, why=f"it has no effect unless it is true; got {shown(value)}")
            elif word not in enforced:
                yield Fault(raw, word, why='it has no effect under a $schema. Add "null" to the type')
        elif word not in UNREMARKABLE and (meant := near_miss(word)) and meant not in raw:
            yield Fault(raw, word, why=f"it is no keyword, and constrains nothing. Did you mean {meant!r}?")


def about_lost_values(raw: Raw, keyword: str, listed: list[Shape], kept: list[Shape], nullable: bool) -> Fault | None:
    """A warning for enum values that other keywords rule out, as `type: string` rules out YAML's unquoted 01."""
    if kept == listed:
        return None
    left = {shape.kind: shape.values if isinstance(shape, Constants) else {} for shape in kept}
    lost: list[str] = []
    for shape in listed:
        if isinstance(shape, Constants) and not (shape.kind == NULL and nullable):
            lost += [shown(written) for x, written in shape.values.items() if x not in left.get(shape.kind, ())]
        elif shape.kind in (OBJECT, ARRAY) and shape.kind not in left:
            lost.append("an object" if shape.kind == OBJECT else "an array")
    if not lost:
        return None
    some = ", ".join(lost[:_MOST_VALUES]) + " and more" * (len(lost) > _MOST_VALUES)
    return Fault(raw, keyword, why=f"{some} can never be written: the type or another keyword beside it rules that out")


def _allows_null(raw: Raw) -> bool:
    return isinstance(raw.get("type"), list | tuple) and "null" in raw["type"]


def near_miss(word: object) -> str | None:
    """The keyword that `word` may be a misspelling of: by case, punctuation, and one letter or one swap of two.

    difflib would take longer than all the rest of reading a usual schema.
    """
    # A leading underscore is how writers switch a keyword off.
    if not isinstance(word, str) or len(word) > _LONGEST_WORD or word.startswith(("x-", "_")):
        return None
    keywords = _keywords_by_form()
    return next((keywords[form] for form in _forms(word) if form in keywords), None)


def _forms(word: str) -> list[str]:
    plain = word.lower().replace("_", "").replace("-", "").strip("$ ")
    if len(plain) < _SHORTEST_WITH_TYPOS:
        return [plain]
    return [plain, *(f"~{plain[:index]}{plain[index + 1 :]}" for index in range(len(plain) + 1))]


@cache
def _keywords_by_form() -> dict[str, str]:
    singulars = {_forms(keyword.replace("ies", "y"))[0]: keyword for keyword in KEYWORDS}
    return singulars | {form: keyword for keyword in sorted(KEYWORDS) for form in _forms(keyword)}
