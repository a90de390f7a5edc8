"""Knowledge flows one way: imports and includes point down the layers of docs/architecture.md, never up."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import cfgdecode

PACKAGE = Path(cfgdecode.__file__).parent
CORE = Path(__file__).parent.parent / "cython_ext"

# From the bottom up. A module may import from its own layer and from those before it.
PACKAGE_LAYERS = ["errors", "extras", "arguments", "limits", "ir", "_core", "frontends", "captures", "vocabulary"]
PACKAGE_LAYERS += [
    "serialization",
    "grammar",
    "matcher",
    "formats",
    "decoding",
    "chat",
    "hosts",
    "runtimes",
    "generation",
    "integrations",
    "cli",
    "__main__",
]
SCHEMA_PARTS = {"sets": set(), "read": {"sets"}, "write": {"sets"}}  # What each may import.
CORE_LAYERS = ["base", "regex", "tokens", "grammar", "masks", "lalr", "earley", "api"]

# Private names of other libraries that happen to be some of ours too.
OTHER_LIBRARIES = {
    "runtimes.transformers.fingerprints": {"_version"},
    "runtimes.llama_cpp.runtime": {"_model"},
    "frontends.lark.options": {"_defaults"},
    "frontends.python_types.schemas": {"_config"},
}

TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
    if path.parent.name != "grammars" and path != PACKAGE / "__init__.py"
}


def imports_of(module):
    """Wherever they stand, as (module of the package, name or None)."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            assert not any(each.name.startswith("cfgdecode") for each in node.names), module
        elif isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("cfgdecode")):
            assert not node.level, module
            source = node.module.removeprefix("cfgdecode").removeprefix(".")
            for each in node.names:
                inner = f"{source}.{each.name}".removeprefix(".")
                yield (inner, None) if inner in TREES or inner == "_core" else (source, each.name)


def layer(module):
    return PACKAGE_LAYERS.index(module.split(".")[0])


def schema_part(module):
    return next((part for part in SCHEMA_PARTS if f"{module}.".startswith(f"frontends.json_schema.{part}.")), None)


def test_imports_point_down():
    for module in TREES:
        for source, _ in imports_of(module):
            assert layer(source) <= layer(module), f"{module} imports {source}"
            if (part := schema_part(module)) and schema_part(source):
                assert schema_part(source) in {part, *SCHEMA_PARTS[part]}, f"{module} imports {source}"


def test_no_imports_go_in_a_circle():
    graph = {module: {source for source, _ in imports_of(module)} - {module} for module in TREES}
    assert len(list(TopologicalSorter(graph).static_order())) >= len(TREES)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_names(tree):
    """Those that the module defines, as methods or as attributes of its own objects."""
    nodes = list(ast.walk(tree))
    stored = [each for each in nodes if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store)]
    names = {each.attr for each in stored if getattr(each.value, "id", None) == "self"}
    return set(filter(is_private, names | {each.name for each in nodes if isinstance(each, ast.FunctionDef)}))


def test_no_module_reaches_into_the_private_names_of_another():
    defined = {module: private_names(tree) for module, tree in TREES.items()}
    ours = set().union(*defined.values())
    for module, tree in TREES.items():
        used = {each.attr for each in ast.walk(tree) if isinstance(each, ast.Attribute)}
        assert used & ours - defined[module] == OTHER_LIBRARIES.get(module, set()), module
        assert not [name for _, name in imports_of(module) if name and is_private(name)], module


def included():
    return re.findall(r'(?m)^include "(.*)"', (CORE / "_core.pyx").read_text("utf-8"))


def test_every_file_of_the_core_is_included_once_in_the_order_of_the_layers():
    assert sorted(included()) == sorted(path.relative_to(CORE).as_posix() for path in CORE.rglob("*.pxi"))
    layers = [CORE_LAYERS.index(name.split("/")[0]) for name in included()]
    assert layers == sorted(layers)


def code_of(folder):
    text = "\n".join(path.read_text("utf-8") for path in (CORE / folder).glob("*.pxi"))
    return re.sub(r'(?s)""".*?"""|c\'"\'|"[^"\n]*"|#[^\n]*', "", text)


def top_level_names(code):
    types = re.findall(r"(?m)^cdef (?:class|struct|union) (\w+)", code) + re.findall(r"ctypedef \w+ (\w+)", code)
    constants = re.findall(r"\b[A-Z_]{3,}\b", "".join(re.findall(r"(?m)^cdef enum.*\n((?:    .*\n)+)", code)))
    functions = re.findall(r"(?m)^c?def (?!class)[^(\n=]*?(\w+)\(", code)
    return {*types, *constants, *(f"{name}(" for name in functions)}


@pytest.mark.parametrize("folder", CORE_LAYERS)
def test_a_layer_of_the_core_uses_no_name_of_a_higher_one(folder):
    """Cython would let it, since all files are one module."""
    index, code = CORE_LAYERS.index(folder), code_of(folder)
    lower = set().union(*(top_level_names(code_of(each)) for each in CORE_LAYERS[: index + 1]))
    higher = set().union(*(top_level_names(code_of(each)) for each in CORE_LAYERS[index + 1 :]))
    methods = re.sub(r"(?m)^    c?def [^(\n=]*\(", "", code)
    used = {each.rstrip("(") if each[0].isupper() else each for each in re.findall(r"(?<![\w.])\w+\(?", methods)}
    assert len(top_level_names(code)) > 5
    assert used & higher - lower == set()
