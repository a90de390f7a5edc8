"""Grammars that are made from plain texts: a list of choices, or the quotes from a text."""
