# States that end a match where `re.match` does, which is where Lark ends a terminal.
#
# `re` tries a pattern's alternatives in order and keeps the first that matches, so /a|ab/ never matches all of "ab".
# An *attempt* is one alternative that `re` would still try, and an ORDERED state is the list of attempts in that order.
# An attempt that matches removes all the later ones, which is also what makes lazy quantifiers work. If it matches
# while one of its lookaheads is undecided, the later attempts go on, under the condition that the lookahead fails.
# (A condition is an expression that the rest of the text must match; see nodes.pxi.)
#
# llguidance ends a terminal at its longest match instead. That is an ORDERED state with up to two attempts: first to
# go on, and then to stop.

cdef StateId ordered_state(Regexes regexes, StateId pattern) except -1 nogil:
    cdef Vec[Attempt] attempts
    attempts.push(Attempt(ANY_TEXT, pattern))
    return expand_attempts(regexes, &attempts, False)


cdef StateId longest_state(Regexes regexes, StateId state) except -1 nogil:
    """Returns a state that matches what `state` does, but lets its terminal end only at the longest match.

    DEAD and EMPTY are returned unchanged. Otherwise the result is ORDERED: its first attempt is the whole of `state`,
    and if `state` matches the empty text, its second attempt is EMPTY, which stops here.
    """
    cdef Attempt[2] attempts
    if state == DEAD or state == EMPTY:
        return state
    attempts[0], attempts[1] = Attempt(ANY_TEXT, state), Attempt(ANY_TEXT, EMPTY)
    return regexes.make_ordered(span(&attempts[0], 2 if regexes.nullable(state) else 1), False, True)


cdef int add_classes_of_attempts(Regexes regexes, AttemptListId attempts, Vec[ClassId]* tested) except -1 nogil:
    cdef Attempt attempt
    for attempt in regexes.attempt_lists[attempts]:
        if attempt.condition != ANY_TEXT:
            add_tested_classes(regexes, attempt.condition, tested)
            add_lookbehind_classes(regexes, attempt.condition, tested)
        add_tested_classes(regexes, attempt.rest, tested)
        add_lookbehind_classes(regexes, attempt.rest, tested)
    return 0


cdef inline Cat first_link(Regexes regexes, StateId state) noexcept nogil:
    """Returns the first expression of a concatenation and the rest. For any other state, returns it and EMPTY."""
    return regexes.nodes[state].fields.cat if regexes.nodes[state].kind == CAT else Cat(state, EMPTY)


cdef StateId derive_ordered(Regexes regexes, Ordered ordered, int code) except -1 nogil:
    cdef Span[Attempt] attempts = regexes.attempt_lists[ordered.attempts]
    cdef Vec[Attempt] moved
    cdef Cat chain
    cdef StateId rest
    cdef int i
    if ordered.is_longest:
        return longest_state(regexes, derive(regexes, attempts[0].rest, code))
    for i in reversed(range(attempts.size)):
        chain = first_link(regexes, attempts[i].rest)
        rest = derive(regexes, chain.first, code)
        if rest != DEAD:
            rest = advance_lookbehinds(regexes, regexes.cat(rest, chain.rest), code)
            moved.push(Attempt(derive_with_lookbehinds(regexes, attempts[i].condition, code), rest))
    return expand_attempts(regexes, &moved, ordered.is_closing)


cdef StateId expand_attempts(Regexes regexes, Vec[Attempt]* todo, bint is_closing) except -1 nogil:
    """Returns the ORDERED state for the attempts that it pops from `todo`, whose last entry has the highest priority.

    Each attempt is unfolded until it is about to read a character, or has matched. Duplicates are dropped, and so are
    attempts that an earlier one is seen to make pointless. The result is DEAD if no attempt is left, and EMPTY if the
    only one left has matched with no condition. `is_closing` (see extensions.pxi) is only copied to the result.
    """
    cdef Vec[Attempt] attempts
    # The conditions of the attempts that have matched so far, but depend on a lookahead. A later attempt counts only if
    # all these conditions fail.
    cdef Vec[StateId] matched
    cdef Set seen
    cdef Attempt attempt
    cdef StateId condition, rest
    while todo.size:
        attempt = todo.pop()
        if attempt.condition == DEAD or attempt.rest == DEAD or not seen.add(key_of(attempt.condition, attempt.rest)):
            continue
        regexes.work.spend(4)
        if unfold_first_link(regexes, attempt, todo):
            continue
        rest = without_iteration_marks(regexes, attempt.rest)
        if rest != attempt.rest and not seen.add(key_of(attempt.condition, rest)):
            continue
        condition = unless_any(regexes, attempt.condition, matched.view())
        if condition != DEAD and not is_overtaken(regexes, rest, attempts.view()):
            attempts.push(Attempt(condition, rest))
        if rest == EMPTY:
            if attempt.condition == ANY_TEXT:
                break
            matched.push(attempt.condition)
    if attempts.size == 1 and attempts[0].condition == ANY_TEXT and attempts[0].rest == EMPTY:
        return EMPTY
    return regexes.make_ordered(attempts.view(), is_closing, False) if attempts.size else DEAD


cdef int is_overtaken(Regexes regexes, StateId rest, Span[Attempt] earlier) except -1 nogil:
    """Returns True if a quick check finds an unconditional attempt in `earlier` that matches all that `rest` does.

    `re` would then never use a later attempt with `rest`. For example, /a{0,5}b/ overtakes /a{0,3}b/.
    """
    cdef Attempt attempt
    if rest == EMPTY or earlier.size > MOST_COMPARED:
        return False
    if regexes.nodes[rest].flags & (BOUNDED | PLAIN) != BOUNDED | PLAIN:
        return False
    for attempt in earlier:
        if attempt.condition == ANY_TEXT and covers(regexes, attempt.rest, rest):
            return True
    return False


