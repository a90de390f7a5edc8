"""A grammar as plain JSON data, and back. docs/grammar-data.md describes the format.

The data holds sources and options, never anything compiled, and reading it opens no file.
"""
