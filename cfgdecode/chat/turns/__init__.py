"""Learns from a chat template how its model writes a turn: its thinking, its text and its tool calls.

No model is known by name. The template renders messages whose texts are marked, and the format is read from what stands
around the marks, and from the differences between two renderings. The result is described in `formats/turns.py`.
"""
