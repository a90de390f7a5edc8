# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: auto_pickle=False, binding=False, embedsignature=True, embedsignature.format=clinic
"""The compiled core. docs/architecture.md has the layers and a glossary, and each file begins with its invariants.

The files make one compilation unit, so that calls between layers are inlined. A folder uses only those above it here.

A function that can fail is `except -1` (or NULL), and the rest are `noexcept`. A record cannot signal failure, so a
function that finds one writes it through its last argument.
"""

include "base/containers.pxi"
include "base/counts.pxi"
include "base/bit_sets.pxi"
include "base/unicode.pxi"
include "base/workspace.pxi"
include "base/gate.pxi"

# What a terminal can still match
include "regex/char_classes.pxi"
include "regex/nodes.pxi"
include "regex/expressions.pxi"
include "regex/facts.pxi"
include "regex/derivatives.pxi"
include "regex/overlaps.pxi"
include "regex/word_lists.pxi"
include "regex/json_strings.pxi"
include "regex/multiples.pxi"
include "regex/columns.pxi"
include "regex/ordered.pxi"
include "regex/contexts.pxi"
include "regex/liveness.pxi"
include "regex/automata.pxi"
include "regex/counters.pxi"
include "regex/uniform_chars.pxi"
include "regex/extensions.pxi"
include "regex/ways_out.pxi"
include "regex/lowering.pxi"

# What a terminal does to the vocabulary
include "tokens/trie.pxi"
include "tokens/commas.pxi"
include "tokens/name_starts.pxi"
include "tokens/landmarks.pxi"
include "tokens/tokenizing.pxi"
include "tokens/shortest_texts.pxi"
include "tokens/completions.pxi"
include "tokens/token_sets.pxi"
include "tokens/cohorts.pxi"
include "tokens/walks.pxi"
include "tokens/slices.pxi"
include "tokens/stand_ins.pxi"
include "tokens/splits.pxi"

# Rules, and where their terminals end
include "grammar/member_sets.pxi"
include "grammar/partings.pxi"
include "grammar/rules.pxi"
include "grammar/set_rules.pxi"
include "grammar/counted_rules.pxi"
include "grammar/lexing.pxi"
include "grammar/guards.pxi"
include "grammar/carried_contexts.pxi"
include "grammar/rewriting.pxi"
include "grammar/operators.pxi"
include "grammar/programs.pxi"

# Positions and their masks, for any parser
include "masks/digests.pxi"
include "masks/ledger.pxi"
include "masks/parameter_names.pxi"
include "masks/scanning.pxi"
include "masks/readings.pxi"
include "masks/parser.pxi"
include "masks/positions.pxi"
include "masks/escapes.pxi"
include "masks/plans.pxi"
include "masks/first_space.pxi"
include "masks/witnesses.pxi"
include "masks/forcing.pxi"
include "masks/skipping.pxi"
include "masks/binding.pxi"
include "masks/budget.pxi"
include "masks/repeats.pxi"
include "masks/sequences.pxi"
include "masks/replays.pxi"

# The parser for parser="lalr"
include "lalr/stacks.pxi"
include "lalr/estimates.pxi"
include "lalr/lexers.pxi"
include "lalr/routes.pxi"
include "lalr/dead_ends.pxi"
include "lalr/stack_tops.pxi"
include "lalr/parser.pxi"

# The usual parser
include "earley/chart.pxi"
include "earley/member_prices.pxi"
include "earley/symbol_prices.pxi"
include "earley/rest_prices.pxi"
include "earley/set_prices.pxi"
include "earley/ceilings.pxi"
include "earley/summaries.pxi"
include "earley/lalr_parts.pxi"
include "earley/parser.pxi"

# The border with Python
include "api/questions.pxi"
include "api/rooms.pxi"
include "api/engine.pxi"
include "api/lodgers.pxi"
include "api/bitmasks.pxi"
include "api/matcher.pxi"
include "api/lookahead.pxi"
