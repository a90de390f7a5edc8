"""Schemas in YAML. Unless a file names another version, it is YAML 1.2, in which `no` and `on` are strings."""

from collections.abc import Iterable
from decimal import InvalidOperation
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.json_data.text import expanded_size
from cfgdecode.frontends.source_text.sources import Source, exact_float, visible
from cfgdecode.limits import call_limits, past_limit

_TAG = "tag:yaml.org,2002:"
_JSON_TAGS = frozenset(_TAG + name for name in ("null", "bool", "int", "float", "str", "seq", "map"))
_TEXT_TAGS = frozenset(_TAG + name for name in ("timestamp", "value", "merge"))  # For 2024-03-14, = and <<.


def load_yaml(text: str) -> Any:
    """The JSON value of a document. Errors do not name the file."""
    loader = YAML(typ="safe", pure=True)  # Its compiled parser knows only YAML 1.1.
    loader.Constructor = _JsonConstructor
    try:
        return loader.load(text)
    except MarkedYAMLError as error:
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise Source(text).error(f"bad YAML: {problem:.200}", error.problem_mark.index) from None
    except RecursionError:
        raise LimitExceeded("the YAML is nested past Python's recursion limit") from None
    except LimitExceeded:
        raise
    # The last three come from `!!int x` and the like.
    except (YAMLError, ValueError, LookupError, AssertionError) as error:
        raise GrammarError(f"bad YAML: {visible(' '.join(str(error).split())):.200}") from None


class _JsonConstructor(SafeConstructor):
    """Keeps to what JSON has, as OpenAPI asks of YAML: each key is a string, and so is a date."""

    def construct_document(self, node: Any) -> Any:
        size = expanded_size(node, _size_and_parts)
        if size is None:
            raise _error("an alias stands inside its own anchor; write $ref for a recursive schema", node)
        if size > call_limits().source_size:
            raise past_limit("source_size", "the YAML, with its aliases written out,")
        return super().construct_document(node)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if isinstance(node, ScalarNode) and node.tag in _TEXT_TAGS:
            return node.value
        if node.tag not in _JSON_TAGS:
            raise _error(f"JSON has no value with the tag {node.tag}", node)
        if node.tag == _TAG + "float" and isinstance(node, ScalarNode):
            try:
                return exact_float(node.value)
            except (ValueError, InvalidOperation):  # Such as .inf, which only an annotation may hold.
                pass
        return super().construct_object(node, deep)

    def flatten_mapping(self, node: Any) -> None:
        """Makes each key a string.

        The loader calls this before it reads a mapping, and again wherever `<<` merges it.
        """
        if node.merge is not None:
            return
        seen = set()
        for index, (key, value) in enumerate(node.value):
            if not isinstance(key, ScalarNode):
                raise _error("a key must be a string", key)
            if key.value in seen:
                raise _error(f"the key {key.value!r:.80} comes twice", key)
            seen.add(key.value)
            if key.tag != _TAG + "merge":
                node.value[index] = ScalarNode(_TAG + "str", key.value, key.start_mark, key.end_mark), value
        super().flatten_mapping(node)


def _size_and_parts(node: Node) -> tuple[int, Iterable[Node]]:
    if isinstance(node, ScalarNode):
        return 1 + len(node.value), ()
    return 1, [each for pair in node.value for each in pair] if isinstance(node, MappingNode) else node.value


def _error(problem: str, node: Node) -> ConstructorError:
    return ConstructorError(problem=problem, problem_mark=node.start_mark)
