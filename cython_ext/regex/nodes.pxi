# The records that a regular expression is made of.
#
# An expression is a tree of nodes, and equal expressions nearly always share one node. What is left of an expression
# after some text is an expression again: /ab*/ after "a" is /b*/. So the number of a node is also a *state* of an
# automaton. A node's `Kind` says which member of the union `Fields` it uses.
#
# These words are used throughout this folder:
# - A *chain* is a concatenation, stored as a linked list of CAT nodes. Its *links* are the concatenated expressions.
# - A *condition* is an expression that the whole rest of the text must match. The lookahead (?=A) is the condition
#   "A, then anything". The condition ANY_TEXT always holds, and DEAD never does.
# - A *lookbehind state* is the state of "anything, then A" for the lookbehind (?<=A), after it has read the text so far
#   that the lookbehind may see. So it matches exactly where that text ends with A.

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

cdef enum:  # the fixed StateIds of four common expressions, which `Regexes` makes before any other
    DEAD = 0  # matches nothing
    EMPTY = 1  # matches the empty text
    ANY_CHAR = 2
    ANY_TEXT = 3

cdef enum:
    # An expression that nests more deeply than this raises LimitExceeded, so that recursion over expressions cannot
    # overflow the C stack.
    MAX_NESTING = 1500

cdef enum Kind:
    NOTHING_KIND
    EMPTY_KIND
    CLASS  # Matches one character of the set `Fields.members`, such as [a-z].
    TEXT  # Matches the literal text in `Fields.text`.
    # Matches the rest of any word in `Fields.words`, a range of a sorted list of literal texts. In a list made by
    # `run_list`, a word may also end early (see `ListedWord.to_end`). See word_lists.pxi.
    WORDS
    CAT  # Matches `Fields.cat.first` followed by `Fields.cat.rest`.
    EITHER  # Matches what any of `Fields.operands` matches. The operands are sorted by number.
    # Matches what any of `Fields.operands` matches. Unlike EITHER, it keeps the operands in the pattern's order, in
    # which an enclosing ORDERED node tries them, as `re` does.
    CHOICE
    BOTH  # Matches what all of `Fields.operands` match. The operands are sorted by number.
    WITHOUT  # Matches what `Fields.difference.kept` matches and `Fields.difference.removed` does not.
    REPEAT  # Matches the body of `Fields.counted`, repeated from `least` to `most` times.
    # A lazy repeat such as /a*?/, in `Fields.counted`. It matches what a REPEAT does, but an enclosing ORDERED node
    # tries fewer iterations first, as `re` does.
    LAZY_REPEAT
    LENGTH  # Matches what the body of `Fields.counted` matches, if that has from `least` to `most` characters.
    AHEAD  # A lookahead. It matches the empty text where the whole rest of the text matches `Fields.body`.
    BEHIND  # A positive or negative lookbehind, described by `Fields.behind`.
    # Wraps `Fields.body`, the remaining iterations of a loop whose body can match the empty text. They are skipped if
    # the iteration just before this node read nothing, because `re` leaves a loop then. Only ordered.pxi makes these.
    ITERATED
    JSON_BODY  # Matches the inside of a JSON string whose text, with its escapes decoded, matches `Fields.body`.
    JSON_ESCAPE  # A JSON_BODY that has read part of a backslash escape, which `Fields.escape` records.
    MULTIPLE  # Matches a decimal number that is a multiple of the divisor in `Fields.multiple`.
    # Matches a text with a line break, if the indentation of its last line is in the range that `Fields.column` gives.
    COLUMN
    # A pattern together with a rule for where its match ends: where `re.match` would end it, or at the longest match.
    # It uses `Fields.ordered`. See ordered.pxi.
    ORDERED
    # A terminal's state together with its context, in `Fields.lexeme`. The context is what earlier terminals require of
    # the following text, and what lookbehinds have seen. See contexts.pxi.
    LEXEME
    # A terminal's state together with its context, in `Fields.variant`. Unlike a LEXEME, it matches only where the
    # context that it would leave for the next terminal is in a given list. See contexts.pxi.
    VARIANT
    MID_CHAR  # A state that has read only the first bytes of a UTF-8 character, which `Fields.mid_char` records.


cdef struct Text:
    TextId codes
    int offset  # the index, in the literal text `codes`, of the next character to match
    # A cache of the state after the next character; DEAD until `rest_of_text` computes it. Two TEXT nodes count as
    # equal even if this field differs.
    StateId rest

# The fields of a WORDS node: those texts of a sorted list that begin with what has been read (see word_lists.pxi).
cdef struct Words:
    int start, stop  # The words are those of `Regexes.words` from index `start` up to, but not including, `stop`.
    int offset  # the index, within each of those words, of the next character to match

# The fields of an ORDERED node, a pattern with a rule for where its match ends (see ordered.pxi).
cdef struct Ordered:
    AttemptListId attempts  # the alternatives that are still being tried, highest priority first
    # If True, the text that a token budget writes to finish the state goes on past a match, when a few more characters
    # give a match that no text can extend. For /'(\\.|.)*?'/, it goes on from the match `'a\'` to `'a\''`. The state
    # matches the same texts either way. See extensions.pxi.
    bint is_closing
    bint is_longest  # True if the terminal ends at its longest match, and False if it ends where `re.match` does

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

