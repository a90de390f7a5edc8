# What a regular expression is made of.
#
# An expression is a tree of nodes, and equal expressions are one node. What is left of an expression after some text
# is an expression again: /ab*/ after "a" is /b*/. So the number of a node is also a *state* of an automaton.
#
# A *condition* is an expression for the whole rest of the text: a lookahead for A is the condition "A, then anything".
# A *lookbehind state* is the state of a lookbehind's pattern, which has read all the text so far.

cdef extern from *:
    ctypedef int StateId "ID(State)"
    ctypedef int StateListId "ID(StateList)"
    ctypedef int TextId "ID(Text)"
    ctypedef int AttemptListId "ID(AttemptList)"
    ctypedef int DivisorId "ID(Divisor)"
    ctypedef int ColumnRangeId "ID(ColumnRange)"
    ctypedef int ContextId "ID(Context)"
    ctypedef int WantedContextsId "ID(WantedContexts)"
    ctypedef int ContextListId "ID(ContextList)"

cdef enum:  # states
    DEAD = 0  # matches nothing
    EMPTY = 1  # matches the empty text
    ANY_CHAR = 2
    ANY_TEXT = 3

cdef enum:
    MAX_NESTING = 1500  # of a node; it bounds the C stack

cdef enum Kind:  # and the member of `Fields` that a node of that kind uses
    NOTHING_KIND
    EMPTY_KIND
    CLASS  # members
    TEXT  # text
    WORDS  # words
    CAT  # cat
    EITHER  # operands, sorted
    CHOICE  # operands, in order of priority
    BOTH  # operands, sorted
    WITHOUT  # difference
    REPEAT  # counted: so many times the body
    LAZY_REPEAT  # counted
    LENGTH  # counted: the body's texts with so many characters
    AHEAD  # body, a condition
    BEHIND  # behind
    ITERATED  # body: the rest of a loop, which is skipped if the iteration before this node matched nothing
    JSON_BODY  # body: what the string must match once its escapes are decoded
    JSON_ESCAPE  # escape
    MULTIPLE  # multiple
    COLUMN  # column
    ORDERED  # ordered
    LEXEME  # lexeme
    VARIANT  # variant
    MID_CHAR  # mid_char


cdef struct Text:
    TextId codes
    int offset  # of the next character
    StateId rest  # after that character; DEAD until it is asked for, and no part of the node's identity

cdef struct Words:  # see word_lists.pxi
    int start, stop  # among `Regexes.words`
    int offset  # of the next character in each

cdef struct Ordered:  # see ordered.pxi
    AttemptListId attempts
    bint is_closing  # see extensions.pxi
    bint is_longest  # Its first attempt is an expression without priorities, and any second one says that it matches.

cdef struct Cat:
    StateId first  # never a CAT
    StateId rest

cdef struct Difference:
    StateId kept, removed

cdef struct Counted:
    StateId body
    int least, most

cdef struct Behind:
    StateId lookbehind_state
    bint positive

cdef struct JsonEscape:  # see json_strings.pxi
    StateId body
    int phase
    int digits

cdef struct Multiple:  # see multiples.pxi
    DivisorId divisor
    int remainder
    int decimals  # the digits after the point, or BEFORE_THE_POINT

cdef struct Column:  # see columns.pxi
    ColumnRangeId wanted
    int indentation  # of the current line, or NO_LINE_BREAK

cdef struct Lexeme:  # see contexts.pxi
    StateId state
    ContextId context
    StateId spelling  # what the terminal's text must match as well

cdef struct Variant:  # see contexts.pxi
    StateId state
    ContextId context
    WantedContextsId wanted

cdef struct MidChar:
    StateId state  # before the character
    PartialChar partial

cdef union Fields:
    int numbers[3]  # any of the others, to hash and compare it
    StateId body  # It is also the first field of each record below that begins with a state.
    ClassId members
    StateListId operands
    Ordered ordered
    Text text
    Words words
    Cat cat
    Difference difference
    Counted counted
    Behind behind
    JsonEscape escape
    Multiple multiple
    Column column
    Lexeme lexeme
    Variant variant
    MidChar mid_char


