# Takes from a mask the tokens that complete a repeat, that leave only repeats to complete, or after which the budget
# cannot pay for a value that is new.
#
# All of those end in doubt (see ledger.pxi), or pass through it, and few tokens do. Those that stay in doubt from here
# lie along the values so far, and a walk of the trie finds them. Any other must enter it, and so has a comma,
# or else begins the name of a parameter.

cdef enum:
    # In a container that is not tight, more letters make any key or item new: at most one for each entry so far, after
    # the rest of a character.
    LONGEST_CHARACTER = 16
    SHORTEST_PARAMETER = 4  # in bytes, with the separator after it, as in `a:1,`

cdef AsciiSet ascii_digits = AsciiSet(<uint64_t>ALL_DIGITS << 48, 0)


cdef struct Sieve:
    # The judge of the tokens that may follow one text.
    Ledger* ledger
    uint32_t* mask
    int slack  # ENDLESS without a budget
    bint trusts_roomy  # The budget can pay for an escape anywhere in a container that is not tight.
    bint narrowed  # The budget has ruled some token out.
    Map[int] verdicts  # by `key_of_text`
    EscapeSearch search


cdef void begin_sieve(Sieve* sieve, Binding binding, Ledger* ledger, int slack, int highest_cost) noexcept nogil:
    """`highest_cost` is that of any token in the mask."""
    sieve.ledger, sieve.slack, sieve.narrowed = ledger, slack, False
    sieve.trusts_roomy = slack == ENDLESS or binding.tables.trie.has_every_byte and (
        plus(highest_cost, LONGEST_CHARACTER + ledger.now.entries) <= slack
    )
    lift_bounds(&sieve.search)


cdef int can_go_on(Binding binding, MatcherStateId matcher_state, Sieve* sieve) except -1 nogil:
    """Whether the text has an ending with no repeat, within the slack if it is in doubt."""
    if is_trusted(sieve) or not binding.escapes.needs_escape(matcher_state, sieve.ledger):
        return True
    if can_add_digits(binding, matcher_state, sieve):
        return True
    if sieve.ledger.now.scanner.expects in (A_KEY, A_VALUE) and not binding.parser.has_parts:
        matcher_state = binding.matcher_states.between_terminals(matcher_state)  # More whitespace would lead to nothing new.
    cdef int64_t key = key_of_text(matcher_state, sieve.ledger)
    cdef int verdict = sieve.verdicts.get(key)
    if verdict != UNKNOWN:
        return verdict
    cdef Vec[uint8_t] escape
    cdef Vec[TokenId] ending
    cdef MatcherStateId escaped = binding.escapes.find_escape(matcher_state, sieve.ledger, &sieve.search, &escape)
    verdict = escaped != NOWHERE
    if verdict and sieve.slack < ENDLESS and not has_ample_budget(binding, escaped, sieve.slack - escape.size):
        if not binding.tables.trie.has_every_byte or plus(escape.size, binding.matcher_states.cost(escaped)) > sieve.slack:
            verdict = binding.witnesses.spell_in_doubt(matcher_state, sieve.ledger, sieve.slack, &ending) <= sieve.slack
            sieve.narrowed |= not verdict
    sieve.verdicts.put(key, verdict)
    return verdict


cdef int remove_repeats(Binding binding, MatcherStateId matcher_state, Sieve* sieve, uint32_t* mask) except -1 nogil:
    """The ledger is left as it was."""
    cdef Ledger* ledger = sieve.ledger
    cdef const Scanner* scanner = &ledger.now.scanner
    cdef bint is_alone = ledger.now.second_scanner == NOTHING_LOGGED
    sieve.mask = mask
    if binding.parser.has_later_names:
        sift_names(binding, matcher_state, sieve)
    cdef bint in_string = is_alone and is_in_string(scanner)
    # In a string of plain JSON a bracket is only a character. In a composed grammar it may open another part.
    cdef bint only_in_string = in_string and not binding.parser.has_parts
    if only_in_string:
        sift_each(binding, matcher_state, binding.tables.commas.after_quote_and_opening.view(), sieve)
    else:
        sift_each(binding, matcher_state, binding.tables.commas.after_opening.view(), sieve)
    if not is_open(ledger):
        return 0
    if sieve.trusts_roomy and is_alone and not scanner.container.is_in_tight:
        if only_in_string:
            sift_each(binding, matcher_state, binding.tables.commas.between_strings.view(), sieve)
        else:
            sift_each(binding, matcher_state, binding.tables.commas.before_string.view(), sieve)
    elif in_string:
        sift_each(binding, matcher_state, binding.tables.commas.after_quote.view(), sieve)
    else:
        sift_each(binding, matcher_state, binding.tables.commas.every.view(), sieve)
    return sift_below(binding, matcher_state, ROOT, sieve) if is_in_doubt(ledger) else 0


