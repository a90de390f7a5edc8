"""Reads regular expressions as Python's `re`, the `regex` package, Rust or ECMAScript does."""

from cfgdecode.frontends.regex.flavours import Flavour
from cfgdecode.frontends.regex.syntax import Lowered, lower_groups, lower_pattern

__all__ = ["Flavour", "Lowered", "lower_groups", "lower_pattern"]
