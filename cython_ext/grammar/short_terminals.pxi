# Recognizes the grammars that cut words into short terminals, such as GBNF's `root ::= ([a-z]{1,3} | "(" root ")")+`.
# Their masks are made by the shortcut in masks/runs.pxi.

cdef enum:
    # A terminal is short if its longest match has at most this many characters. Few tokens cross several longer ones,
    # so those gain little from the shortcut.
    LONGEST_SHORT_TERMINAL = 16


cdef int find_alike_chars(Rules rules, CharPartition** found) except -1 nogil:
    """Sets `found` to the partition of the characters into blocks that no used terminal tells apart, or to NULL if the
    grammar does not suit the shortcut of masks/runs.pxi.

    A grammar suits it if three things hold. It passes `has_short_terminal_in_a_loop`. No used terminal has a role, is a
    named token, or makes `add_all_classes` give up. The largest block that a terminal can read has at least
    WORTH_A_SLICE ASCII characters.
    """
    cdef Vec[ClassId] tested
    cdef SymbolId terminal
    found[0] = NULL
    if not has_short_terminal_in_a_loop(rules):
        return 0
    for terminal in range(rules.terminals.size):
        if rules.is_used(terminal):
            if rules.terminals[terminal].role or rules.terminals[terminal].end_rule == TOKENS:
                return 0
            if not add_all_classes(rules.regexes, rules.terminals[terminal].pattern, &tested):
                return 0
    cdef CharPartition* partition = rules.regexes.classes.partition(&tested)
    cdef int block = partition.block_of_ascii[char_of_largest_block(partition)]
    if block and count_ascii(partition.ascii_members[block]) >= WORTH_A_SLICE:
        found[0] = partition
    return 0


cdef int has_short_terminal_in_a_loop(Rules rules) except -1 nogil:
    """Whether some terminal is like /[a-z]{1,3}/ in a list: its matches vary in length but have at most
    LONGEST_SHORT_TERMINAL characters, it has at least WORTH_A_SLICE first bytes (as many as a-z), and it can directly
    follow itself. A terminal that ends only where `re.match` ends it (MATCH_END) does not count, since it cuts a word
    in only one way."""
    cdef Vec[SymbolId] followers
    cdef const Node* node
    cdef SymbolId terminal
    for terminal in range(rules.terminals.size):
        node = &rules.regexes.nodes[rules.terminals[terminal].pattern]
        if node.shortest < node.longest <= LONGEST_SHORT_TERMINAL and rules.terminals[terminal].end_rule != MATCH_END:
            if count_bytes(&rules.first_bytes[terminal]) >= WORTH_A_SLICE:
                followers.clear()
                rules.add_followers(span(&terminal, 1), &followers)
                followers.sort()
                if followers.view().holds(terminal):
                    return True
    return False


cdef int add_all_classes(Regexes regexes, StateId pattern, Vec[ClassId]* tested) except -1 nogil:
    """Appends to `tested` the character classes that the pattern uses, with one class for each literal character, and
    returns True. Gives up and returns False if the pattern has a word list (a WORDS node), or an operator other than
    concatenation, choice and repetition."""
    cdef Vec[StateId] todo
    cdef Set seen
    cdef Node node
    cdef int code
    todo.push(pattern)
    while todo.size:
        pattern = todo.pop()
        node = regexes.nodes[pattern]
        if not node.flags & PLAIN or node.kind == WORDS:
            return False
        if seen.add(pattern):
            regexes.work.spend(1)
            if node.kind == CLASS:
                tested.push(node.fields.members)
            elif node.kind == TEXT:
                for code in regexes.codes_left(node.fields.text):
                    tested.push(regexes.classes.single(code))
            regexes.add_operands(pattern, &todo)
    return True
