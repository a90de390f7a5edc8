# The *duplicate filter*. Masks are shared between sequences, so they know nothing of the keys and items that one
# sequence has written (its seen values; see seen_values.pxi). The filter removes from a copy of the mask each token
# that completes a duplicate, that leaves only duplicates to complete, or after which the budget cannot pay for a new
# value (see new_values.pxi). After `["ab", "a` in a unique array, it removes `b"` and keeps `bc"`.
#
# A token needs a check only if, somewhere within it, the current key, item or name of a tool's parameter may be a
# duplicate. Few tokens do, and they are of three kinds. Tokens that continue the current key or item are found by a
# walk of the trie along the earlier values. Tokens that begin a further key or item have a comma, and are listed in
# tokens/commas.pxi. Tokens that begin a parameter's name (see parameter_names.pxi) are found through
# tokens/name_starts.pxi.
#
# In a *free-text* container, every key or item is a string with any content, so more letters can always make it new.
# Any other container that forbids duplicates is *restricted*.

cdef enum:
    # At most this many bytes finish a half-written character, even an escaped one. After that, a string in a free-text
    # container needs at most one more letter for each earlier key or item to become new, since each letter gives a
    # different string. `begin_filter` sets `trusts_free_text` only if the budget has a spare token for each of these
    # bytes and letters.
    LONGEST_CHARACTER = 16
    # The fewest bytes that a whole parameter of a tool call takes, as in `a:1,`. If the text has no undeclared
    # parameter name yet, a token can repeat one only by holding a whole parameter first. So `filter_names` then ignores
    # a name that begins fewer than this many bytes into a token.
    SHORTEST_PARAMETER = 4

cdef AsciiSet ascii_digits = AsciiSet(<uint64_t>ALL_DIGITS << 48, 0)


cdef struct DuplicateFilter:
    # The settings and the scratch space for filtering the tokens that may follow one text.

    SeenValues* seen_values
    uint32_t* mask
    int slack  # the tokens that the budget leaves after the next one (see budget.pxi); ENDLESS without a budget
    # Whether there is no budget, or the budget can surely pay for the letters that make a string new in a free-text
    # container. If so, the filter does not search for a new value inside such a string (see `is_trusted`), nor inside
    # an integer that can take many more digits (see `can_add_digits`).
    bint trusts_free_text
    # Whether, since `begin_filter`, any token has been ruled out because the budget could not pay for a new value after
    # it. If so, the caller must also allow the next token of the witness, or the mask could be empty.
    bint narrowed
    # The True or False that `can_go_on` returned after each search for a new value, so that no search is repeated. The
    # key is a hash of the matcher state and the seen values (`key_of_text`).
    Map[int] verdicts
    NewValueSearch search


cdef void begin_filter(
    DuplicateFilter* token_filter, Binding binding, SeenValues* seen_values, int slack, int highest_cost
) noexcept nogil:
    """Sets up the filter for one text. `highest_cost` must be at least the cost of any token that will be filtered."""
    token_filter.seen_values, token_filter.slack, token_filter.narrowed = seen_values, slack, False
    token_filter.trusts_free_text = slack == ENDLESS or binding.tables.trie.has_every_byte and (
        plus(highest_cost, LONGEST_CHARACTER + seen_values.now.entries) <= slack
    )
    lift_bounds(&token_filter.search)


cdef int can_go_on(Binding binding, MatcherStateId matcher_state, DuplicateFilter* token_filter) except -1 nogil:
    """Whether the text can be continued without a forbidden duplicate.

    Unless a quick test shows that it can, as `is_trusted` does in free text, it searches for a new value: bytes that
    make the current key or item new (see new_values.pxi). An ending with that value must also fit in the filter's
    slack. If only the slack is too small, it sets `token_filter.narrowed`.
    """
    if is_trusted(token_filter) or not binding.new_values.needs_new_value(matcher_state, token_filter.seen_values):
        return True
    if can_add_digits(binding, matcher_state, token_filter):
        return True
    if token_filter.seen_values.now.scanner.expects in (A_KEY, A_VALUE) and not binding.parser.has_parts:
        # Before a JSON key or value, a configuration that is still inside a terminal can only read more whitespace,
        # which makes no value new. So search only from the configurations whose terminal has ended, if there are any.
        matcher_state = binding.matcher_states.between_terminals(matcher_state)
    cdef int64_t key = key_of_text(matcher_state, token_filter.seen_values)
    cdef int verdict = token_filter.verdicts.get(key)
    if verdict != UNKNOWN:
        return verdict
    cdef Vec[uint8_t] new_value
    cdef Vec[TokenId] ending
    cdef MatcherStateId after_value = binding.new_values.find_new_value(
        matcher_state, token_filter.seen_values, &token_filter.search, &new_value
    )
    verdict = after_value != NOWHERE
    if (
        verdict
        and token_filter.slack < ENDLESS
        and not has_ample_budget(binding, after_value, token_filter.slack - new_value.size)
    ):
        if (
            not binding.tables.trie.has_every_byte
            or plus(new_value.size, binding.matcher_states.cost(after_value)) > token_filter.slack
        ):
            verdict = binding.witnesses.tokenize_possible_duplicate(
                matcher_state, token_filter.seen_values, token_filter.slack, &ending
            ) <= token_filter.slack
            token_filter.narrowed |= not verdict
    token_filter.verdicts.put(key, verdict)
    return verdict