cdef int sift_names(Binding binding, MatcherStateId matcher_state, Sieve* sieve) except -1 nogil:
    """For the tokens that go on with the name of a parameter, or that begin one (see parameter_names.pxi)."""
    cdef LedgerMark before = mark_of(sieve.ledger)[0]
    cdef bint is_first = binding.first_space.is_ahead(matcher_state)
    cdef MatcherStateId origin = binding.matcher_states.start if is_first else matcher_state
    cdef Span[uint8_t] text
    cdef MatcherStateId after
    cdef NameStart start
    if before.names.is_in_doubt:
        sift_each(binding, matcher_state, binding.parser.named_tokens.view(), sieve)
    if before.names.is_in_doubt or awaits_later_name(binding, origin):
        sift_below(binding, origin, ROOT, sieve)
    for start in binding.tables.name_starts.view():
        if before.names.earlier or before.names.is_in_name or start.length >= SHORTEST_PARAMETER:
            text = binding.tables.trie.bytes_of(start.token).between(0, start.length)
            after = binding.matcher_states.after_text(origin, sieve.ledger, text.skip(is_first and text[0] == c" "))
            if awaits_later_name(binding, after):
                sift_below(binding, after, start.node, sieve)
            go_back(sieve.ledger, &before)
    return 0


cdef int awaits_later_name(Binding binding, MatcherStateId matcher_state) except -1 nogil:
    cdef Configuration config
    for config in binding.matcher_states.configs[matcher_state]:
        if binding.parser.roles_ahead(config) >= LATER_NAME:
            return True
    return False


cdef int sift_each(Binding binding, MatcherStateId matcher_state, Span[TokenId] tokens, Sieve* sieve) except -1 nogil:
    cdef LedgerMark before = mark_of(sieve.ledger)[0]
    cdef MatcherStateId after
    cdef TokenId token
    for token in tokens:
        if has_bit(sieve.mask, token):
            after = binding.after_token(matcher_state, sieve.ledger, token)
            if after == NOWHERE or not can_go_on(binding, after, sieve):
                clear_bit(sieve.mask, token)
            go_back(sieve.ledger, &before)
    return 0


cdef inline bint is_trusted(const Sieve* sieve) noexcept nogil:
    """Whether only a closing quote could lead the text to a repeat."""
    cdef const Scanner* scanner = &sieve.ledger.now.scanner
    return (
        sieve.trusts_roomy and sieve.ledger.now.second_scanner == NOTHING_LOGGED and not scanner.container.is_tight
        and scanner.doubt_depth == scanner.container.depth and scanner.expects != ITS_DELIMITER
    )


cdef int sift_below(Binding binding, MatcherStateId matcher_state, TrieNodeId parent, Sieve* sieve) except -1 nogil:
    """For a node at which the text is in doubt, or may be after one more byte."""
    cdef const TrieNode* above = &binding.tables.trie.nodes[parent]
    cdef const TrieNode* node
    cdef LedgerMark before = mark_of(sieve.ledger)[0]
    cdef bint needs_quote = is_trusted(sieve)
    cdef ByteSet next_bytes = no_bytes()
    cdef MatcherStateId after
    cdef int child, label
    binding.matcher_states.add_next_bytes(matcher_state, &next_bytes)
    for child in range(above.first_child, above.first_child + above.children):
        node, label = &binding.tables.trie.nodes[child], binding.tables.trie.labels[child]
        if not has_byte(&next_bytes, label) or needs_quote and label != c'"' and not has_ascii(node.ascii_below, c'"'):
            continue
        after = binding.escapes.after_byte(matcher_state, sieve.ledger, label)
        if after == NOWHERE:
            ban_range(binding, node.start, node.stop, sieve)
        elif is_in_doubt(sieve.ledger) and not (has_few_digits_below(node) and can_add_digits(binding, after, sieve)):
            if binding.tables.trie.is_token(child) and not can_go_on(binding, after, sieve):
                ban_range(binding, node.start, binding.tables.trie.own_stop(node), sieve)
            if node.children:
                sift_below(binding, after, child, sieve)
        go_back(sieve.ledger, &before)
    return 0


cdef int can_add_digits(Binding binding, MatcherStateId matcher_state, Sieve* sieve) except -1 nogil:
    """Whether the text is in an integer that may go on with any digits. Enough of them make it new."""
    cdef Ledger* ledger = sieve.ledger
    cdef const Scanner* scanner = &ledger.now.scanner
    cdef uint8_t byte
    if scanner.expects != MORE_NUMBER or not scanner.container.keeps_values or not sieve.trusts_roomy:
        return False
    for byte in ledger.numerals.view().skip(scanner.number_start):
        if byte in b".eE":
            return False
    return ledger.now.second_scanner == NOTHING_LOGGED and binding.escapes.takes_any_digits(matcher_state)


cdef inline bint has_few_digits_below(const TrieNode* node) noexcept nogil:
    """After any of its tokens, ten of the SPARE_DIGITS are left, which give more numbers than an array has items."""
    return node.height + 10 <= SPARE_DIGITS and not node.flags and not has_ascii_outside(node.ascii_below, ascii_digits)


cdef int ban_range(Binding binding, int start, int stop, Sieve* sieve) except -1 nogil:
    """But not a named token, which the grammar may allow whatever its bytes."""
    cdef TokenId token
    binding.shard.work.spend((stop - start) // 4)
    for token in binding.tables.trie.order.view().between(start, stop):
        if not binding.parser.named_tokens.view().holds(token):
            clear_bit(sieve.mask, token)
    return 0
