"""Regular expressions, with the syntax and the meaning that Python's `re` gives them."""

from cfgdecode.frontends.regex.lowering import Pattern, lower_pattern

__all__ = ["Pattern", "lower_pattern"]
