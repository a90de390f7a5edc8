# A *context* is what one terminal hands to the next, so that lookarounds can see across the boundary.
#
# After the keyword /if\b/, the text must not go on with a letter. After the name /[a-z]+/ it must not either, or the
# name would not have ended there. A context holds that as a condition: an expression that the rest of the text must
# match. It also holds each pattern that looks behind its terminal's start, with its lookbehind states (see nodes.pxi)
# advanced over the text so far. A grammar has finitely many contexts.
#
# Two kinds of state read a terminal together with the context in which it began:
# - A *lexeme* matches wherever the terminal can end. The parser then asks for the context that the terminal leaves.
# - A *variant* matches only where the terminal leaves one of some given contexts. So a parser of variants need not know
#   about contexts.

cdef inline StateId condition_of(Regexes regexes, ContextId context) noexcept nogil:
    return regexes.contexts[context].condition


cdef inline bint lets_text_end(Regexes regexes, ContextId context) noexcept nogil:
    return context == NO_CONTEXT or regexes.nullable(condition_of(regexes, context))


cdef ContextId with_condition(Regexes regexes, ContextId context, StateId condition) except -1 nogil:
    """Returns a context like `context`, except that the following text has to match `condition` instead.

    Returns NO_CONTEXT if `condition` is DEAD.
    """
    if condition == DEAD:
        return NO_CONTEXT
    if condition == condition_of(regexes, context):
        return context
    regexes.work.spend(1)
    return regexes.contexts.intern(Context(condition, regexes.contexts[context].looking_back))


cdef ContextId context_after_char(Regexes regexes, ContextId context, int code) except -1 nogil:
    """Returns the context after the character `code`, or NO_CONTEXT if that makes the context's condition DEAD."""
    cdef Vec[StateId] advanced
    cdef StateId pattern, condition = step_char(regexes, condition_of(regexes, context), code)
    for pattern in regexes.state_lists[regexes.contexts[context].looking_back]:
        advanced.push(advance_lookbehinds(regexes, pattern, code))
    if condition == DEAD:
        return NO_CONTEXT
    regexes.work.spend(1 + advanced.size)
    return regexes.contexts.intern(Context(condition, regexes.state_lists.intern(advanced.view())))


cdef ContextId context_left(Regexes regexes, StateId state, ContextId context, bint ends_as_re_does) except -1 nogil:
    """Returns the context that a terminal leaves if it ends now, in `state`, or NO_CONTEXT if it plainly cannot end.

    `context` must already have read the terminal's text. Without `ends_as_re_does`, the terminal may end at any match.
    With it, the result also forbids any following text that would make the terminal end elsewhere (see
    `condition_to_end` in ordered.pxi).
    """
    cdef StateId condition = ANY_TEXT if regexes.nullable(state) else DEAD
    if ends_as_re_does:
        condition = condition_to_end(regexes, state)
    condition = regexes.both(condition_of(regexes, context), condition)
    return with_condition(regexes, context, simplest_condition(regexes, condition))


cdef StateId simplest_condition(Regexes regexes, StateId condition) except -1 nogil:
    """Returns an equivalent condition, in a canonical form if the next character alone plainly decides it.

    A condition is an expression that the rest of the text must match. Most test only the next character, such as "no
    letter comes next". Equivalent ones then get one StateId, so fewer contexts arise. Any other condition is returned
    unchanged.
    """
    cdef StateId result = regexes.simplest_condition.get(condition)
    if result == UNKNOWN:
        result = as_test_of_next_char(regexes, condition)
        regexes.simplest_condition.put(condition, result)
    return result


cdef StateId as_test_of_next_char(Regexes regexes, StateId condition) except -1 nogil:
    """Returns the condition rewritten as "the next character is in this class, and then anything follows".

    If `condition` matches the empty text, the result does too. If characters after the next one may matter, `condition`
    is returned unchanged.
    """
    cdef Transitions* moves = transitions_of(regexes, condition)
    cdef Vec[int] bounds  # the starts and stops of the ranges of those next characters that satisfy the condition
    cdef StateId target
    cdef int segment
    for segment in range(moves.partition.segments):
        target = live_successor(regexes, condition, moves, moves.partition.block_of_segment[segment])
        if target != DEAD and target != ANY_TEXT:
            return condition
        if (target == ANY_TEXT) != bounds.size & 1:
            bounds.push(moves.partition.starts[segment])
    if bounds.size & 1:
        bounds.push(CODE_POINTS)
    cdef StateId next_char = regexes.one_of(regexes.classes.bounds.intern(bounds.view()))
    cdef StateId test = regexes.either(regexes.cat(next_char, ANY_TEXT), EMPTY if regexes.nullable(condition) else DEAD)
    return ANY_TEXT if next_char == ANY_CHAR and regexes.nullable(condition) else test


cdef int add_classes_in_context(
    Regexes regexes, StateId state, ContextId context, Vec[ClassId]* tested
) except -1 nogil:
    cdef StateId pattern
    if condition_of(regexes, context) != ANY_TEXT:
        add_classes_of_partition(regexes, condition_of(regexes, context), tested)
    for pattern in regexes.state_lists[regexes.contexts[context].looking_back]:
        add_lookbehind_classes(regexes, pattern, tested)
    return add_classes_of_partition(regexes, state, tested)


