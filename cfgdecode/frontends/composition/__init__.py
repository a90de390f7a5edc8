"""Grammars made of other grammars.

`nodes` is what was asked for, and `lowering` makes a program of it. That waits for a vocabulary, because a marker
such as "</think>" is a special token in one and text in another. `free_text` has the expressions for text before one,
and `final_stops` deals with a marker that is a stop token.
"""
