"""Builds the compiled core and the compiled parts of the front ends, and ships grammars/ inside the package."""

import os
import shlex
import sys
from glob import glob

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# No -march: wide vector instructions are chosen at run time, in cython_ext/base/words.h.
QUIET = ["-Wno-invalid-offsetof", "-Wno-unused-function"]  # Both are about code that Cython writes.
# In so large a unit, GCC's default limits leave even the trie walk's smallest helpers as calls.
INLINING = ["--param=inline-unit-growth=300", "--param=max-inline-insns-single=300"]
# Without that, a mutex from Visual Studio 17.10 or later crashes under an older msvcp140.dll that is loaded already.
MSVC = ["/std:c++17", "/D_DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR"]
FLAGS = MSVC if sys.platform == "win32" else ["-std=c++17", "-O2", "-g0", *QUIET, *INLINING]
# setuptools puts the environment's flags first, where ours would override them.
FLAGS += shlex.split(os.environ.get("CXXFLAGS", ""))

core = Extension(
    "cfgdecode._core",
    ["cython_ext/_core.pyx"],
    language="c++",
    include_dirs=["cython_ext", numpy.get_include()],
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
    extra_compile_args=FLAGS,
    depends=sorted(glob("cython_ext/*/*.h")),
)

patterns = Extension(
    "cfgdecode.frontends.regex.syntax", ["cython_ext/pattern_syntax.pyx"], language="c++", extra_compile_args=FLAGS
)

# These are Python modules, each with its C types in a .pxd file beside it. Interpreted, they take about twice as long,
# and they run before a grammar's first mask. Their annotations are for mypy: to Cython, `str` would refuse a subclass.
READERS = ["gbnf.syntax", "lark.words", "lark.trees", "lark.syntax", "lark.terminals", "lark.lowering"]
readers = [
    Extension(
        f"cfgdecode.frontends.{name}",
        [f"cfgdecode/frontends/{name.replace('.', '/')}.py"],
        language="c++",
        extra_compile_args=FLAGS,
    )
    for name in READERS
]

setup(
    packages=[*find_packages(include=["cfgdecode", "cfgdecode.*"]), "cfgdecode.grammars"],
    package_dir={"cfgdecode.grammars": "grammars"},
    package_data={
        "cfgdecode": ["py.typed", "*.pyi"],
        "cfgdecode.frontends.regex": ["*.pyi"],
        "cfgdecode.grammars": ["*.lark"],
    },
    ext_modules=[
        *cythonize([core, patterns], build_dir="build", include_path=["cython_ext"]),
        *cythonize(readers, build_dir="build", compiler_directives={"annotation_typing": False}),
    ],
)
