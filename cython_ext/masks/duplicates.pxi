# Takes from a mask the tokens that complete a repeat, that leave only repeats to complete, or after which the budget
# cannot pay for a value that is new.
#
# All of those end in doubt (see seen_values.pxi), or pass through it, and few tokens do. Those that stay in doubt from
# here
# lie along the values so far, and a walk of the trie finds them. Any other must enter it, and so has a comma,
# or else begins the name of a parameter.

cdef enum:
    # In a container that is not tight, more letters make any key or item new: at most one for each entry so far, after
    # the rest of a character.
    LONGEST_CHARACTER = 16
    SHORTEST_PARAMETER = 4  # in bytes, with the separator after it, as in `a:1,`

cdef AsciiSet ascii_digits = AsciiSet(<uint64_t>ALL_DIGITS << 48, 0)


cdef struct DuplicateFilter:
    # The judge of the tokens that may follow one text.
    SeenValues* seen_values
    uint32_t* mask
    int slack  # ENDLESS without a budget
    bint trusts_free_text  # The budget can pay for an escape anywhere in a container that is not tight.
    bint narrowed  # The budget has ruled some token out.
    Map[int] verdicts  # by `key_of_text`
    NewValueSearch search


cdef void begin_filter(
    DuplicateFilter* token_filter, Binding binding, SeenValues* seen_values, int slack, int highest_cost
) noexcept nogil:
    """`highest_cost` is that of any token in the mask."""
    token_filter.seen_values, token_filter.slack, token_filter.narrowed = seen_values, slack, False
    token_filter.trusts_free_text = slack == ENDLESS or binding.tables.trie.has_every_byte and (
        plus(highest_cost, LONGEST_CHARACTER + seen_values.now.entries) <= slack
    )
    lift_bounds(&token_filter.search)


cdef int can_go_on(Binding binding, MatcherStateId matcher_state, DuplicateFilter* token_filter) except -1 nogil:
    """Whether the text has an ending with no repeat, within the slack if it is in doubt."""
    if is_trusted(token_filter) or not binding.new_values.needs_new_value(matcher_state, token_filter.seen_values):
        return True
    if can_add_digits(binding, matcher_state, token_filter):
        return True
    if token_filter.seen_values.now.scanner.expects in (A_KEY, A_VALUE) and not binding.parser.has_parts:
        # More whitespace would lead to nothing new.
        matcher_state = binding.matcher_states.between_terminals(matcher_state)
    cdef int64_t key = key_of_text(matcher_state, token_filter.seen_values)
    cdef int verdict = token_filter.verdicts.get(key)
    if verdict != UNKNOWN:
        return verdict
    cdef Vec[uint8_t] escape
    cdef Vec[TokenId] ending
    cdef MatcherStateId escaped = binding.new_values.find_new_value(
        matcher_state, token_filter.seen_values, &token_filter.search, &escape
    )
    verdict = escaped != NOWHERE
    if (
        verdict
        and token_filter.slack < ENDLESS
        and not has_ample_budget(binding, escaped, token_filter.slack - escape.size)
    ):
        if (
            not binding.tables.trie.has_every_byte
            or plus(escape.size, binding.matcher_states.cost(escaped)) > token_filter.slack
        ):
            verdict = binding.witnesses.spell_possible_duplicate(
                matcher_state, token_filter.seen_values, token_filter.slack, &ending
            ) <= token_filter.slack
            token_filter.narrowed |= not verdict
    token_filter.verdicts.put(key, verdict)
    return verdict


cdef int remove_duplicates(
    Binding binding, MatcherStateId matcher_state, DuplicateFilter* token_filter, uint32_t* mask
) except -1 nogil:
    """The ledger is left as it was."""
    cdef SeenValues* seen_values = token_filter.seen_values
    cdef const Scanner* scanner = &seen_values.now.scanner
    cdef bint is_alone = seen_values.now.second_scanner == NOTHING_LOGGED
    token_filter.mask = mask
    if binding.parser.has_later_names:
        filter_names(binding, matcher_state, token_filter)
    cdef bint in_string = is_alone and is_in_string(scanner)
    # In a string of plain JSON a bracket is only a character. In a composed grammar it may open another part.
    cdef bint only_in_string = in_string and not binding.parser.has_parts
    if only_in_string:
        filter_each(binding, matcher_state, binding.tables.commas.after_quote_and_opening.view(), token_filter)
    else:
        filter_each(binding, matcher_state, binding.tables.commas.after_opening.view(), token_filter)
    if not is_open(seen_values):
        return 0
    if token_filter.trusts_free_text and is_alone and not scanner.container.is_in_restricted:
        if only_in_string:
            filter_each(binding, matcher_state, binding.tables.commas.between_strings.view(), token_filter)
        else:
            filter_each(binding, matcher_state, binding.tables.commas.before_string.view(), token_filter)
    elif in_string:
        filter_each(binding, matcher_state, binding.tables.commas.after_quote.view(), token_filter)
    else:
        filter_each(binding, matcher_state, binding.tables.commas.every.view(), token_filter)
    return filter_below(binding, matcher_state, ROOT, token_filter) if may_be_duplicate(seen_values) else 0