# The fields of a JSON_ESCAPE node, a JSON string in the middle of a backslash escape (see json_strings.pxi). `body` is
# the state that the decoded text had before the escape. `phase` and `digits` record the escape so far.
cdef struct JsonEscape:
    StateId body
    int phase  # how many characters of the escape have been read after its first backslash
    # The hex digits of a \u escape so far. The low 16 bits are the current code unit, with zeros for its unread digits.
    # In the second half of a surrogate pair, the bits above them are the low ten bits of the first half.
    int digits

# The fields of a MULTIPLE node, a partly read number that has to become a multiple of `divisor` (see multiples.pxi).
cdef struct Multiple:
    DivisorId divisor
    int remainder  # the digits so far, up to `Divisor.scale` decimal places, as one integer modulo `Divisor.modulus`
    # How many digits have been read after the decimal point, or BEFORE_THE_POINT if no point has been read. The count
    # stops at the divisor's own number of decimal places, `Divisor.scale`.
    int decimals

# The fields of a COLUMN node, which matches a text with a line break if the indentation of its last line is in the
# range `wanted` (see columns.pxi).
cdef struct Column:
    ColumnRangeId wanted
    # The width, in columns, of the spaces and tabs since the last line break, or NO_LINE_BREAK if there has been none.
    # Any width above the maximum of `wanted` is stored as that maximum plus 1.
    int indentation

# The fields of a LEXEME node: a terminal's own `state`, and the `context` after the text so far (see contexts.pxi).
cdef struct Lexeme:
    StateId state
    ContextId context
    # The state of a second expression that the terminal's text must also match, or else ANY_TEXT. The LALR lexer uses
    # it for a keyword that is lexed as a name, and for a COLUMN node that checks a newline's indentation.
    StateId spelling

# The fields of a VARIANT node (see contexts.pxi): a terminal's own `state`, the `context` after the text so far, and
# `wanted`, which says where the terminal may end and which contexts it may leave for the next terminal.
cdef struct Variant:
    StateId state
    ContextId context
    WantedContextsId wanted

cdef struct MidChar:
    StateId state  # the state before the unfinished character
    PartialChar partial

cdef union Fields:
    int numbers[3]  # the raw contents of whichever member is in use, for hashing and comparing nodes
    # The operand of an AHEAD, ITERATED or JSON_BODY node. Since this is a union, `body` also reads the first field of
    # any member that begins with a state, such as `counted.body` or `difference.kept`.
    StateId body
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


# Records that are kept in the tables of `Regexes` (expressions.pxi), and not inside a node

# One way of matching a pattern. An ORDERED node lists those that are still being tried (see ordered.pxi).
cdef struct Attempt:
    # What the whole rest of the text must match for this attempt to count; ANY_TEXT if nothing is required. It requires
    # that this attempt's undecided lookaheads hold. If an attempt of higher priority has matched but still waits for
    # its lookaheads, it also requires that one of those fails.
    StateId condition
    StateId rest  # the part of the pattern that this attempt still has to match; EMPTY once it has matched

# One word of a word list, which is a choice among many literal texts (see word_lists.pxi).
cdef struct ListedWord:
    Span[int] codes  # the word's characters. END_OF_WORD follows them in memory, just outside the span.
    # This field and the next two are for `run_list`, which matches any run of consecutive pieces of one text. For the
    # pieces "ab" and "c", its words are "abc" and "c", and "abc" may also stop after "ab". For each offset in the word,
    # `to_end` has the number of characters to the next end of a piece, or 0 at one. It is NULL for an ordinary word.
    const int* to_end
    # For a word made by `run_list`: the greatest `to_end` in the whole text, which bounds the characters needed to
    # reach a match. It is ENDLESS for an ordinary word.
    int distance_to_match
    # For a word made by `run_list`, which is a suffix of a longer text: the index in `Regexes.words` of the entry that
    # holds all of that text. It is UNKNOWN for an ordinary word.
    int whole_text

# The value of a JSON Schema `multipleOf`, as modulus / 10**scale. For example, 0.25 has modulus 25 and scale 2.
cdef struct Divisor:
    int modulus, scale

# The result of `without_limits` (counters.pxi), which turns a state such as /[a-z]{0,500}/ into /[a-z]*/.
cdef struct Unlimited:
    # The original state with upper limits on counts, such as the 500 of {0,500}, removed where that is safe.
    StateId state
    # `state` and the original state, which still has its limits, behave alike on any text of up to this many
    # characters. It is ENDLESS if no limit was removed.
    int reach

cdef struct ColumnRange:
    int tab_width
    int least, most

# What the text so far means for the terminals that follow (see contexts.pxi). `condition` is an expression that the
# rest of the text must match, and `looking_back` records what those terminals' lookbehinds have seen.
cdef struct Context:
    StateId condition
    # One pattern for each terminal whose lookbehinds can see text before the terminal's start. In each pattern, the
    # lookbehind states have read all the text so far.
    StateListId looking_back

