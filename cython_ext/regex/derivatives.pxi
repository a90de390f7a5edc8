# Computes what is left of an expression after one character, its derivative, and caches that as a transition.
#
# A lookahead that is still undecided stays in the result, with what is left of its condition: /(?=ab)\w+/ after "a" is
# /(?=b)\w*/. For lookbehinds, `advance_lookbehinds` has every lookbehind state in the result read the character. So a
# state holds all that matters about the text so far. nodes.pxi defines "condition", "lookbehind state" and "chain".
#
# A new kind of node needs at least a case in `add_tested_classes` and `derive` here, and in `describe` in
# properties.pxi. Check `add_operands` and `with_operands` in expressions.pxi too: for a kind that they do not list,
# they take the first field to be the only operand.

cdef inline Transitions* transitions_of(Regexes regexes, StateId state) except NULL nogil:
    """Returns the state's transitions, made on first use. The pointer stays valid when `regexes.nodes` grows."""
    return regexes.nodes[state].moves if regexes.nodes[state].moves else new_transitions(regexes, state)


cdef Transitions* new_transitions(Regexes regexes, StateId state) except NULL nogil:
    cdef Vec[ClassId] tested
    add_tested_classes(regexes, state, &tested)
    add_lookbehind_classes(regexes, state, &tested)
    regexes.work.spend(tested.size)
    cdef CharPartition* partition = regexes.classes.partition(&tested)
    cdef size_t size = sizeof(Transitions) + (partition.blocks - 1) * sizeof(StateId)
    cdef Transitions* moves = <Transitions*>regexes.arena.take(size)
    moves.partition = partition
    moves.uniform = NULL
    moves.safe = NULL
    memset(moves.targets, UNKNOWN, partition.blocks * sizeof(StateId))
    moves.targets[0] = DEAD
    regexes.nodes[state].moves = moves
    return moves


cdef inline StateId successor(Regexes regexes, StateId state, Transitions* moves, int block) except -1 nogil:
    """Returns the state after `state` reads any character of `block`. `moves` must be the transitions of `state`.

    Unlike `live_successor`, it does not check liveness, so a result other than DEAD may still be unable to match.
    """
    cdef StateId target = moves.targets[block]
    if target == UNKNOWN:
        target = moves.targets[block] = unsettled(
            derive_with_lookbehinds(regexes, state, moves.partition.samples[block])
        )
    return target if target >= 0 else unsettled(target)


cdef StateId step_char(Regexes regexes, StateId state, int code) except -1 nogil:
    if regexes.nodes[state].only_byte:
        return regexes.after_only_byte(state) if code == regexes.nodes[state].only_byte else DEAD
    cdef Transitions* moves = transitions_of(regexes, state)
    return successor(regexes, state, moves, block_of(moves.partition, code))


cdef inline ByteSet* first_bytes_of(Regexes regexes, StateId state) except NULL nogil:
    """Returns every byte that the state can read next, and perhaps others. For a MID_CHAR, the set is empty."""
    if regexes.nodes[state].only_byte:
        return &regexes.single_bytes[regexes.nodes[state].only_byte]
    return &transitions_of(regexes, state).partition.first_bytes


# Collecting the classes that divide the characters into a state's blocks

cdef int add_tested_classes(Regexes regexes, StateId state, Vec[ClassId]* tested) except -1 nogil:
    """Adds to `tested` every class that `derive` may test the next character against.

    A character that is in none of them leads to DEAD.
    """
    cdef Node node = regexes.nodes[state]
    cdef StateId operand
    regexes.work.spend(1)
    if node.only_byte:
        return tested.push(regexes.classes.singles[node.only_byte])
    while node.kind == CAT:
        add_tested_classes(regexes, node.fields.cat.first, tested)
        if regexes.nodes[node.fields.cat.first].shortest:
            return 0
        node = regexes.nodes[node.fields.cat.rest]
    if node.kind == CLASS:
        tested.push(node.fields.members)
    elif node.kind == TEXT:
        tested.push(regexes.classes.single(regexes.codes_left(node.fields.text)[0]))
    elif node.kind == WORDS:
        add_classes_of_words(regexes, node.fields.words, tested)
    elif node.kind in (EITHER, CHOICE):
        for operand in regexes.state_lists[node.fields.operands]:
            add_tested_classes(regexes, operand, tested)
    elif node.kind in (REPEAT, LAZY_REPEAT, AHEAD, BEHIND, ITERATED):
        add_tested_classes(regexes, node.fields.body, tested)
    elif node.kind == BOTH:
        for operand in regexes.state_lists[node.fields.operands]:
            add_classes_of_partition(regexes, operand, tested)
    elif node.kind == WITHOUT:
        add_classes_of_partition(regexes, node.fields.difference.kept, tested)
        add_classes_of_partition(regexes, node.fields.difference.removed, tested)
    elif node.kind == LENGTH:
        add_classes_of_partition(regexes, node.fields.body, tested)
    elif node.kind == JSON_BODY:
        add_classes_of_partition(regexes, node.fields.body, tested)
        tested.extend(regexes.tested.json_body.view())
    elif node.kind == JSON_ESCAPE:
        tested.extend(regexes.tested.json_escape.view())
    elif node.kind == MULTIPLE:
        tested.extend(regexes.tested.multiple.view())
    elif node.kind == COLUMN:
        tested.extend(regexes.tested.column.view())
    elif node.kind == ORDERED:
        add_classes_of_attempts(regexes, node.fields.ordered.attempts, tested)
    elif node.kind == LEXEME:
        if node.fields.lexeme.spelling != ANY_TEXT:
            add_classes_of_partition(regexes, node.fields.lexeme.spelling, tested)
        add_classes_in_context(regexes, node.fields.lexeme.state, node.fields.lexeme.context, tested)
    elif node.kind == VARIANT:
        add_classes_in_context(regexes, node.fields.variant.state, node.fields.variant.context, tested)
    return 0


