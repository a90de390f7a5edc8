"""Regular expressions, with the syntax and the meaning that Python's `re` gives them."""

from cfgdecode.frontends.regex.lowering import Lowered, lower_pattern

__all__ = ["Lowered", "lower_pattern"]
