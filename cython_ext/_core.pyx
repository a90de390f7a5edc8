# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: auto_pickle=False, binding=False, embedsignature=True, embedsignature.format=clinic
"""The compiled core. docs/architecture.md explains the layers; each file states its own invariants.

The files make one compilation unit so that calls between layers are inlined. Each uses only those above it.
A function that can fail is `except -1` (or NULL); the rest are `noexcept`.
"""

include "basics.pxi"
include "gate.pxi"
include "unicode.pxi"

# Layer 1: regex states
include "char_classes.pxi"
include "expressions.pxi"
include "derivatives.pxi"
include "json_values.pxi"
include "ordered_states.pxi"
include "context_states.pxi"
include "automata.pxi"
include "runs.pxi"
include "lowering.pxi"

# Layer 2: what a terminal does to the vocabulary
include "trie.pxi"
include "token_sets.pxi"
include "completions.pxi"
include "walks.pxi"
include "slices.pxi"
include "splits.pxi"

# Layer 3: the parser state
include "rules.pxi"
include "separation.pxi"
include "scanning.pxi"
include "contexts.pxi"
include "operators.pxi"
include "programs.pxi"
include "chart.pxi"

# Layer 4: masks, with and without a token budget
include "prices.pxi"
include "summaries.pxi"
include "masks.pxi"
include "binding.pxi"
include "earley.pxi"

# LALR mode, in place of layers 3 and 4
include "stacks.pxi"
include "lexers.pxi"
include "endings.pxi"
include "dead_ends.pxi"
include "lalr.pxi"

# Layer 5: lifetimes, and the border with Python
include "engine.pxi"
include "bitmasks.pxi"
include "matcher.pxi"
