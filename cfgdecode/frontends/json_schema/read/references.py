"""Where a reference leads. Nothing is fetched, and nothing is indexed until a reference needs it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from cfgdecode.errors import advice
from cfgdecode.frontends.json_schema.faults import Fault, shown
from cfgdecode.frontends.json_schema.read.keywords import LATEST, draft_of, is_empty_object, keywords_of
from cfgdecode.frontends.provenance.recipes import KEYWORD

_DATA = frozenset(["enum", "const", "default", "examples", KEYWORD])
_SCHEMA_MAPS = frozenset(
    ["properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas"]
)
_RECURSIVE = "#"  # The name under which $recursiveAnchor is kept. No anchor can be called this.


class Resource:
    """A document, or a subschema with an identifier of its own. It is what `#` refers to inside it."""

    def __init__(self, root: Any, base: Resource | str, draft: int) -> None:
        self.root, self._base = root, base
        # OpenAPI's schemas name no draft, and only they have `nullable`.
        self.names_draft: bool = isinstance(root, dict) and "$schema" in root
        self.names_draft |= isinstance(base, Resource) and base.names_draft
        self.draft = draft_of(root, draft)
        self.id_keyword = "id" if self.draft == 4 else "$id"
        self._inner: dict[int, Resource] = {}

    def around(self, schema: dict[str, Any]) -> Resource:
        """The resource that a direct subschema belongs to: this one, or its own if it has an identifier."""
        if schema is self.root or not self._identifier(schema).partition("#")[0]:
            return self
        if id(schema) not in self._inner:
            self._inner[id(schema)] = Resource(schema, self, self.draft)
        return self._inner[id(schema)]

    @cached_property
    def uri(self) -> str:
        base = self._base if isinstance(self._base, str) else self._base.uri
        return _join(base, self._identifier(self.root).partition("#")[0])

    @cached_property
    def contents(self) -> tuple[dict[str, Any], dict[str, Any], list[Resource]]:
        """Its anchors, its dynamic anchors, and the resources directly inside it."""
        anchors: dict[str, Any] = {}
        dynamic: dict[str, Any] = {}
        inner, seen, queue = [], set(), [self.root]
        for schema in queue:
            if id(schema) in seen:
                continue
            seen.add(id(schema))
            if isinstance(schema, list | tuple):
                queue += schema
            elif isinstance(schema, dict):
                if (resource := self.around(schema)) is not self:
                    inner.append(resource)
                    continue
                for name in _anchor_names(schema):
                    anchors.setdefault(name, schema)
                if isinstance(schema.get("$dynamicAnchor"), str):
                    dynamic.setdefault(schema["$dynamicAnchor"], schema)
                if schema is self.root and schema.get("$recursiveAnchor") is True:
                    dynamic[_RECURSIVE] = schema
                queue += _subschemas(schema)
        return anchors, dynamic, inner

    def _identifier(self, schema: object) -> str:
        if not isinstance(schema, dict) or (self.draft <= 7 and "$ref" in schema and schema is not self.root):
            return ""
        identifier = schema.get(self.id_keyword)
        return identifier if isinstance(identifier, str) else ""


class Scope:
    """A resource, and the resources entered on the way to it, to which a dynamic reference may lead back."""

    __slots__ = ("draft", "entered", "id_keyword", "keywords", "nodes", "resource")

    def __init__(self, resource: Resource, entered: tuple[Resource, ...], ignored: frozenset[str]) -> None:
        self.resource, self.entered = resource, entered
        self.draft, self.id_keyword = resource.draft, resource.id_keyword
        self.keywords = keywords_of(resource.draft, ignored | {"nullable"} if resource.names_draft else ignored)
        self.nodes: dict[int, Any] = {}  # What the reader made of each subschema, by its `id`.


class Resolver:
    def __init__(self, schema: Any, documents: Mapping[str, Any], ignored: frozenset[str]) -> None:
        self.ignored = ignored
        resource = Resource(schema, "", LATEST)
        self.root = Scope(resource, (resource,), ignored)
        self._scopes = {(resource, self.root.entered): self.root}
        self._by_uri: dict[str, Resource] = {}
        self._unread = dict(documents)

    def enter(self, scope: Scope, resource: Resource) -> Scope:
        if resource is scope.resource:
            return scope
        entered = scope.entered
        if resource.draft > 7 and resource not in entered and resource.contents[1]:
            entered += (resource,)
        if (resource, entered) not in self._scopes:
            self._scopes[resource, entered] = Scope(resource, entered, self.ignored)
        return self._scopes[resource, entered]

    def follow(self, schema: dict[str, Any], keyword: str, scope: Scope) -> tuple[Any, Scope]:
        reference = schema[keyword]
        address, _, fragment = reference.partition("#")
        fragment = unquote(fragment)
        resource = scope.resource
        if address:
            uri = _join(resource.uri, address)
            if (found := self._find(uri)) is None:
                way = advice(f"Pass it in documents={{{uri!r}: ...}}", "Nothing is fetched, so copy it into $defs")
                why = f"{shown(reference)} is in another document. {way}"
                raise Fault(schema, keyword, why=why)
            resource = found
        try:
            if fragment[:1] in ("", "/"):
                target, resource = _walk(resource, fragment)
            else:
                target = resource.contents[0][fragment]
        except (LookupError, TypeError, ValueError):
            raise Fault(schema, keyword, why=f"{shown(reference)} leads nowhere") from None
        if is_empty_object(target):
            target = True
        if not isinstance(target, dict | bool):
            raise Fault(schema, keyword, why=f"{shown(reference)} leads to {shown(target)}, which is not a schema")
        name = _RECURSIVE if keyword == "$recursiveRef" else fragment
        if keyword != "$ref" and resource.contents[1].get(name) is target:
            resource = next((outer for outer in scope.entered if name in outer.contents[1]), resource)
            target = resource.contents[1][name]
        return target, self.enter(scope, resource)

    def _find(self, uri: str) -> Resource | None:
        if not self._by_uri:
            self._register("", self.root.resource)
        # The document with that name is read first. Any other may hold a subschema with that identifier.
        for name in sorted(self._unread, key=lambda name: name.rstrip("#") != uri):
            if uri in self._by_uri:
                break
            address = name.rstrip("#")
            self._register(address, Resource(self._unread.pop(name), address, self.root.draft))
        return self._by_uri.get(uri)

    def _register(self, address: str, document: Resource) -> None:
        self._by_uri.setdefault(address, document)
        queue, seen = [document], set()
        for resource in queue:
            if id(resource.root) not in seen:
                seen.add(id(resource.root))
                self._by_uri.setdefault(resource.uri, resource)
                queue += resource.contents[2]
        if isinstance(document.root, dict) and isinstance(older := document.root.get("id"), str):
            self._by_uri.setdefault(older.partition("#")[0], document)


def _walk(resource: Resource, pointer: str) -> tuple[Any, Resource]:
    target = resource.root
    for step in pointer.split("/")[1:]:
        if isinstance(target, dict):
            target = target[step.replace("~1", "/").replace("~0", "~")]
        elif isinstance(target, list | tuple) and step.isdigit():
            target = target[int(step)]
        else:
            raise LookupError(step)
        if isinstance(target, dict) and resource.id_keyword in target:
            resource = resource.around(target)
    return target, resource


def _join(base: str, address: str) -> str:
    try:
        if not address or urlsplit(address).scheme:
            return address or base
        # urljoin only knows some schemes, so lend it one.
        scheme = urlsplit(base).scheme
        return scheme + urljoin("http" + base[len(scheme) :], address)[4:] if scheme else urljoin(base, address)
    except ValueError:
        return address


def _anchor_names(schema: dict[str, Any]) -> Iterator[str]:
    for keyword in "$anchor", "$dynamicAnchor", "$id", "id":
        if isinstance(name := schema.get(keyword), str):
            yield name.partition("#")[2] if keyword.endswith("id") else name


def _subschemas(schema: dict[str, Any]) -> Iterator[Any]:
    for keyword, value in schema.items():
        if keyword in _SCHEMA_MAPS and isinstance(value, dict):
            yield from value.values()
        elif keyword not in _DATA and isinstance(value, dict | list | tuple):
            yield value
