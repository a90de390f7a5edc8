"""How a set of values is written, as rules and terminals."""
