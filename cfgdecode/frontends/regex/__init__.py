"""Regular expressions, with the syntax and the meaning that Python's `re`, the `regex` package or Rust gives them."""

from cfgdecode.frontends.regex.flavours import Flavour
from cfgdecode.frontends.regex.syntax import Lowered, lower_groups, lower_pattern

__all__ = ["Flavour", "Lowered", "lower_groups", "lower_pattern"]
