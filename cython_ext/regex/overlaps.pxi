# Keeps a state small by merging alternatives that differ only in the counts of their repeats.
#
# Under /(.{1,80}\n?){1,20}/ a line can end anywhere, so a state would have an alternative for each way to cut the text
# into lines. But one alternative *covers* another if it matches all that the other does, as /a{0,5}b/ covers /a{0,3}b/,
# and then the other is dropped. Two whose ranges of counts overlap or touch are joined: /a{1,2}b|a{3,4}b/ becomes
# /a{1,4}b/. Of the cuts into lines, at most two are left: one that has begun the fewest lines, and one that has just
# begun one more, and so has more room in its current line.

cdef enum:
    # With more alternatives than this, `either_without_overlaps` merges none, and `is_overtaken` (ordered.pxi) drops
    # none, since comparing all pairs takes quadratic time.
    MOST_COMPARED = 128


cdef StateId either_without_overlaps(Regexes regexes, Span[StateId] options) except -1 nogil:
    cdef StateId joined, option, whole = regexes.either_of(options)
    cdef Vec[StateId] kept
    cdef int i
    if regexes.nodes[whole].kind != EITHER or regexes.nodes[whole].flags & (BOUNDED | ASSERTS) != BOUNDED:
        return whole
    options = regexes.state_lists[regexes.nodes[whole].fields.operands]
    if options.size > MOST_COMPARED:
        return whole
    for option in options:
        i = 0
        while i < kept.size:
            joined = join(regexes, kept[i], option)
            if joined == DEAD:
                i += 1
            else:  # The joined alternative may now overlap ones that were already compared, so start again.
                option, kept[i], i = joined, kept.last(), 0
                kept.pop()
        kept.push(option)
    return whole if kept.size == options.size else regexes.either_of(kept.view())


cdef inline Counted as_repeat(Regexes regexes, StateId link, StateId other) noexcept nogil:
    """Returns the body and counts of `link`, seen as a repeat, for comparison with the expression `other`.

    If `link` is not a repeat, it counts as one iteration of itself: /a/ is /a{1,1}/. So does a repeat that is the body
    of the repeat `other`, as /a+/ is of /(a+){2,3}/.
    """
    cdef const Node* node = &regexes.nodes[link]
    if is_repeat(node) and not (is_repeat(&regexes.nodes[other]) and regexes.nodes[other].fields.body == link):
        return node.fields.counted
    return Counted(link, 1, 1)


cdef int covers(Regexes regexes, StateId wider, StateId narrower) except -1 nogil:
    """Returns True if `wider` matches all that `narrower` does. False only means that a quick check cannot show it."""
    cdef Cat one, other
    cdef Counted outer, inner
    if regexes.nodes[wider].flags & ASSERTS or regexes.nodes[wider].longest < regexes.nodes[narrower].longest:
        return False
    while wider != narrower and wider != EMPTY and narrower != EMPTY:
        regexes.work.spend(1)
        one, other = first_link(regexes, wider), first_link(regexes, narrower)
        outer, inner = as_repeat(regexes, one.first, other.first), as_repeat(regexes, other.first, one.first)
        if outer.body == inner.body and outer.least <= inner.least and inner.most <= outer.most:
            narrower = other.rest
        elif not regexes.nullable(one.first):
            return False
        wider = one.rest
    return wider == narrower or narrower == EMPTY and regexes.nullable(wider)


cdef StateId join(Regexes regexes, StateId left, StateId right) except -1 nogil:
    """Returns an expression that matches exactly what `left` or `right` matches, without adding a choice.

    That is one of the two, if it covers the other, or the two with the counts of one repeat merged. Returns DEAD if
    neither way works.
    """
    if covers(regexes, left, right):
        return left
    if covers(regexes, right, left):
        return right
    cdef Vec[StateId] links
    cdef Cat one = first_link(regexes, left), other = first_link(regexes, right)
    while one.first == other.first and one.rest != EMPTY and other.rest != EMPTY:
        links.push(one.first)
        one, other = first_link(regexes, one.rest), first_link(regexes, other.rest)
    cdef Counted ours = as_repeat(regexes, one.first, other.first), theirs = as_repeat(regexes, other.first, one.first)
    if one.rest != other.rest or ours.body != theirs.body:
        return DEAD
    if max(ours.least, theirs.least) > plus(min(ours.most, theirs.most), 1):
        return DEAD
    links.push(regexes.repeat(REPEAT, ours.body, min(ours.least, theirs.least), max(ours.most, theirs.most)))
    return regexes.chain(links.view(), one.rest)