cdef int remove_duplicates(
    Binding binding, MatcherStateId matcher_state, DuplicateFilter* token_filter, uint32_t* mask
) except -1 nogil:
    """Clears in `mask` the tokens that complete a duplicate, or after which no new value exists or fits in the budget.
    The seen values are left as they were."""
    cdef SeenValues* seen_values = token_filter.seen_values
    cdef const Scanner* scanner = &seen_values.now.scanner
    cdef bint is_alone = seen_values.now.second_scanner == NOTHING_LOGGED
    token_filter.mask = mask
    if binding.parser.has_later_names:
        filter_names(binding, matcher_state, token_filter)
    cdef bint in_string = is_alone and is_in_string(scanner)
    # A token that opens a container and then has a comma needs a check even if no container is open yet: `[1,` is a
    # dead end if 1 is the only possible item. Inside a JSON string, a bracket is only a character, so the token must
    # also have a quote, as `":[1,` does. That is not so in a composed grammar (`has_parts`), where another
    # configuration may read the bracket as the start of JSON.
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
    """Clears in the filter's mask the tokens that would repeat the undeclared name of a tool's parameter, or would
    leave no way to make that name new (see parameter_names.pxi)."""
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
    """Whether the next byte can begin the name of a tool's parameter that the schema does not declare, in an object
    that has had such a name already (see parameter_names.pxi)."""
    cdef Configuration config
    for config in binding.matcher_states.configs[matcher_state]:
        if binding.parser.roles_ahead(config) >= LATER_NAME:
            return True
    return False


cdef int filter_each(
    Binding binding, MatcherStateId matcher_state, Span[TokenId] tokens, DuplicateFilter* token_filter
) except -1 nogil:
    """Tries each of `tokens` that is in the filter's mask, and clears it there if `Binding.after_token` or `can_go_on`
    refuses it. The seen values are left as they were."""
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
    """Whether more letters can surely make the current key or item new. Only a token with a quote then needs a check,
    since no other can end the string.

    That is so if the key or item is unfinished and may be a duplicate, its container is free-text, no item around it
    may be a duplicate, and `trusts_free_text` holds. It is never so while a composed grammar reads the text as JSON in
    two ways at once (see `second_scanner` in seen_values.pxi).
    """
    cdef const Scanner* scanner = &token_filter.seen_values.now.scanner
    return (
        token_filter.trusts_free_text and token_filter.seen_values.now.second_scanner == NOTHING_LOGGED
        and not scanner.container.is_restricted
        and scanner.duplicate_depth == scanner.container.depth and scanner.expects != ITS_DELIMITER
    )


cdef int filter_below(
    Binding binding, MatcherStateId matcher_state, TrieNodeId parent, DuplicateFilter* token_filter
) except -1 nogil:
    """Walks the trie below `parent`, and clears in the filter's mask the tokens that `NewValues.after_byte` or
    `can_go_on` refuses. It follows a path only while the text may be a duplicate.

    The matcher state and the seen values must be those after the bytes of `parent`.
    """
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
    """A shortcut for `can_go_on`: whether the text is inside an integer in a unique array, and both the grammar and the
    budget surely allow enough further digits to make it new. False only means that the caller must search."""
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
    """Whether all the bytes below the trie node are digits, and no path below it has more than SPARE_DIGITS - 10.

    If `can_add_digits` also holds at the node, the tokens below it need no check for duplicates. Any SPARE_DIGITS
    digits may follow the node, so ten free digits remain after each token, and they give more numbers than an array has
    items.
    """
    return node.height + 10 <= SPARE_DIGITS and not node.flags and not has_ascii_outside(node.ascii_below, ascii_digits)


cdef int ban_range(Binding binding, int start, int stop, DuplicateFilter* token_filter) except -1 nogil:
    """Clears in the filter's mask the tokens `trie.order[start:stop]`. It leaves the grammar's named tokens alone,
    since those may be allowed by their id."""
    cdef TokenId token
    binding.shard.work.spend((stop - start) // 4)
    for token in binding.tables.trie.order.view().between(start, stop):
        if not binding.parser.named_tokens.view().holds(token):
            clear_bit(token_filter.mask, token)
    return 0
