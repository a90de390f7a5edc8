"""What a grammar was made from: its source and its options. `cfgdecode.serialization` writes that as JSON data.

Each grammar keeps a recipe, though few are ever written. So making one must cost next to nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from cfgdecode.errors import CfgdecodeError, GrammarError
from cfgdecode.frontends.composition.nodes import Node

if TYPE_CHECKING:
    from cfgdecode.frontends.json_schema.write.spelling import Options
    from cfgdecode.frontends.provenance.subjects import Subject

KEYWORD = "x-cfgdecode-grammar"  # The keyword under which a JSON Schema holds a grammar's data.


class Recipe(NamedTuple):
    """One kind of grammar, and its fields as docs/grammar-data.md lists them. A field may be left to its default.

    Where the data has the number of another part, a recipe has that part's Node.
    """

    kind: str
    fields: Mapping[str, Any]


MadeFrom = Recipe | Callable[[], Recipe]  # A function defers work that few grammars need. It must pickle.


class LaterRecipe:
    """Wraps a function that makes a recipe and does not pickle. The recipe is pickled in its place."""

    def __init__(self, make: Callable[[], Recipe]) -> None:
        self._make = make

    def __call__(self) -> Recipe:
        return self._make()

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, tuple(self._make())


def schema_recipe(subject: Subject, options: Options, ignore: Collection[str]) -> Recipe:
    schema, documents = subject.texts()
    return Recipe("json_schema", {"schema": schema, "documents": documents, **schema_options(options, ignore)})


def tag_recipe(subject: Subject, options: Options, ignore: Collection[str]) -> Recipe:
    return Recipe("structural_tag", {"tag": subject.texts()[0], **schema_options(options, ignore)})


def schema_options(options: Options, ignore: Collection[str]) -> dict[str, Any]:
    names = "extra_properties", "whitespace", "key_order"
    return {name: getattr(options, name) for name in names} | {"ignore": sorted(ignore)}


class BadData(Exception):
    """Something is wrong at `path` in a grammar's data. The code that knows where that data stands makes the error."""

    def __init__(self, *path: str | int, why: str, error: type[CfgdecodeError] = GrammarError) -> None:
        super().__init__(why)
        self.path, self.why, self.error = path, why, error


class DataReader:
    """Holds the function that reads a grammar's data, for a schema that embeds a grammar.

    That function needs every front end, including the one for schemas. To keep the imports from going in a circle,
    `cfgdecode.grammar` puts it here when it is imported.
    """

    read: Callable[[Any], Node]
