"""A grammar as plain JSON data, and back. docs/grammar-data.md describes the format.

The data holds sources and options, never anything compiled, and reading it opens no file. For a `Grammar`, call
`grammar_to_data` and `grammar_from_data` of `cfgdecode.grammar`.
"""

from cfgdecode.serialization.compiling import Compilers
from cfgdecode.serialization.reading import from_data
from cfgdecode.serialization.writing import to_data

__all__ = ["Compilers", "from_data", "to_data"]
