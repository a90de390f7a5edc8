# The records that a regular expression is made of.
#
# An expression is a tree of nodes, and equal expressions are one node. What is left of an expression after some text
# is an expression again: /ab*/ after "a" is /b*/. So the number of a node is also a *state* of an automaton.
#
# These words are used throughout this folder:
# - A *chain* is a concatenation, stored as a linked list of CAT nodes. Its *links* are the concatenated expressions.
# - A *condition* is an expression that the whole rest of the text must match. The lookahead (?=A) is the condition
#   "A, then anything". The condition ANY_TEXT always holds, and DEAD never does.
# - A *lookbehind state* is the state of "anything, then A" for the lookbehind (?<=A), after it has read all the text so
#   far. So it matches exactly where the text so far ends with A.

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
    MAX_NESTING = 1500  # the deepest that expressions may nest, so that recursion cannot overflow the C stack

cdef enum Kind:  # Each comment names the member of `Fields` that the kind uses, and then says what the node matches.
    NOTHING_KIND
    EMPTY_KIND
    CLASS  # members: one character of a class
    TEXT  # text: a literal text
    WORDS  # words: any text of a sorted list
    CAT  # cat: one expression and then another
    EITHER  # operands, sorted: what any operand matches
    CHOICE  # operands, in order of priority: what any operand matches
    BOTH  # operands, sorted: what every operand matches
    WITHOUT  # difference: what one expression matches and another does not
    REPEAT  # counted: the body, from `least` to `most` times
    LAZY_REPEAT  # counted: as REPEAT, but fewer iterations have priority
    LENGTH  # counted: the body's texts that have from `least` to `most` characters
    AHEAD  # body: a lookahead, whose body is a condition
    BEHIND  # behind: a lookbehind
    ITERATED  # body: the rest of a loop, which is skipped if the iteration before this node matched the empty text
    JSON_BODY  # body: the inside of a JSON string, which must match the body once its escapes are decoded
    JSON_ESCAPE  # escape: a JSON_BODY in the middle of an escape
    MULTIPLE  # multiple: a decimal number that is a multiple of a divisor
    COLUMN  # column: a text whose last line has a given indentation
    ORDERED  # ordered: a pattern that ends where `re.match` ends it, or at its longest match
    LEXEME  # lexeme: a terminal together with its context
    VARIANT  # variant: a terminal that must leave one of some given contexts
    MID_CHAR  # mid_char: a state that has read only the first bytes of a UTF-8 character


cdef struct Text:
    TextId codes
    int offset  # the index in `codes` of the next character
    StateId rest  # the state after the next character, or DEAD until it is needed; ignored when nodes are compared

cdef struct Words:  # see word_lists.pxi
    int start, stop  # a range of `Regexes.words`
    int offset  # the index of the next character, which is the same in every word of the range

cdef struct Ordered:  # see ordered.pxi
    AttemptListId attempts
    bint is_closing  # whether a completion writes on to a match that nothing can extend; see extensions.pxi
    bint is_longest  # whether it ends at its longest match instead of where `re.match` does; see `longest_state`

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
    int phase  # how many characters of the escape have been read after its first backslash
    int digits  # the value of the hex digits so far

cdef struct Multiple:  # see multiples.pxi
    DivisorId divisor
    int remainder
    int decimals  # how many digits have been read after the decimal point, or BEFORE_THE_POINT

cdef struct Column:  # see columns.pxi
    ColumnRangeId wanted
    int indentation  # the columns by which the current line is indented, or NO_LINE_BREAK before the first line break

cdef struct Lexeme:  # see contexts.pxi
    StateId state
    ContextId context
    StateId spelling  # a second expression that the terminal's text must match, or ANY_TEXT

cdef struct Variant:  # see contexts.pxi
    StateId state
    ContextId context
    WantedContextsId wanted

cdef struct MidChar:
    StateId state  # the state before the unfinished character
    PartialChar partial

cdef union Fields:
    int numbers[3]  # the raw contents of whichever member is in use, for hashing and comparing nodes
    StateId body  # For a record below whose first field is a state, `body` reads that field too.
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

cdef struct Attempt:  # one alternative that `re.match` would still try; see ordered.pxi
    StateId condition  # what the lookarounds that it has passed require of the rest of the text
    StateId rest  # what it still has to match; EMPTY once it has matched

