"""Reads a schema's keywords, references and patterns into the sets of values that the package `sets` defines."""
