# The types that say where a matcher is in its grammar.
#
# A *configuration* is one way to read the text so far: either inside some terminal, or between two terminals. After
# "12" under `NUMBER "+" NUMBER` there are two configurations. One is inside NUMBER, and the other has ended NUMBER and
# waits for "+".
#
# A *matcher state* is the sorted list of all the configurations of a text, interned as one number. It is all that the
# parser needs to know of that text.

cdef extern from *:
    ctypedef int MatcherStateId "ID(MatcherState)"
    ctypedef int EarleySetId "ID(EarleySet)"
    ctypedef int StackStateId "ID(StackState)"

cdef enum:
    # The matcher state that has no configuration. It means that the grammar has rejected the text.
    NOWHERE = 0

cdef enum:  # special values of `Configuration.terminal`
    BETWEEN = -1  # The configuration is inside no terminal: one has just ended, or none has begun yet.
    # No token has come yet, and the tokenizer's decoder will drop a leading space of the text (see first_space.pxi).
    BEFORE_FIRST_SPACE = -2


cdef union LexerState:
    # The part of a `Configuration` that is about the current terminal. `Configuration.terminal` says which field is in
    # use.

    # Inside a terminal, this is the terminal's regex state, or its lexeme where terminals carry contexts. If the
    # terminal is an embedded LALR grammar, it is the number of a configuration of that grammar's parser instead (see
    # earley/lalr_parts.pxi).
    StateId state
    # If `Configuration.terminal` is BETWEEN, this is the context in which the next terminal begins.
    ContextId context
    # If `Configuration.terminal` is BEFORE_FIRST_SPACE, this is the id of the list of tokens that may not begin the
    # text (see first_space.pxi).
    TokenListId never_first


cdef union ParserState:
    EarleySetId earley_set
    StackStateId stack_state


cdef struct Configuration:
    SymbolId terminal
    # The regex state of an earlier terminal that has ended, or DEAD for none. It goes on reading the text. If it
    # matches again, that terminal should have been longer, and the configuration is dropped (see grammar/guards.pxi).
    StateId guard
    LexerState lexer
    ParserState parser


cdef inline Configuration config_inside(
    SymbolId terminal, StateId guard, StateId state, ParserState parser
) noexcept nogil:
    cdef LexerState lexer
    lexer.state = state
    return Configuration(terminal, guard, lexer, parser)


cdef inline Configuration config_between(Boundary boundary, ParserState parser) noexcept nogil:
    cdef LexerState lexer
    lexer.context = boundary.context
    return Configuration(BETWEEN, boundary.guard, lexer, parser)
