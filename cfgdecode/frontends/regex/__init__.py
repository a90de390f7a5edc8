"""Regular expressions, with the syntax and the meaning that Python's `re` gives them."""

from cfgdecode.frontends.regex.lowering import lower_pattern

__all__ = ["lower_pattern"]
