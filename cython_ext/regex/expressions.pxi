# The table of all regex states of one shard, and the constructors that fill it.
#
# The constructors normalize: unordered choices are sorted and flattened, and an expression that obviously matches
# nothing becomes DEAD. That is enough for an expression to have finitely many derivatives. nodes.pxi defines the nodes,
# and the words "chain", "link" and "condition". Most other files of this folder are functions on this table.

cdef struct FixedClasses:
    # For each of the node kinds JSON_BODY, JSON_ESCAPE, MULTIPLE and COLUMN, the character classes that every node of
    # that kind must tell apart, such as the backslash for a JSON_BODY. `add_tested_classes` uses them to divide the
    # characters into a state's blocks.
    Vec[ClassId] json_body, json_escape, multiple, column


@cython.final
cdef class Regexes:
    cdef Workspace work
    cdef CharClasses classes
    # No token has more bytes than this, so counters.pxi may drop a larger limit on a count, as in {0,500}. It is
    # ENDLESS if shortcuts are turned off, and then no limit is dropped.
    cdef int longest_token
    # The node of each state, indexed by StateId. Making a node may move the array, so keep a copy of a node, and not a
    # pointer to it, across any call that can make one.
    cdef Vec[Node] nodes
    cdef Index index  # a hash table that finds an existing node's StateId from its kind and fields
    cdef Arena arena  # the memory of the nodes' Transitions, UniformChars and SafeChars records, which never move
    cdef FixedClasses tested
    cdef ByteSet single_bytes[128]  # for each ASCII byte, the set that holds only that byte
    cdef StateId hex_digit, low_surrogate
    # The fields from here to `context_lists` store data that does not fit in a node, such as its list of operands.
    # Nodes and other records refer to that data by number.
    cdef Interner[StateId] state_lists
    cdef Interner[int] texts
    # The words of all word lists, which are choices among many literal texts (see word_lists.pxi). A WORDS node refers
    # to a range of this array. Each word points to its characters, which are stored in `texts`.
    cdef Vec[ListedWord] words
    # The state that `word_list` or `run_list` (word_lists.pxi) returned for each encoded list of words, keyed by that
    # list's TextId in `texts`. The two functions encode their lists differently, so their keys cannot collide.
    cdef Map[StateId] word_lists
    cdef Interner[Attempt] attempt_lists
    cdef Numbering[Divisor] divisors
    cdef Numbering[ColumnRange] column_ranges
    cdef Numbering[Context] contexts
    cdef Numbering[WantedContexts] wanted_contexts
    cdef Interner[ContextId] context_lists
    # Each of the remaining fields caches the results of the function that has the same name as the field.
    cdef Map[StateId] simplest_condition
    cdef Map[Unlimited] without_limits
    cdef Map[ContextId] context_after_lexeme
    cdef Map[ByteSet] find_extension
    cdef Map[int] can_close, longest_distance_to_match, can_always_go_on

    def __init__(self, Workspace work, CharClasses classes, int longest_token):
        self.work, self.classes, self.longest_token = work, classes, longest_token
        self.make(NOTHING_KIND, 0, 0, 0)  # This first node gets the number DEAD.
        self.make(EMPTY_KIND, 0, 0, 0)  # This node gets the number EMPTY.
        self.make(CLASS, ALL_CHARS, 0, 0)  # This node gets the number ANY_CHAR.
        self.make(REPEAT, ANY_CHAR, 0, ENDLESS)  # This node gets the number ANY_TEXT.
        self.contexts.intern(Context(DEAD, UNKNOWN))  # This dummy takes the number NO_CONTEXT, so no real context does.
        prepare_json_strings(self)
        for code in range(128):
            add_byte(&self.single_bytes[code], code)
        for code in b"-.0123456789":
            self.tested.multiple.push(classes.single(code))
        self.tested.column.push(ALL_CHARS)
        for code in b"\n\t ":
            self.tested.column.push(classes.single(code))

    cdef size_t bytes(self) noexcept nogil:
        return (
            self.classes.bytes() + self.nodes.bytes() + self.index.bytes() + self.arena.bytes()
            + self.state_lists.bytes() + self.texts.bytes() + self.attempt_lists.bytes() + self.divisors.bytes()
            + self.column_ranges.bytes() + self.contexts.bytes() + self.wanted_contexts.bytes()
            + self.context_lists.bytes() + self.without_limits.bytes() + self.simplest_condition.bytes()
            + self.context_after_lexeme.bytes() + self.find_extension.bytes() + self.can_close.bytes()
            + self.longest_distance_to_match.bytes() + self.can_always_go_on.bytes()
            + self.words.bytes() + self.word_lists.bytes()
        )

    cdef inline bint nullable(self, StateId state) noexcept nogil:
        return self.nodes[state].flags & NULLABLE

    cdef inline Span[int] codes_left(self, Text text) noexcept nogil:
        return self.texts[text.codes].skip(text.offset)

    # Making nodes exactly as given, without normalizing

    cdef inline StateId make(self, int kind, int first, int second, int third) except -1 nogil:
        """Returns the state with this kind and these fields, and adds a node for it if `index` has none.

        Pass the fields in the order of the kind's struct in nodes.pxi, and 0 for each unused argument.
        """
        return self.make_flagged(kind, first, second, third, 0)

    cdef StateId make_flagged(self, int kind, int first, int second, int third, int flags) except -1 nogil:
        """As `make`, but a new node starts with `flags`. Pass flags only for a LEXEME or a VARIANT.

        `describe` (properties.pxi) computes no flags for those two kinds, so they keep the given ones. For most other
        kinds it overwrites them. An existing node is returned unchanged.
        """
        cdef const Node* known
        cdef StateId state
        self.index.seek(mix(mix(mix(key_of(kind, first)) ^ key_of(second, third))))
        while True:
            state = self.index.next()
            if state < 0:
                break
            known = &self.nodes[state]
            if known.fields.numbers[0] == first and known.fields.numbers[1] == second and known.kind == kind:
                if known.fields.numbers[2] == third or kind == TEXT:
                    return state
        state = self._append(kind, first, second, third, flags)
        self.index.add(state)
        return state

    cdef StateId _append(self, int kind, int first, int second, int third, int flags) except -1 nogil:
        cdef Node made
        memset(&made, 0, sizeof(made))
        self.work.spend(32)
        if self.nodes.size % 4096 == 4095:  # Checking the shard's limits takes the GIL, so it is done seldom.
            self.work.count_states()
        made.kind, made.flags = kind, flags
        made.fields.numbers[0], made.fields.numbers[1], made.fields.numbers[2] = first, second, third
        describe(self, &made)
        self.nodes.push(made)
        return self.nodes.size - 1

    cdef StateId rest_of_text(self, StateId state) except -1 nogil:
        """Returns the state after the TEXT node `state` reads its next character, which is EMPTY after the last one.

        The result is cached in `Text.rest`. A node that is made here is found only that way, so it is not entered in
        `index`.
        """
        cdef Text text = self.nodes[state].fields.text
        if text.rest == DEAD:
            text.rest = EMPTY
            if self.nodes[state].shortest > 1:
                text.rest = self._append(TEXT, text.codes, text.offset + 1, DEAD, 0)
            self.nodes[state].fields.text.rest = text.rest
        return text.rest

    cdef StateId after_only_byte(self, StateId state) except -1 nogil:
        """Returns the state after the node reads its `only_byte`, the one character that it accepts next.

        `only_byte` must not be 0. A node that is made here is not interned in the hash table `index`. So an equal
        expression that arises elsewhere gets another StateId, which loses a little sharing but changes no result.
        """
        cdef Node node = self.nodes[state]
        cdef StateId after = node.after_only_byte
        if after == UNKNOWN:
            if node.kind == CAT:
                after = self.after_only_byte(node.fields.cat.first)
                after = node.fields.cat.rest if after == EMPTY else self._append(CAT, after, node.fields.cat.rest, 0, 0)
            else:
                after = self.rest_of_text(state) if node.kind == TEXT else EMPTY
            self.nodes[state].after_only_byte = after
        return after

    cdef StateId make_list(self, int kind, Span[StateId] operands) except -1 nogil:
        self.work.spend(operands.size)
        return self.make(kind, self.state_lists.intern(operands), 0, 0)

    cdef StateId make_ordered(self, Span[Attempt] attempts, bint is_closing, bint is_longest) except -1 nogil:
        self.work.spend(2 * attempts.size)
        return self.make(ORDERED, self.attempt_lists.intern(attempts), is_closing, is_longest)

    # Taking a node apart, and putting it together again

    cdef int add_operands(self, StateId state, Vec[StateId]* found) except -1 nogil:
        """Appends the node's direct subexpressions to `found`.

        For a CAT, these are all the concatenated expressions. For an ORDERED, they are the fields `condition` and
        `rest` of each alternative that `re` would still try (see ordered.pxi). For a LEXEME or a VARIANT, only the
        terminal's own state is appended.
        """
        cdef const Node* node = &self.nodes[state]
        cdef Attempt attempt
        if node.kind == CAT:
            while node.kind == CAT:
                found.push(node.fields.cat.first)
                state = node.fields.cat.rest
                node = &self.nodes[state]
            found.push(state)
        elif node.kind in (EITHER, CHOICE, BOTH):
            found.extend(self.state_lists[node.fields.operands])
        elif node.kind == ORDERED:
            for attempt in self.attempt_lists[node.fields.ordered.attempts]:
                found.push(attempt.condition)
                found.push(attempt.rest)
        elif node.kind == WITHOUT:
            found.push(node.fields.difference.kept)
            found.push(node.fields.difference.removed)
        elif node.kind not in (NOTHING_KIND, EMPTY_KIND, CLASS, TEXT, WORDS, MULTIPLE, COLUMN):
            found.push(node.fields.body)
        return 0

    cdef StateId with_operands(self, StateId state, Span[StateId] operands) except -1 nogil:
        """Returns an expression like `state`, but with `operands`, which are in the order that `add_operands` gives.

        Call it only on a node that has the flag LOOKS_BEHIND, FAR_LIMIT or HIGH_LIMIT. Some nodes that never have those
        flags, such as a LEXEME, would be rebuilt wrongly.
        """
        cdef Node node = self.nodes[state]
        if node.kind == CAT:
            return self.chain(operands, EMPTY)
        if node.kind == EITHER:
            return self.either_of(operands)
        if node.kind == CHOICE:
            return self.make_list(CHOICE, operands)
        if node.kind == BOTH:
            return self.both_of(operands)
        if node.kind == ORDERED:
            return self.make_ordered(
                span(<Attempt*>operands.data, operands.size // 2),
                node.fields.ordered.is_closing,
                node.fields.ordered.is_longest,
            )
        if node.kind == WITHOUT:
            return self.without(operands[0], operands[1])
        if is_repeat(&node):
            return self.repeat(node.kind, operands[0], node.fields.counted.least, node.fields.counted.most)
        if node.kind == LENGTH:
            return self.length(operands[0], node.fields.counted.least, node.fields.counted.most)
        if node.kind == AHEAD:
            return self.ahead(operands[0])
        return self.make(node.kind, operands[0], node.fields.numbers[1], node.fields.numbers[2])

    # Constructors, which simplify an expression before they make a node for it

    cdef StateId one_of(self, ClassId members) except -1 nogil:
        return self.make(CLASS, members, 0, 0) if members != NO_CHARS else DEAD

    cdef StateId one_char(self, int code) except -1 nogil:
        return self.one_of(self.classes.single(code))

    cdef StateId literal(self, Span[int] codes) except -1 nogil:
        if codes.size < 2:
            return self.one_char(codes[0]) if codes.size else EMPTY
        self.work.spend(codes.size)
        return self.make(TEXT, self.texts.intern(codes), 0, DEAD)

    cdef StateId cat(self, StateId first, StateId rest) except -1 nogil:
        cdef Vec[StateId] links
        if first == DEAD or rest == DEAD:
            return DEAD
        if first == EMPTY or rest == EMPTY:
            return rest if first == EMPTY else first
        if rest == ANY_TEXT and self.nodes[first].flags & (NULLABLE | ASSERTS) == NULLABLE:
            return ANY_TEXT
        if self.nodes[first].kind == CAT:
            self.add_operands(first, &links)
            return self.chain(links.view(), rest)
        if self.nodes[first].kind == AHEAD:
            return self.provided(self.nodes[first].fields.body, rest)
        return self.make(CAT, first, rest, 0)

    cdef StateId chain(self, Span[StateId] links, StateId rest) except -1 nogil:
        cdef int i
        self.work.spend(links.size)
        for i in reversed(range(links.size)):
            rest = self.cat(links[i], rest)
        return rest

    cdef StateId provided(self, StateId condition, StateId rest) except -1 nogil:
        """Returns an expression that matches `rest`, provided that all the text from its start on matches `condition`.

        That is a lookahead followed by `rest`. If `rest` begins with a lookahead too, the two merge into one. Without
        the merging, a loop with a lookahead could add one more for each character, and have endless states.
        """
        cdef Node node = self.nodes[rest]
        if condition == DEAD or rest == DEAD:
            return DEAD
        if condition == ANY_TEXT:
            return rest
        if rest == EMPTY:
            return self.ahead(condition)
        if node.kind == AHEAD:
            return self.ahead(self.both(condition, node.fields.body))
        if node.kind == CAT and self.nodes[node.fields.cat.first].kind == AHEAD:
            condition = self.both(condition, self.nodes[node.fields.cat.first].fields.body)
            return self.provided(condition, node.fields.cat.rest)
        return self.make(CAT, self.ahead(condition), rest, 0)

    cdef StateId ahead(self, StateId condition) except -1 nogil:
        if condition == DEAD or condition == ANY_TEXT:
            return EMPTY if condition == ANY_TEXT else DEAD
        return self.make(AHEAD, condition, 0, 0)

    cdef StateId behind(self, StateId lookbehind_state, bint positive) except -1 nogil:
        if lookbehind_state == DEAD or lookbehind_state == ANY_TEXT:
            return EMPTY if (lookbehind_state == ANY_TEXT) == positive else DEAD
        return self.make(BEHIND, lookbehind_state, positive, 0)

    cdef StateId _set_of(self, int kind, Span[StateId] operands, StateId neutral, StateId absorbing) except -1 nogil:
        """Returns the union (for EITHER) or the intersection (for BOTH) of the operands, flattened and sorted.

        A `neutral` operand is dropped, and an `absorbing` one is the whole result.
        """
        cdef Vec[StateId] flattened
        cdef StateId operand
        for operand in operands:
            if operand == absorbing:
                return absorbing
            if self.nodes[operand].kind == kind:
                self.add_operands(operand, &flattened)
            elif operand != neutral:
                flattened.push(operand)
        flattened.sort_unique()
        if flattened.size < 2:
            return flattened[0] if flattened.size else neutral
        return self.make_list(kind, flattened.view())

    cdef StateId either_of(self, Span[StateId] operands) except -1 nogil:
        return self._set_of(EITHER, operands, DEAD, ANY_TEXT)

    cdef StateId both_of(self, Span[StateId] operands) except -1 nogil:
        cdef StateId state = self._set_of(BOTH, operands, ANY_TEXT, DEAD)
        return state if self.nodes[state].shortest <= self.nodes[state].longest else DEAD

    cdef StateId either(self, StateId one, StateId other) except -1 nogil:
        cdef StateId[2] operands = [one, other]
        if one == DEAD or other == DEAD:
            return other if one == DEAD else one
        return self.either_of(span(&operands[0], 2))

    cdef StateId both(self, StateId one, StateId other) except -1 nogil:
        cdef StateId[2] operands = [one, other]
        return self.both_of(span(&operands[0], 2))

    cdef StateId without(self, StateId kept, StateId removed) except -1 nogil:
        if kept == DEAD or removed == ANY_TEXT or kept == removed:
            return DEAD
        if removed == DEAD:
            return kept
        if kept == ANY_TEXT and self.nodes[removed].kind == WITHOUT:
            # "Anything except (anything except X)" is just X.
            if self.nodes[removed].fields.difference.kept == ANY_TEXT:
                return self.nodes[removed].fields.difference.removed
        return self.make(WITHOUT, kept, removed, 0)

    cdef StateId nonempty(self, StateId state) except -1 nogil:
        """Returns an expression that matches what `state` does, except the empty text.

        Where it can, it rewrites the expression, such as /a*/ to /a+/, so that it stays PLAIN (see nodes.pxi): known to
        be live without a search. Otherwise it subtracts the empty text with a WITHOUT node, which is never PLAIN.
        """
        cdef Node node = self.nodes[state]
        cdef Vec[StateId] options
        cdef int i
        self.work.spend(1)
        if not node.flags & (NULLABLE | ASSERTS):
            return state
        if node.flags & (ASSERTS | LOOKS_BEHIND) or node.kind not in (REPEAT, EITHER, CAT):
            return self.without(state, EMPTY)
        if node.kind == REPEAT:
            return self.repeat(REPEAT, self.nonempty(node.fields.body), 1, node.fields.counted.most)
        if node.kind == EITHER:
            self.add_operands(state, &options)
            for i in range(options.size):
                options[i] = self.nonempty(options[i])
            return self.either_of(options.view())
        while node.kind == CAT:
            options.push(self.cat(self.nonempty(node.fields.cat.first), node.fields.cat.rest))
            state = node.fields.cat.rest
            node = self.nodes[state]
        options.push(self.nonempty(state))
        return self.either_of(options.view())

    cdef StateId repeat(self, int kind, StateId body, int least, int most) except -1 nogil:
        if least > most or body == DEAD and least:
            return DEAD
        if most == 0 or body == DEAD or body == EMPTY:
            return EMPTY
        return body if least == most == 1 else self.make(kind, body, least, most)

    cdef StateId length(self, StateId body, int least, int most) except -1 nogil:
        cdef Node node = self.nodes[body]
        cdef Counted inner = node.fields.counted
        if max(least, node.shortest) > min(most, node.longest):
            return DEAD
        if node.shortest >= least and node.longest <= most:
            return body
        if node.kind == REPEAT and self.nodes[inner.body].kind == CLASS:
            return self.repeat(REPEAT, inner.body, max(least, inner.least), min(most, inner.most))
        return self.make(LENGTH, body, least if least > node.shortest else 0, most if most < node.longest else ENDLESS)

    cdef StateId json_body(self, StateId body) except -1 nogil:
        return body if body == DEAD or body == EMPTY else self.make(JSON_BODY, body, 0, 0)
