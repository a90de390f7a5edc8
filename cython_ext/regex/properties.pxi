# Works out a new node's flags, and bounds on the length of its matches, from its fields and its operands' nodes.
#
# Each `describe_` function fills those in for some kinds of node. One that returns a number returns the nesting depth
# of the node's deepest operand.

cdef int describe(Regexes regexes, Node* made) except -1 nogil:
    cdef int kind = made.kind, nesting = 0
    made.longest, made.after_only_byte = ENDLESS, UNKNOWN
    if kind == NOTHING_KIND:
        made.shortest, made.longest = ENDLESS, 0
    elif kind == EMPTY_KIND:
        made.flags, made.longest = NULLABLE | PLAIN | ENDS_IN_WORD, 0
    elif kind == CLASS or kind == TEXT:
        describe_literal(regexes, made)
    elif kind == WORDS:
        describe_words(regexes, made)
    elif kind == MULTIPLE:
        made.shortest = digits_to_multiple(regexes, made.fields.multiple)
        made.flags = NULLABLE if made.shortest == 0 else 0
    elif kind == COLUMN:
        made.shortest = chars_to_column(regexes, made.fields.column)
        made.flags = NULLABLE if made.shortest == 0 else 0
    elif kind == CAT:
        nesting = describe_cat(made, &regexes.nodes[made.fields.cat.first], &regexes.nodes[made.fields.cat.rest])
    elif kind == WITHOUT:
        nesting = describe_difference(regexes, made)
    elif kind in (EITHER, CHOICE, BOTH):
        nesting = describe_list(regexes, made)
    elif kind == ORDERED:
        nesting = describe_ordered(regexes, made)
    else:
        nesting = describe_wrapper(regexes, made, &regexes.nodes[made.fields.body])
    if nesting >= MAX_NESTING:
        past_limit("on the nesting of a pattern", MAX_NESTING, "flatten its groups")
    made.nesting = nesting + 1
    if kind not in (EMPTY_KIND, CLASS, TEXT, WORDS, EITHER):
        made.flags &= ~ENDS_IN_WORD
    # In an ORDERED state, `shortest` is 0 once an alternative has matched. The state then counts as live, even if that
    # alternative has a lookahead that only the text after the terminal can decide.
    if made.flags & (PLAIN | NULLABLE) or kind == ORDERED and made.shortest == 0:
        made.alive = 1
    else:
        made.alive = 0 if kind == NOTHING_KIND else UNKNOWN
    return 0


cdef inline bint is_letter_or_digit(int code) noexcept nogil:
    return c"a" <= code | 0x20 <= c"z" or c"0" <= code <= c"9"


cdef void describe_literal(Regexes regexes, Node* made) noexcept nogil:
    """Fills in the flags, `shortest`, `longest` and `only_byte` of a new TEXT or CLASS node."""
    cdef Span[int] codes
    made.flags = PLAIN
    if made.kind == TEXT:
        codes = regexes.codes_left(made.fields.text)
        made.shortest = made.longest = codes.size
    else:
        codes = regexes.classes.bounds[made.fields.members]
        made.shortest = made.longest = 1
        if codes.size != 2 or codes[1] != codes[0] + 1:
            return
        codes.size = 1
    made.only_byte = codes[0] if codes[0] < 128 else 0
    if is_letter_or_digit(codes[codes.size - 1]):
        made.flags |= ENDS_IN_WORD


cdef int describe_cat(Node* made, const Node* first, const Node* rest) noexcept nogil:
    made.flags = first.flags & rest.flags & (NULLABLE | PLAIN) | (first.flags | rest.flags) & ~(NULLABLE | PLAIN)
    made.shortest, made.longest = plus(first.shortest, rest.shortest), plus(first.longest, rest.longest)
    made.only_byte = 0 if made.flags & (ASSERTS | LOOKS_BEHIND) else first.only_byte
    # The caller adds 1 to the result. `rest` is exempted from that, because code walks along a concatenation with a
    # loop and not by recursion, so a longer one needs no more stack.
    return max(first.nesting, rest.nesting - 1)


cdef int describe_difference(Regexes regexes, Node* made) noexcept nogil:
    cdef const Node* kept = &regexes.nodes[made.fields.difference.kept]
    cdef const Node* removed = &regexes.nodes[made.fields.difference.removed]
    made.flags = kept.flags & ~removed.flags & NULLABLE | (
        kept.flags | removed.flags
    ) & LOOKS_BEHIND | kept.flags & LIMITS
    if made.fields.difference.kept == ANY_TEXT and removed.flags & ENDS_IN_WORD:
        made.flags |= EXCLUDES_WORDS
    made.shortest, made.longest = kept.shortest, kept.longest
    return max(kept.nesting, removed.nesting)