cdef int add_classes_of_partition(Regexes regexes, StateId operand, Vec[ClassId]* tested) except -1 nogil:
    """Adds to `tested` the character classes that the operand's own blocks were made from.

    It is used for an operand that is stepped with `step_char`, which gives one result for a whole such block.
    """
    if regexes.nodes[operand].only_byte:
        return tested.push(regexes.classes.singles[regexes.nodes[operand].only_byte])
    return tested.extend(regexes.classes.class_lists[transitions_of(regexes, operand).partition.classes])


cdef int add_lookbehind_classes(Regexes regexes, StateId state, Vec[ClassId]* tested) except -1 nogil:
    """Adds to `tested` every class that `advance_lookbehinds` may test a character against, when given `state`."""
    cdef Vec[StateId] operands
    cdef StateId operand
    if not regexes.nodes[state].flags & LOOKS_BEHIND:
        return 0
    if regexes.nodes[state].kind == BEHIND:
        return add_classes_of_partition(regexes, regexes.nodes[state].fields.behind.lookbehind_state, tested)
    regexes.add_operands(state, &operands)
    regexes.work.spend(operands.size)
    for operand in operands.view():
        add_lookbehind_classes(regexes, operand, tested)
    return 0


# Computing the derivative of each kind of node

cdef StateId derive_with_lookbehinds(Regexes regexes, StateId state, int code) except -1 nogil:
    return advance_lookbehinds(regexes, derive(regexes, state, code), code)


cdef StateId derive(Regexes regexes, StateId state, int code) except -1 nogil:
    cdef Node node = regexes.nodes[state]
    cdef StateId kept
    regexes.work.spend(1)
    if node.only_byte:
        return regexes.after_only_byte(state) if code == node.only_byte else DEAD
    if node.kind == CLASS:
        return EMPTY if regexes.classes.holds(node.fields.members, code) else DEAD
    elif node.kind == TEXT:
        return regexes.rest_of_text(state) if regexes.codes_left(node.fields.text)[0] == code else DEAD
    elif node.kind == WORDS:
        return derive_words(regexes, node.fields.words, code)
    elif node.kind == CAT:
        return derive_chain(regexes, state, code)
    elif node.kind in (REPEAT, LAZY_REPEAT):
        return derive_repeat(regexes, node.fields.counted, code)
    elif node.kind in (EITHER, CHOICE):
        return derive_either(regexes, node.fields.operands, code)
    elif node.kind == BOTH:
        return derive_both(regexes, node.fields.operands, code)
    elif node.kind == WITHOUT:
        kept = derive_operand(regexes, node.fields.difference.kept, code)
        return regexes.without(kept, derive_operand(regexes, node.fields.difference.removed, code))
    elif node.kind == LENGTH:
        kept = derive_operand(regexes, node.fields.counted.body, code)
        return regexes.length(kept, max(node.fields.counted.least - 1, 0), one_less(node.fields.counted.most))
    elif node.kind == JSON_BODY:
        return derive_json_body(regexes, node.fields.body, code)
    elif node.kind == JSON_ESCAPE:
        return derive_escape(regexes, node.fields.escape, code)
    elif node.kind == MULTIPLE:
        return derive_multiple(regexes, node.fields.multiple, code)
    elif node.kind == COLUMN:
        return derive_column(regexes, node.fields.column, code)
    elif node.kind == ORDERED:
        return derive_ordered(regexes, node.fields.ordered, code)
    elif node.kind == LEXEME:
        return derive_lexeme(regexes, node.fields.lexeme, code)
    elif node.kind == VARIANT:
        return derive_variant(regexes, node.fields.variant, code)
    return DEAD  # Lookarounds, EMPTY and the like read nothing. `step_byte` handles a MID_CHAR itself.


cdef StateId advance_lookbehinds(Regexes regexes, StateId state, int code) except -1 nogil:
    """Returns the same expression after each lookbehind state in it has read the character."""
    cdef Node node = regexes.nodes[state]
    cdef Vec[StateId] operands
    cdef int i
    if not node.flags & LOOKS_BEHIND:
        return state
    if node.kind == BEHIND:
        return regexes.behind(
            step_char(regexes, node.fields.behind.lookbehind_state, code), node.fields.behind.positive
        )
    regexes.add_operands(state, &operands)
    regexes.work.spend(operands.size)
    for i in range(operands.size):
        operands[i] = advance_lookbehinds(regexes, operands[i], code)
    return regexes.with_operands(state, operands.view())