cdef struct ListedWord:  # see word_lists.pxi
    Span[int] codes
    # The other fields serve a word that is a suffix of a text cut into chunks, and may end wherever a chunk does.
    const int* to_end  # for each offset, the characters up to the next end of a chunk; NULL for an ordinary word
    int distance_to_match  # the highest value of `to_end` in the whole text; ENDLESS for an ordinary word
    int whole_text  # the index in `Regexes.words` of the text that this is a suffix of; UNKNOWN for an ordinary word

cdef struct Divisor:  # the number modulus / 10**scale
    int modulus, scale

cdef struct Unlimited:  # see counters.pxi
    StateId state  # a state with some upper limits on counts removed
    int reach  # Texts of up to this many characters cannot tell `state` from the original state.

cdef struct ColumnRange:
    int tab_width
    int least, most

cdef struct Context:  # see contexts.pxi
    StateId condition
    StateListId looking_back  # each pattern that looks behind its terminal's start, advanced over the text so far

cdef struct WantedContexts:
    bint ends_as_re_does  # whether the terminal ends only where `re.match` does, and not wherever it matches
    ContextListId contexts  # the contexts that the terminal may leave, sorted

cdef enum:
    NO_CONTEXT = 0
    BEFORE_THE_POINT = -1
    NO_LINE_BREAK = -1


cdef enum:  # a node's flags
    NULLABLE = 1  # The node matches if the text ends here.
    PLAIN = 2  # The node has only classes, texts, choices and repeats. So it is live, and its length bounds are exact.
    ASSERTS = 4  # The node holds a lookaround, so what it matches depends on the text around it.
    LOOKS_BEHIND = 8  # The node holds a lookbehind state, which must be advanced over every character.
    FAR_LIMIT = 16  # The node holds an upper limit on a count that no single token can reach; see counters.pxi.
    HIGH_LIMIT = 32  # The node holds an upper limit on a count that only long tokens, or no tokens, can reach.
    LIMITS = FAR_LIMIT | HIGH_LIMIT
    BOUNDED = 64  # The node holds a repeat that must count its iterations, such as {2,5}; see overlaps.pxi.
    ENDS_IN_WORD = 128  # The node is a choice of literal texts, each empty or ending in an ASCII letter or digit.
    EXCLUDES_WORDS = 256  # The node holds "any text except these", for an ENDS_IN_WORD list; see `without_exclusions`.


cdef struct UniformChars:  # see uniform_chars.pxi
    AsciiSet ascii
    int non_ascii_kinds  # the NON_ASCII flag of each kind whose characters are all uniform
    StateId target  # the state after any uniform character, or DEAD if the state has none
    int reach  # This many uniform characters in a row keep the state live; ENDLESS if any number do.


cdef struct SafeChars:  # see safe_chars.pxi
    AsciiSet ascii
    int non_ascii_kinds  # the NON_ASCII flag of each kind whose characters are all safe


cdef struct Transitions:
    CharPartition* partition
    UniformChars* uniform  # NULL until asked for
    SafeChars* safe  # NULL until asked for
    # [blocks] The state after each block: UNKNOWN until it is derived, then encoded by `unsettled` until its liveness
    # is decided, and finally a live state or DEAD.
    StateId targets[1]


cdef inline StateId unsettled(StateId target) noexcept nogil:
    """Encodes a target whose liveness is undecided as a number below UNKNOWN. A second call decodes it."""
    return -2 - target


cdef struct Node:
    uint8_t kind
    signed char alive  # 1 if some further text makes the node match, 0 if none does, or UNKNOWN
    uint16_t flags
    uint16_t nesting
    uint8_t only_byte  # the first character, if the node begins with a literal ASCII character; otherwise 0
    Fields fields
    int shortest, longest  # bounds on the length of a match, in characters
    # The state after `only_byte`, or UNKNOWN until asked for. This saves making `moves` for literals, which are common.
    StateId after_only_byte
    Transitions* moves  # NULL until asked for


cdef inline bint is_repeat(const Node* node) noexcept nogil:
    return node.kind == REPEAT or node.kind == LAZY_REPEAT