cdef int describe_list(Regexes regexes, Node* made) noexcept nogil:
    cdef const Node* node
    cdef StateId operand
    cdef int nesting = 0, in_any = 0, in_all = 0xFFFF
    cdef bint narrows = made.kind == BOTH
    if not narrows:
        made.shortest, made.longest = ENDLESS, 0
    for operand in regexes.state_lists[made.fields.operands]:
        node = &regexes.nodes[operand]
        in_any |= node.flags
        in_all &= node.flags
        nesting = max(nesting, node.nesting)
        made.shortest = max(made.shortest, node.shortest) if narrows else min(made.shortest, node.shortest)
        made.longest = min(made.longest, node.longest) if narrows else max(made.longest, node.longest)
    if narrows:
        made.flags = in_all & NULLABLE | in_any & (LOOKS_BEHIND | LIMITS)
    else:
        made.flags = in_any & ~(PLAIN | ENDS_IN_WORD) | in_all & (PLAIN | ENDS_IN_WORD)
    return nesting


cdef int describe_ordered(Regexes regexes, Node* made) noexcept nogil:
    cdef const Node* rest
    cdef Attempt attempt
    cdef int nesting = 0, in_any = 0
    cdef bint all_plain = True
    made.shortest, made.longest = ENDLESS, 0
    for attempt in regexes.attempt_lists[made.fields.ordered.attempts]:
        rest = &regexes.nodes[attempt.rest]
        if attempt.rest == EMPTY and regexes.nullable(attempt.condition):
            made.flags |= NULLABLE
        all_plain &= attempt.condition == ANY_TEXT and rest.flags & PLAIN != 0
        in_any |= rest.flags
        nesting = max(nesting, rest.nesting, regexes.nodes[attempt.condition].nesting)
        made.shortest, made.longest = min(made.shortest, rest.shortest), max(made.longest, rest.longest)
    if all_plain and not made.fields.ordered.is_closing:
        made.flags |= in_any & LIMITS
    if made.fields.ordered.is_longest and not made.flags & NULLABLE:
        # This state has not matched, so its `shortest` must not be 0: other code takes `shortest == 0` in an ORDERED
        # state to mean "has matched". It could be 0 here, because a longest-match state holds a whole expression, such
        # as an intersection, for which `shortest` is only a lower bound.
        made.shortest = max(made.shortest, 1)
    return nesting


cdef int describe_wrapper(Regexes regexes, Node* made, const Node* body) noexcept nogil:
    cdef Counted counted = made.fields.counted
    cdef int kind = made.kind
    made.shortest = body.shortest
    if is_repeat(made):
        made.flags = body.flags | (NULLABLE if counted.least == 0 else 0)
        made.shortest, made.longest = times(body.shortest, counted.least), times(body.longest, counted.most)
        made.flags |= limits_of(regexes, counted)
        if 1 < counted.most < ENDLESS or 1 < counted.least:
            made.flags |= BOUNDED
    elif kind == LENGTH:
        made.flags = body.flags & (LOOKS_BEHIND | LIMITS | (NULLABLE if counted.least == 0 else 0))
        made.shortest, made.longest = max(body.shortest, counted.least), min(body.longest, counted.most)
        made.flags |= limits_of(regexes, counted)
    elif kind == JSON_BODY:
        made.flags = body.flags & (NULLABLE | LIMITS | EXCLUDES_WORDS)
    elif kind == JSON_ESCAPE or kind == MID_CHAR:
        made.flags = body.flags & LIMITS
        made.shortest = max(body.shortest, 1)
        if kind == JSON_ESCAPE:
            made.shortest = plus(made.shortest - 1, chars_to_end_escape(made.fields.escape))
    elif kind == LEXEME:
        made.shortest = max(body.shortest, regexes.nodes[made.fields.lexeme.spelling].shortest)
    elif kind != VARIANT:  # The kinds left for this branch are AHEAD, BEHIND and ITERATED, whose length is 0.
        made.flags = ASSERTS | (LOOKS_BEHIND if kind == BEHIND else body.flags & LOOKS_BEHIND)
        if (body.flags & NULLABLE != 0) == (kind != BEHIND or made.fields.behind.positive):
            made.flags |= NULLABLE
        made.shortest = made.longest = 0
    return body.nesting