cdef StateId condition_to_skip(Regexes regexes, StateId state) except -1 nogil:
    """Returns the condition on the rest of the text under which the expression can match the empty text here.

    For an expression without lookarounds, that is ANY_TEXT if it is nullable, and DEAD if it is not.
    """
    cdef Node node = regexes.nodes[state]
    cdef Vec[StateId] operands
    cdef StateId condition
    cdef int i
    if node.shortest or not node.flags & ASSERTS:
        return ANY_TEXT if node.flags & NULLABLE else DEAD
    if node.kind == AHEAD:
        return node.fields.body
    if node.kind == BEHIND:
        condition = condition_to_skip(regexes, node.fields.behind.lookbehind_state)
        return condition if node.fields.behind.positive else regexes.without(ANY_TEXT, condition)
    if is_repeat(&node):
        return condition_to_skip(regexes, node.fields.counted.body) if node.fields.counted.least else ANY_TEXT
    regexes.add_operands(state, &operands)
    regexes.work.spend(operands.size)
    for i in range(operands.size):
        operands[i] = condition_to_skip(regexes, operands[i])
    return regexes.both_of(operands.view()) if node.kind == CAT else regexes.either_of(operands.view())


cdef StateId derive_operand(Regexes regexes, StateId operand, int code) except -1 nogil:
    """Returns the derivative of an operand of a BOTH, WITHOUT or LENGTH.

    One operand recurs in many states, so its cached transitions are used, unless it has lookbehind states. A cached
    transition has already advanced those, and `derive_with_lookbehinds` would advance them a second time.
    """
    if regexes.nodes[operand].flags & LOOKS_BEHIND:
        return derive(regexes, operand, code)
    return step_char(regexes, operand, code)


cdef StateId derive_chain(Regexes regexes, StateId chain, int code) except -1 nogil:
    """Returns the derivative of the concatenation `chain` by the character `code`.

    Any of the concatenated expressions may read the character, if all those before it can match the empty text.
    """
    cdef Vec[StateId] options
    cdef Cat cat
    # The loop skips links by letting them match the empty text. `asked` is the condition that their lookaheads put on
    # the text after the character. It becomes DEAD, which ends the loop, at a link that cannot be skipped.
    cdef StateId asked = ANY_TEXT
    cdef StateId condition
    while asked != DEAD:
        if regexes.nodes[chain].kind != CAT:
            options.push(regexes.provided(asked, derive(regexes, chain, code)))
            break
        cat = regexes.nodes[chain].fields.cat
        options.push(regexes.provided(asked, regexes.cat(derive(regexes, cat.first, code), cat.rest)))
        condition = condition_to_skip(regexes, cat.first)
        if condition != ANY_TEXT:
            asked = regexes.both(asked, derive(regexes, condition, code)) if condition != DEAD else DEAD
        chain = cat.rest
    return options[0] if options.size == 1 else either_without_overlaps(regexes, options.view())


cdef StateId derive_repeat(Regexes regexes, Counted repeat, int code) except -1 nogil:
    cdef StateId begun = derive(regexes, repeat.body, code), asked = DEAD, in_full
    if begun == DEAD:
        return DEAD
    in_full = regexes.cat(begun, regexes.repeat(REPEAT, repeat.body, max(repeat.least - 1, 0), one_less(repeat.most)))
    # If the body can match the empty text here, all the required iterations may have been empty ones before this one.
    # So after "a", /(a?){3}/ needs no more iterations. `asked` is the condition on the text after the character under
    # which that is so: ANY_TEXT if always, DEAD if never, and otherwise what the body's lookaheads still require.
    if repeat.least > 1:
        asked = derive(regexes, condition_to_skip(regexes, repeat.body), code)
    if asked == DEAD:
        return in_full
    begun = regexes.cat(begun, regexes.repeat(REPEAT, repeat.body, 0, one_less(repeat.most)))
    return begun if asked == ANY_TEXT else regexes.either(in_full, regexes.provided(asked, begun))


cdef StateId derive_either(Regexes regexes, StateListId operands, int code) except -1 nogil:
    cdef Vec[StateId] alive
    cdef StateId operand
    for operand in regexes.state_lists[operands]:
        operand = derive(regexes, operand, code)
        if operand != DEAD:
            alive.push(operand)
    return either_without_overlaps(regexes, alive.view())


cdef StateId derive_both(Regexes regexes, StateListId operands, int code) except -1 nogil:
    cdef Vec[StateId] derived
    cdef StateId operand
    for operand in regexes.state_lists[operands]:
        operand = derive_operand(regexes, operand, code)
        if operand == DEAD:
            return DEAD
        derived.push(operand)
    return regexes.both_of(derived.view())
