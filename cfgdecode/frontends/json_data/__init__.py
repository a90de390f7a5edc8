"""JSON as data: writing it with every digit, and finding its values in a text."""