cdef int unfold_first_link(Regexes regexes, Attempt attempt, Vec[Attempt]* todo) except -1 nogil:
    """Pushes onto `todo` the attempts that `attempt` becomes without reading a character, the preferred one last.

    It does so, and returns True, if the attempt begins with a CHOICE, a repeat, a lookaround or an ITERATED node.
    Otherwise it pushes nothing and returns False.
    """
    cdef Cat chain = first_link(regexes, attempt.rest)
    cdef Node first = regexes.nodes[chain.first]
    cdef Span[StateId] options
    cdef int i
    if first.kind == CHOICE:
        options = regexes.state_lists[first.fields.operands]
        for i in reversed(range(options.size)):
            todo.push(Attempt(attempt.condition, regexes.cat(options[i], chain.rest)))
    elif is_repeat(&first):
        unfold_repeat(regexes, first.kind, first.fields.counted, Attempt(attempt.condition, chain.rest), todo)
    elif first.kind == AHEAD or first.kind == BEHIND:
        todo.push(Attempt(regexes.both(attempt.condition, condition_to_skip(regexes, chain.first)), chain.rest))
    elif first.kind == ITERATED:
        # An ITERATED node holds a loop's remaining iterations. It comes first here only if the iteration before it read
        # nothing. `re` leaves a loop after an empty iteration, so the node is skipped.
        todo.push(Attempt(attempt.condition, chain.rest))
    else:
        return False
    return True


cdef int unfold_repeat(Regexes regexes, int kind, Counted loop, Attempt leaving, Vec[Attempt]* todo) except -1 nogil:
    """Pushes onto `todo` an attempt that runs the loop's body once more, and also `leaving` if `loop.least` is 0.

    `leaving` is the attempt that goes on after the loop. A greedy loop prefers the body, and a lazy one prefers to
    leave. The preferred attempt is pushed last.
    """
    cdef StateId again = regexes.repeat(kind, loop.body, max(loop.least - 1, 0), one_less(loop.most))
    if loop.least == 0 and regexes.nodes[loop.body].shortest == 0:
        again = regexes.make(ITERATED, again, 0, 0)
    if loop.least == 0 and kind == REPEAT:
        todo.push(leaving)
    todo.push(Attempt(leaving.condition, regexes.cat(loop.body, regexes.cat(again, leaving.rest))))
    if loop.least == 0 and kind == LAZY_REPEAT:
        todo.push(leaving)
    return 0


cdef StateId without_iteration_marks(Regexes regexes, StateId rest) except -1 nogil:
    """Returns the concatenation `rest` with each ITERATED node in it replaced by the loop that the node holds.

    Such a node ends its loop if the current iteration matches no text. But `rest` is about to read a character, so its
    current iterations are not empty, and their loops may go on.
    """
    cdef Vec[StateId] links
    cdef int i
    if regexes.nodes[rest].kind != CAT or not regexes.nodes[rest].flags & ASSERTS:
        return rest
    regexes.add_operands(rest, &links)
    for i in range(links.size):
        if regexes.nodes[links[i]].kind == ITERATED:
            links[i] = regexes.nodes[links[i]].fields.body
    return regexes.chain(links.view(), EMPTY)


cdef StateId unless_any(Regexes regexes, StateId condition, Span[StateId] others) except -1 nogil:
    """Returns an expression for the texts that match `condition` and none of `others`.

    "A and not (A and B)" is simplified to "A and not B". Otherwise the conditions in a loop would nest without end.
    """
    cdef Vec[StateId] given, asked, not_given
    cdef StateId other, conjunct
    add_conjuncts(regexes, condition, &given)
    for other in others:
        asked.clear()
        not_given.clear()
        add_conjuncts(regexes, other, &asked)
        for conjunct in asked.view():
            if not given.view().holds(conjunct):
                not_given.push(conjunct)
        condition = regexes.both(condition, regexes.without(ANY_TEXT, regexes.both_of(not_given.view())))
    return condition


cdef inline int add_conjuncts(Regexes regexes, StateId condition, Vec[StateId]* found) except -1 nogil:
    return regexes.add_operands(condition, found) if regexes.nodes[condition].kind == BOTH else found.push(condition)


cdef StateId condition_to_end(Regexes regexes, StateId state) except -1 nogil:
    """Returns the condition on the rest of the text under which a terminal in this state ends here.

    An ORDERED state ends here if some attempt has matched, and no attempt of higher priority ever will. A BOTH ends if
    all its operands do. Any other state ends wherever it matches.
    """
    cdef Node node = regexes.nodes[state]
    cdef Vec[StateId] overtaking
    cdef Attempt attempt
    cdef StateId operand, ends = DEAD
    # An intersection may hold an ORDERED state, as when a terminal's text must also match a keyword. So each operand is
    # asked where it ends.
    if node.kind == BOTH:
        ends = ANY_TEXT
        for operand in regexes.state_lists[node.fields.operands]:
            ends = regexes.both(ends, condition_to_end(regexes, operand))
        return ends
    if node.kind != ORDERED:
        return ANY_TEXT if node.flags & NULLABLE else DEAD
    if node.shortest:
        return DEAD
    for attempt in regexes.attempt_lists[node.fields.ordered.attempts]:
        if attempt.rest == EMPTY:
            ends = regexes.either(ends, unless_any(regexes, attempt.condition, overtaking.view()))
        else:
            operand = regexes.nonempty(attempt.rest) if node.fields.ordered.is_longest else attempt.rest
            overtaking.push(regexes.both(attempt.condition, regexes.cat(operand, ANY_TEXT)))
    return ends