# Making and stepping LEXEME states

cdef StateId make_lexeme(Regexes regexes, StateId state, ContextId context, StateId spelling) except -1 nogil:
    if state == DEAD or context == NO_CONTEXT or spelling == DEAD:
        return DEAD
    cdef bint may_end = regexes.nullable(spelling) and context_left(regexes, state, context, True) != NO_CONTEXT
    return regexes.make_flagged(LEXEME, state, context, spelling, NULLABLE if may_end else 0)


cdef StateId derive_lexeme(Regexes regexes, Lexeme lexeme, int code) except -1 nogil:
    cdef StateId state = step_char(regexes, lexeme.state, code), spelling = step_char(regexes, lexeme.spelling, code)
    if state == DEAD or spelling == DEAD:
        return DEAD
    return make_lexeme(regexes, state, context_after_char(regexes, lexeme.context, code), spelling)


cdef inline ContextId context_after_lexeme(Regexes regexes, StateId matched) except -1 nogil:
    cdef ContextId context = regexes.context_after_lexeme.get(matched)
    cdef Lexeme lexeme
    if context == UNKNOWN:
        lexeme = regexes.nodes[matched].fields.lexeme
        context = context_left(regexes, lexeme.state, lexeme.context, True)
        regexes.context_after_lexeme.put(matched, context)
    return context


# Making and stepping VARIANT states

cdef StateId make_variant(Regexes regexes, StateId state, ContextId context, WantedContextsId wanted) except -1 nogil:
    if state == DEAD or context == NO_CONTEXT:
        return DEAD
    cdef WantedContexts ends = regexes.wanted_contexts[wanted]
    cdef ContextId left = context_left(regexes, state, context, ends.ends_as_re_does)
    cdef bint may_end = regexes.context_lists[ends.contexts].holds(left)
    return regexes.make_flagged(VARIANT, state, context, wanted, NULLABLE if may_end else 0)


cdef StateId derive_variant(Regexes regexes, Variant variant, int code) except -1 nogil:
    cdef StateId state = step_char(regexes, variant.state, code)
    return make_variant(regexes, state, context_after_char(regexes, variant.context, code), variant.wanted)


# Finding the terminals of a grammar whose lookbehinds can see text before the terminal's start

cdef int looks_back(Regexes regexes, StateId pattern, int before) except -1 nogil:
    """Returns whether a lookbehind in `pattern` might see text before the start of its terminal.

    The caller knows that at least `before` characters come between that start and `pattern`.
    """
    cdef Node node = regexes.nodes[pattern]
    cdef Vec[StateId] operands
    cdef StateId operand
    cdef int width
    if not node.flags & LOOKS_BEHIND:
        return False
    if node.kind == BEHIND:
        node = regexes.nodes[node.fields.behind.lookbehind_state]
        # `node` is now the lookbehind's expression, which for (?<=A) or (?<!A) is the concatenation of ANY_TEXT and A.
        # But if A is any one character, as in the start anchor (?<!.), the expression is /.+/ and looks back by 1.
        if node.kind != CAT:
            return before < 1
        width = regexes.nodes[node.fields.cat.rest].longest  # the most characters that A, in (?<=A), can match
        return before < width or looks_back(regexes, node.fields.cat.rest, before - width)
    regexes.add_operands(pattern, &operands)
    regexes.work.spend(operands.size)
    for operand in operands.view():
        if looks_back(regexes, operand, before):
            return True
        if node.kind == CAT:
            before = plus(before, regexes.nodes[operand].shortest)
    return False


@cython.final
cdef class Lookbehinds:
    """Records which terminals of a grammar look behind their own start, and where a context keeps their patterns."""

    cdef Regexes regexes
    # For each terminal, the index of its pattern in the list `Context.looking_back` of every context. It is UNKNOWN for
    # a terminal whose lookbehinds cannot see text before the terminal's start.
    cdef Vec[int] indexes
    cdef ContextId first_context  # the context at the start of the text

    @staticmethod
    cdef Lookbehinds among(Regexes regexes, Span[StateId] patterns):
        cdef Lookbehinds self = Lookbehinds()
        cdef Vec[StateId] looking_back
        cdef StateId pattern
        self.regexes = regexes
        for pattern in patterns:
            self.indexes.push(UNKNOWN)
            if looks_back(regexes, pattern, 0):
                self.indexes[self.indexes.size - 1] = looking_back.size
                looking_back.push(pattern)
        self.first_context = regexes.contexts.intern(Context(ANY_TEXT, regexes.state_lists.intern(looking_back.view())))
        return self

    cdef inline bint exist(self) noexcept nogil:
        return self.regexes.state_lists[self.regexes.contexts[self.first_context].looking_back].size > 0

    cdef inline bint has(self, int terminal) noexcept nogil:
        return self.indexes[terminal] != UNKNOWN

    cdef inline StateId pattern_in(self, ContextId context, int terminal) noexcept nogil:
        """Returns the terminal's pattern, in which the lookbehinds have read the text that led to `context`.

        `has(terminal)` must be true.
        """
        return self.regexes.state_lists[self.regexes.contexts[context].looking_back][self.indexes[terminal]]
