"""What the readers of several syntaxes share: places in a source, other notations, and lists of tokens."""
