"""How Pydantic finds a Grammar in `Annotated[str, grammar]`. Pydantic itself is imported only once it asks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.checks import Fault
from cfgdecode.frontends.composition.nodes import Node


class PydanticHook:
    """A descriptor for either method that Pydantic calls. Only instances have it, so Grammar can be a field's type.

    For a Grammar, `parts_of` gives its node, and a function that says why a text is not a sentence.
    """

    def __init__(self, parts_of: Callable[[Any], tuple[Node, Callable[[str], str | None]]]) -> None:
        self._parts_of = parts_of

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, grammar: object, owner: type) -> Callable[[Any, Any], Any]:
        if grammar is None:
            raise AttributeError(self._name)
        from cfgdecode.frontends.python_types.annotated import Annotation
        from cfgdecode.serialization.writing import to_data

        node, fault_in = self._parts_of(grammar)
        annotation = Annotation(node, fault_in, partial(_fault_of_checks, node), partial(to_data, node))

        def core_schema(source: Any, handler: Any) -> Any:
            if source is grammar:
                raise GrammarError("a Grammar is no type; for a string that follows it, write Annotated[str, grammar]")
            return annotation.core_schema(handler(source), handler.resolve_ref_schema)

        return core_schema if self._name == "__get_pydantic_core_schema__" else annotation


def _fault_of_checks(node: Node, text: str) -> Fault | None:
    from cfgdecode.captures.checks import first_failure

    failure = first_failure(node, text, only_mandatory=True)
    return failure[0] if failure else None
