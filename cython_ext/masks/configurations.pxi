# A *reading* is one way to read the text so far: inside some terminal, or between two. After "12" under
# `NUMBER "+" NUMBER` there are two. One is inside NUMBER, and the other has ended it and waits for "+".
#
# A *matcher state* is an interned, sorted list of configurations. It is all that a matcher needs to know of its text.

cdef extern from *:
    ctypedef int MatcherStateId "ID(Position)"
    ctypedef int EarleySetId "ID(EarleySet)"
    ctypedef int StackStateId "ID(Configuration)"

cdef enum:
    NOWHERE = 0  # the matcher state with no reading

cdef enum:  # in place of a reading's terminal
    BETWEEN = -1
    BEFORE_FIRST_SPACE = -2  # see first_space.pxi


cdef union LexerState:
    StateId state  # inside a terminal; for an LALR part, see earley/lalr_parts.pxi
    ContextId context  # BETWEEN
    TokenListId never_first  # BEFORE_FIRST_SPACE


cdef union ParserState:
    EarleySetId earley_set
    StackStateId stack_state


cdef struct Configuration:
    SymbolId terminal
    StateId guard  # The reading is dropped if this ever matches (see grammar/guards.pxi). DEAD for none.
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
