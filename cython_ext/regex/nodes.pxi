# The records that a regular expression is made of.
#
# An expression is a tree of nodes, and equal expressions nearly always share one node. What is left of an expression
# after some text is an expression again: /ab*/ after "a" is /b*/. So the number of a node is also a *state* of an
# automaton. The comment beside a `Kind` names the member of `Fields` that it uses, and then what such a node matches.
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

cdef enum:  # the numbers of four states that every table begins with
    DEAD = 0  # matches nothing
    EMPTY = 1  # matches the empty text
    ANY_CHAR = 2
    ANY_TEXT = 3

cdef enum:
    MAX_NESTING = 1500  # the deepest that expressions may nest, so that recursion cannot overflow the C stack

cdef enum Kind:
    NOTHING_KIND
    EMPTY_KIND
    CLASS  # members: one character out of a set, such as [a-z]
    TEXT  # text: a literal text
    WORDS  # words: any text of a sorted list, or any run of the pieces of one text; see word_lists.pxi
    CAT  # cat: one expression and then another
    EITHER  # operands, sorted: what any operand matches
    CHOICE  # operands: what any operand matches; inside an ORDERED node, earlier operands have priority
    BOTH  # operands, sorted: what every operand matches
    WITHOUT  # difference: what one expression matches and another does not
    REPEAT  # counted: the body, from `least` to `most` times
    LAZY_REPEAT  # counted: as REPEAT, but inside an ORDERED node, fewer iterations have priority
    LENGTH  # counted: the body's texts that have from `least` to `most` characters
    AHEAD  # body: a lookahead, which matches the empty text if the condition `body` holds there
    BEHIND  # behind: a lookbehind
    ITERATED  # body: the further iterations of a loop, which are skipped if the one just before matched no text
    JSON_BODY  # body: the inside of a JSON string, which must match the body once its escapes are decoded
    JSON_ESCAPE  # escape: a JSON_BODY in the middle of an escape
    MULTIPLE  # multiple: a decimal number that is a multiple of a divisor
    COLUMN  # column: a text with a line break, whose last line is indented by a number of columns in a given range
    ORDERED  # ordered: a pattern that ends where `re.match` ends it, or at its longest match
    LEXEME  # lexeme: a terminal, whose text must also suit the terminals before it; see contexts.pxi
    VARIANT  # variant: as LEXEME, but it matches only if it hands on one of some given contexts; see contexts.pxi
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
    # Whether a completion (the text that a token budget would write to finish the state) goes on past a match, if a
    # longer match that nothing can extend is near. If False, it stops at the first match. See extensions.pxi.
    bint is_closing
    bint is_longest  # whether it ends at its longest match instead of where `re.match` does; see `longest_state`

cdef struct Cat:
    # The first of the concatenated expressions. It is never a CAT itself, so concatenations nest only in `rest`.
    StateId first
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
    int digits  # the hex digits so far, packed into one number as the top of json_strings.pxi describes

cdef struct Multiple:  # see multiples.pxi
    DivisorId divisor
    int remainder
    # How many digits have followed the decimal point, up to the divisor's `scale`; BEFORE_THE_POINT if there is no
    # point yet.
    int decimals

cdef struct Column:  # see columns.pxi
    ColumnRangeId wanted
    # The columns by which the current line is indented, up to one more than the wanted maximum; NO_LINE_BREAK before
    # the first line break.
    int indentation

cdef struct Lexeme:  # see contexts.pxi
    StateId state
    ContextId context
    StateId spelling  # a second expression that the terminal's text must match, such as a keyword; or ANY_TEXT

cdef struct Variant:  # see contexts.pxi
    StateId state
    ContextId context
    WantedContextsId wanted

cdef struct MidChar:
    StateId state  # the state before the unfinished character
    PartialChar partial

cdef union Fields:
    int numbers[3]  # the raw contents of whichever member is in use, for hashing and comparing nodes
    StateId body  # Where a record below has a state as its first field, `body` is another name for that field.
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
    # What the rest of the text must match for this alternative to count. The lookarounds that it has passed must hold,
    # and those of an earlier alternative that has matched must fail.
    StateId condition
    StateId rest  # what it still has to match; EMPTY once it has matched

cdef struct ListedWord:  # see word_lists.pxi
    Span[int] codes
    # The three fields below are used only in a list made by `run_list`. That list matches any run of consecutive
    # *chunks*, the pieces into which one text was cut. Its words are suffixes of that text, and may end early, at the
    # end of any chunk. In a list made by `word_list`, the fields are NULL, ENDLESS and UNKNOWN.
    const int* to_end  # for each offset in a suffix, the characters left in its chunk; 0 between two chunks
    int distance_to_match  # for a suffix, the most characters that can be needed to finish a chunk of its text
    int whole_text  # for a suffix, the index in `Regexes.words` of the whole text