cdef struct WantedContexts:
    bint ends_as_re_does  # True if a VARIANT's terminal ends only where `re.match` does; False if at any match
    # A sorted list. A VARIANT node matches only where the context that its terminal would leave for the next terminal
    # is in this list.
    ContextListId contexts

cdef enum:
    NO_CONTEXT = 0
    BEFORE_THE_POINT = -1
    NO_LINE_BREAK = -1


cdef enum:  # the bits of `Node.flags`
    NULLABLE = 1  # The node matches if the text ends here.
    # If set, the node is built only from classes, literal texts, word lists, concatenations, choices and repeats. Such
    # a node is always live, and its `shortest` and `longest` are exact lengths, not just bounds.
    PLAIN = 2
    # The node is a lookaround or an ITERATED node, or is built from one by concatenations, choices and repeats only. So
    # whether it matches can depend on the text before or after its own.
    ASSERTS = 4
    LOOKS_BEHIND = 8  # If set, the node holds lookbehind states, which `advance_lookbehinds` must update.
    # If set, the node contains a repeat or a length whose maximum, such as the 500 of {0,500}, is more than the length
    # of the longest token. counters.pxi tries to remove such limits.
    FAR_LIMIT = 16
    # If set, the node has FAR_LIMIT, or contains a repeat or a length with a maximum that few tokens can reach, such as
    # {0,30}: one that is at least LEAST_HIGH_LIMIT and above the minimum. See counters.pxi.
    HIGH_LIMIT = 32
    LIMITS = FAR_LIMIT | HIGH_LIMIT
    # The node is a counted repeat such as {2,5}, whose minimum or finite maximum is above 1. A concatenation, a choice
    # or a repeat inherits the flag from its operands, but other operators do not. Only with this flag are alternatives
    # compared, to merge or drop those that differ only in their counts (see overlaps.pxi).
    BOUNDED = 64
    # If set, the node is one literal text or a choice of them, and each is empty or ends in an ASCII letter or digit.
    # It serves only to work out EXCLUDES_WORDS for a node that excludes these texts.
    ENDS_IN_WORD = 128
    # If set, the node contains "any text except these literal texts", where each excluded text is empty or ends in an
    # ASCII letter or digit, as in "any key except the declared ones". Most vocabularies have no token like `d"`, which
    # could both finish the key "id" and close it. A mask can then ignore every exclusion but that of the empty text
    # (see `without_exclusions`, json_strings.pxi).
    EXCLUDES_WORDS = 256


# A state's uniform characters, which all lead it through the same sequence of states (see uniform_chars.pxi).
cdef struct UniformChars:
    AsciiSet ascii
    # The flag NON_ASCII_WORD is set only if all non-ASCII word characters that occur in tokens are uniform, and
    # NON_ASCII_OTHER only if all other non-ASCII characters are.
    int non_ascii_kinds
    StateId target  # the state after any one uniform character, or DEAD if there are no uniform characters
    int reach  # At least this many uniform characters in a row keep the state live. ENDLESS means any number.


# A state's safe characters: any text that consists only of them keeps the state live (see safe_chars.pxi).
cdef struct SafeChars:
    AsciiSet ascii
    # The flag NON_ASCII_WORD is set only if all non-ASCII word characters that occur in tokens are safe, and
    # NON_ASCII_OTHER only if all other non-ASCII characters are.
    int non_ascii_kinds


cdef struct Transitions:
    CharPartition* partition
    UniformChars* uniform  # the state's uniform characters; NULL until `find_uniform_chars` has stored them
    SafeChars* safe  # the characters that keep the state live in any order; NULL until `find_safe_chars` stores them
    # For each block of `partition`, the state after a character of that block. The array really has one entry per
    # block. An entry is UNKNOWN until it is computed. It is then the negative number `unsettled(target)` until the
    # target is known to be live or not, and finally the target itself, or DEAD if that is not live.
    StateId targets[1]


cdef inline StateId unsettled(StateId target) noexcept nogil:
    """Encodes a state as a number below UNKNOWN, or decodes such a number: the function is its own inverse.

    In `Transitions.targets`, the encoded form marks a target whose liveness has not been checked yet.
    """
    return -2 - target


cdef struct Node:
    uint8_t kind
    signed char alive  # 1 if the node is live (see liveness.pxi), 0 if it is not, or UNKNOWN until that is decided
    uint16_t flags
    uint16_t nesting
    uint8_t only_byte  # If not 0, the node begins with this literal ASCII character, and can read no other next.
    Fields fields
    int shortest, longest  # bounds on the length of a match, in characters; `longest` is ENDLESS if none is known
    # A cache of the state after the character `only_byte`; UNKNOWN until it is computed. With it, a step through a
    # literal text, which is common, needs no table of transitions in `moves`.
    StateId after_only_byte
    Transitions* moves  # the state's table of transitions; NULL until `transitions_of` makes it


cdef inline bint is_repeat(const Node* node) noexcept nogil:
    return node.kind == REPEAT or node.kind == LAZY_REPEAT