cdef int filter_names(Binding binding, MatcherStateId matcher_state, DuplicateFilter* token_filter) except -1 nogil:
    """For the tokens that go on with the name of a parameter, or that begin one (see parameter_names.pxi)."""
    cdef SeenValuesMark before = mark_of(token_filter.seen_values)[0]
    cdef bint is_first = binding.first_space.is_ahead(matcher_state)
    cdef MatcherStateId origin = binding.matcher_states.start if is_first else matcher_state
    cdef Span[uint8_t] text
    cdef MatcherStateId after
    cdef NameStart start
    if before.names.may_be_duplicate:
        filter_each(binding, matcher_state, binding.parser.named_tokens.view(), token_filter)
    if before.names.may_be_duplicate or awaits_later_name(binding, origin):
        filter_below(binding, origin, ROOT, token_filter)
    for start in binding.tables.name_starts.view():
        if before.names.earlier or before.names.is_in_name or start.length >= SHORTEST_PARAMETER:
            text = binding.tables.trie.bytes_of(start.token).between(0, start.length)
            after = binding.matcher_states.after_text(
                origin, token_filter.seen_values, text.skip(is_first and text[0] == c" ")
            )
            if awaits_later_name(binding, after):
                filter_below(binding, after, start.node, token_filter)
            go_back(token_filter.seen_values, &before)
    return 0


cdef int awaits_later_name(Binding binding, MatcherStateId matcher_state) except -1 nogil:
    cdef Configuration config
    for config in binding.matcher_states.configs[matcher_state]:
        if binding.parser.roles_ahead(config) >= LATER_NAME:
            return True
    return False


cdef int filter_each(
    Binding binding, MatcherStateId matcher_state, Span[TokenId] tokens, DuplicateFilter* token_filter
) except -1 nogil:
    cdef SeenValuesMark before = mark_of(token_filter.seen_values)[0]
    cdef MatcherStateId after
    cdef TokenId token
    for token in tokens:
        if has_bit(token_filter.mask, token):
            after = binding.after_token(matcher_state, token_filter.seen_values, token)
            if after == NOWHERE or not can_go_on(binding, after, token_filter):
                clear_bit(token_filter.mask, token)
            go_back(token_filter.seen_values, &before)
    return 0


cdef inline bint is_trusted(const DuplicateFilter* token_filter) noexcept nogil:
    """Whether only a closing quote could lead the text to a repeat."""
    cdef const Scanner* scanner = &token_filter.seen_values.now.scanner
    return (
        token_filter.trusts_free_text and token_filter.seen_values.now.second_scanner == NOTHING_LOGGED
        and not scanner.container.is_restricted
        and scanner.duplicate_depth == scanner.container.depth and scanner.expects != ITS_DELIMITER
    )


cdef int filter_below(
    Binding binding, MatcherStateId matcher_state, TrieNodeId parent, DuplicateFilter* token_filter
) except -1 nogil:
    """For a node at which the text is in doubt, or may be after one more byte."""
    cdef const TrieNode* above = &binding.tables.trie.nodes[parent]
    cdef const TrieNode* node
    cdef SeenValuesMark before = mark_of(token_filter.seen_values)[0]
    cdef bint needs_quote = is_trusted(token_filter)
    cdef ByteSet next_bytes = no_bytes()
    cdef MatcherStateId after
    cdef int child, label
    binding.matcher_states.add_next_bytes(matcher_state, &next_bytes)
    for child in range(above.first_child, above.first_child + above.children):
        node, label = &binding.tables.trie.nodes[child], binding.tables.trie.labels[child]
        if not has_byte(&next_bytes, label) or needs_quote and label != c'"' and not has_ascii(node.ascii_below, c'"'):
            continue
        after = binding.new_values.after_byte(matcher_state, token_filter.seen_values, label)
        if after == NOWHERE:
            ban_range(binding, node.start, node.stop, token_filter)
        elif (
            may_be_duplicate(token_filter.seen_values)
            and not (has_few_digits_below(node) and can_add_digits(binding, after, token_filter))
        ):
            if binding.tables.trie.is_token(child) and not can_go_on(binding, after, token_filter):
                ban_range(binding, node.start, binding.tables.trie.own_stop(node), token_filter)
            if node.children:
                filter_below(binding, after, child, token_filter)
        go_back(token_filter.seen_values, &before)
    return 0


cdef int can_add_digits(Binding binding, MatcherStateId matcher_state, DuplicateFilter* token_filter) except -1 nogil:
    """Whether the text is in an integer that may go on with any digits. Enough of them make it new."""
    cdef SeenValues* seen_values = token_filter.seen_values
    cdef const Scanner* scanner = &seen_values.now.scanner
    cdef uint8_t byte
    if scanner.expects != MORE_NUMBER or not scanner.container.keeps_values or not token_filter.trusts_free_text:
        return False
    for byte in seen_values.numerals.view().skip(scanner.number_start):
        if byte in b".eE":
            return False
    return seen_values.now.second_scanner == NOTHING_LOGGED and binding.new_values.takes_any_digits(matcher_state)


cdef inline bint has_few_digits_below(const TrieNode* node) noexcept nogil:
    """After any of its tokens, ten of the SPARE_DIGITS are left, which give more numbers than an array has items."""
    return node.height + 10 <= SPARE_DIGITS and not node.flags and not has_ascii_outside(node.ascii_below, ascii_digits)


cdef int ban_range(Binding binding, int start, int stop, DuplicateFilter* token_filter) except -1 nogil:
    """But not a named token, which the grammar may allow whatever its bytes."""
    cdef TokenId token
    binding.shard.work.spend((stop - start) // 4)
    for token in binding.tables.trie.order.view().between(start, stop):
        if not binding.parser.named_tokens.view().holds(token):
            clear_bit(token_filter.mask, token)
    return 0
