"""Grammars made of other grammars.

`nodes` records how a grammar was composed, and `lowering` makes a program of that. Lowering waits for a vocabulary,
because a marker such as "</think>" is a special token in one and text in another. `free_text` has the expressions for
the text before a marker, and `final_stops` deals with a marker that is a stop token.
"""