# Records that nodes refer to by number

cdef struct Attempt:  # see ordered.pxi
    StateId condition  # from the lookarounds that it has passed
    StateId rest  # EMPTY once it has matched

cdef struct ListedWord:  # see word_lists.pxi
    Span[int] codes
    const int* to_end  # by offset: the characters to the next place where it may end; NULL if that is only its last
    int distance_to_match  # the highest of those
    int whole_text  # For a suffix, the index of the word that is all of its text. Otherwise UNKNOWN.

cdef struct Divisor:  # the number modulus / 10**scale
    int modulus, scale

cdef struct Unlimited:  # see counters.pxi
    StateId state  # without some limits on counts
    int reach  # No text of so many characters can tell it from the state that has them.

cdef struct ColumnRange:
    int tab_width
    int least, most

cdef struct Context:  # see contexts.pxi
    StateId condition
    StateListId looking_back  # the patterns of the terminals that look back, with their lookbehind states up to date

cdef struct WantedContexts:
    bint ends_as_re_does  # or else wherever it matches
    ContextListId contexts  # sorted: those that the terminal may leave

cdef enum:
    NO_CONTEXT = 0
    BEFORE_THE_POINT = -1
    NO_LINE_BREAK = -1


cdef enum:  # a node's flags
    NULLABLE = 1  # It matches if the text ends here.
    PLAIN = 2  # It has only classes, texts, choices and repeats: it is alive, and `shortest` and `longest` are exact.
    ASSERTS = 4  # It holds a lookaround, so what it matches depends on the text around it.
    LOOKS_BEHIND = 8  # It holds a lookbehind state, which must read every character.
    FAR_LIMIT = 16  # It holds an upper limit on a count that no single token can reach; see counters.pxi.
    HIGH_LIMIT = 32  # It holds such a limit that only long tokens can reach, or none.
    LIMITS = FAR_LIMIT | HIGH_LIMIT
    BOUNDED = 64  # It holds a repeat that has a count to keep; see overlaps.pxi.
    ENDS_IN_WORD = 128  # It lists some texts, and each is empty or ends in a letter or a digit of ASCII.
    EXCLUDES_WORDS = 256  # It holds "any text but these", for such a list; see `without_exclusions`.


cdef struct UniformChars:  # see uniform_chars.pxi
    AsciiSet ascii
    int non_ascii_kinds  # the NON_ASCII flags, all of whose characters are among them
    StateId target  # the state after one of them, or DEAD if there are none
    int reach  # So many of them in a row keep the state alive; ENDLESS for any number.


cdef struct SafeChars:  # see safe_chars.pxi
    AsciiSet ascii
    int non_ascii_kinds  # the NON_ASCII flags, all of whose characters are among them


cdef struct Transitions:
    CharPartition* partition
    UniformChars* uniform  # NULL until asked for
    SafeChars* safe  # the same
    StateId targets[1]  # [blocks] a live state or DEAD; UNKNOWN; or a state in the form of `unsettled`


cdef inline StateId unsettled(StateId target) noexcept nogil:
    """Marks a target that may yet prove to be dead. The result is below UNKNOWN, and a second call undoes the first."""
    return -2 - target


cdef struct Node:
    uint8_t kind
    signed char alive  # 1 if some text leads it to a match, 0 if none does, or UNKNOWN
    uint16_t flags
    uint16_t nesting
    uint8_t only_byte  # If it begins with a fixed character of ASCII, that one. Otherwise 0.
    Fields fields
    int shortest, longest  # bounds on a match, in characters
    StateId after_only_byte  # UNKNOWN until asked for. Literals are so common that they do without `moves`.
    Transitions* moves  # NULL until asked for


cdef inline bint is_repeat(const Node* node) noexcept nogil:
    return node.kind == REPEAT or node.kind == LAZY_REPEAT
