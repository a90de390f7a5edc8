"""The parser and compiler inside `re`, which moved in Python 3.11. They are the exact readers of its syntax."""

import sys
from importlib import import_module
from typing import Any

_MOVED = sys.version_info >= (3, 11)

codes: Any = import_module("re._constants" if _MOVED else "sre_constants")
parser: Any = import_module("re._parser" if _MOVED else "sre_parse")
compiler: Any = import_module("re._compiler" if _MOVED else "sre_compile")