cdef struct Divisor:  # the number modulus / 10**scale
    int modulus, scale

cdef struct Unlimited:  # see counters.pxi
    StateId state  # the original state without some upper limits on counts, or unchanged if none could be removed
    int reach  # Both states treat a text of up to this many characters alike. It is ENDLESS if they are equal.

cdef struct ColumnRange:
    int tab_width
    int least, most

cdef struct Context:  # see contexts.pxi
    StateId condition
    # The patterns of the terminals whose lookbehinds can see text before the terminal, with their lookbehind states
    # advanced over the text so far.
    StateListId looking_back

cdef struct WantedContexts:
    bint ends_as_re_does  # whether the terminal ends only where `re.match` does, and not wherever it matches
    ContextListId contexts  # sorted; the terminal matches only if it hands one of these to the next terminal

cdef enum:
    NO_CONTEXT = 0
    BEFORE_THE_POINT = -1
    NO_LINE_BREAK = -1


cdef enum:  # a node's flags
    NULLABLE = 1  # The node matches if the text ends here.
    # The node is built only from classes, literal texts, word lists, chains, choices and repeats. So it is live, and
    # `shortest` and `longest` are exact.
    PLAIN = 2
    # The node is a lookaround or an ITERATED node, or a chain, choice or repeat with such an operand. So what it
    # matches depends on the text around it.
    ASSERTS = 4
    LOOKS_BEHIND = 8  # If set, the node holds lookbehind states, which `advance_lookbehinds` must update.
    # If set, the node holds an upper limit on a count, as in {0,500}, that no token is long enough to reach. See
    # counters.pxi.
    FAR_LIMIT = 16
    # If set, the node holds an upper limit on a count, as in {0,30}, that only long tokens can reach, or none. See
    # counters.pxi.
    HIGH_LIMIT = 32
    LIMITS = FAR_LIMIT | HIGH_LIMIT
    BOUNDED = 64  # If set, the node holds a repeat that counts its iterations, such as {2,5}; see overlaps.pxi.
    # If set, the node is one literal text or a choice of them, and each is empty or ends in an ASCII letter or digit.
    ENDS_IN_WORD = 128
    # If set, the node holds "any text except these", where "these" is a node with the flag ENDS_IN_WORD. See
    # `without_exclusions` in json_strings.pxi.
    EXCLUDES_WORDS = 256


cdef struct UniformChars:  # see uniform_chars.pxi
    AsciiSet ascii
    int non_ascii_kinds  # has NON_ASCII_WORD or NON_ASCII_OTHER if all characters of that kind are uniform
    StateId target  # the state after any uniform character, or DEAD if the state has none
    int reach  # At least this many uniform characters in a row keep the state live. ENDLESS means any number.


cdef struct SafeChars:  # see safe_chars.pxi
    AsciiSet ascii
    int non_ascii_kinds  # has NON_ASCII_WORD or NON_ASCII_OTHER if all characters of that kind are safe


cdef struct Transitions:
    CharPartition* partition
    UniformChars* uniform  # NULL until asked for
    SafeChars* safe  # NULL until asked for
    # The state after a character of each block of `partition`; the array is allocated with that many entries. An entry
    # is UNKNOWN until it is derived, then encoded by `unsettled` until its liveness is decided, and finally a live
    # state or DEAD.
    StateId targets[1]


cdef inline StateId unsettled(StateId target) noexcept nogil:
    """Encodes a target whose liveness is undecided as a number below UNKNOWN. A second call decodes it."""
    return -2 - target


cdef struct Node:
    uint8_t kind
    signed char alive  # 1 if the node is live (see liveness.pxi), 0 if it is not, or UNKNOWN until that is decided
    uint16_t flags
    uint16_t nesting
    uint8_t only_byte  # if not 0, the only character that the node can read next, which is ASCII
    Fields fields
    int shortest, longest  # a lower and an upper bound on the length of a match, in characters
    # The state after `only_byte`, or UNKNOWN until asked for. This saves making `moves` for literals, which are common.
    StateId after_only_byte
    Transitions* moves  # NULL until asked for


cdef inline bint is_repeat(const Node* node) noexcept nogil:
    return node.kind == REPEAT or node.kind == LAZY_REPEAT
