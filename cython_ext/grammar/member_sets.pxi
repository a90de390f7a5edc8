# A *member set* is a rule whose members may come in any order, as those of a JSON object do (see `ir.MemberSet`). This
# file decides which members may come next, and which are still missing.
#
# Twenty optional members have a million subsets, so no subset is listed in advance. Three terms are used:
# - The *seen members* are those that a text has had so far. They are interned, as a `SeenMembersId`.
# - A *slot* is a place for one declared key, or for any number of undeclared keys that the schema treats alike. A
#   member is one way to fill a slot, such as the key with a value of one type. Each member belongs to one slot.
# - The *diagram* is an acyclic graph whose paths, from the first node to the last, are the valid combinations of
#   members. Each path has one edge for each slot, which says what member fills the slot, if any, and how often.
#
# For an object with a required "a" and an optional "b", the diagram is:
#
#     0 --a--> 1 --b-----> 2
#                --none-->
#
# On a path that has all the seen members, the other members are the missing ones: after "b", that is "a". The set can
# be finished along that path if each of them has a text, and they break no required order and no limit of the set. One
# pass over the edges from each end finds the cheapest missing members after every member that could come next.

cdef extern from *:
    ctypedef int MemberSetId "ID(MemberSet)"
    ctypedef int SeenMembersId "ID(SeenMembers)"

cdef enum:  # the bits of `Slot.flags`, with the same values as in ir.py
    # The slot must be filled. This flag is read only to build the diagram of a set whose `ir.MemberSet` has none.
    REQUIRED = 1
    BARRIER = 2  # While this slot is empty, no member of a slot with a higher index may come.
    REPEATS = 4  # The slot has only one member, which may come more than once.

cdef enum:
    NO_MEMBER = -1


cdef struct Slot:
    int flags
    # The seen members count how often each member of this slot has come, but only up to this number. The diagram treats
    # all higher counts alike.
    int highest_count


cdef struct Edge:
    int source, target  # the nodes of the diagram that the edge leads from and to
    int slot
    int member  # the member that fills `slot` on this edge, or NO_MEMBER if the edge leaves the slot empty
    int count  # how many times `member` must come: exactly so many, or at least so many if `or_more` is set
    bint or_more


cdef struct MemberSet:
    Span[int] slot_of  # indexed by member: the index of the slot that the member belongs to
    Span[Slot] slots
    Span[Edge] edges  # the diagram's edges, sorted by source node; each leads to a node with a higher number
    int nodes
    # `ordered_slots`: so many of the first slots must be filled in order, and before any other slot.
    # `most`: the largest number of members that a text may have, or ENDLESS.
    # `most_surplus`: how many unneeded undeclared keys may come before the last needed one, or ENDLESS. Without this
    # limit, they could use up the example keys (`ir.Examples`) from which a token budget takes the needed one.
    int ordered_slots, most, most_surplus
    # Whether some slot has several members. Their texts may overlap, as those of `"a": integer` and `"a": number` do,
    # so one text can be read with different seen members, which `MemberSets.merge` then joins.
    bint overlaps


cdef struct SeenMembersHead:
    # The header of a `SeenMembersId`'s interned list of ints. The rest of that list has, for each member, how many
    # times it has been seen (counted up to its slot's `highest_count`).

    MemberSetId member_set
    # How many members the text has had so far. It is counted only if `MemberSet.most` limits that number, and otherwise
    # stays 0.
    int total
    # How many times a member came although its count had already reached its slot's `highest_count`. This is counted
    # only if `MemberSet.most_surplus` is not ENDLESS, and only up to `most_surplus + 1`.
    int surplus
    # The slots with a lower index can no longer be filled: they are among the first `MemberSet.ordered_slots`, which
    # must be filled in order, and the text has gone past them.
    int first_open_slot


cdef struct Shortfall:
    # The number and the cost of the members that must still be written before a member set may close. The cost includes
    # one separator (in JSON, a comma) for each of them.

    int members  # how many members are missing; ENDLESS if the set cannot be finished
    int cost


cdef struct MemberCosts:
    # The cost of each member, and of the separator between members (in JSON, the comma). The cost UNKNOWN means that
    # the member or separator may not be used: it has no text, or its cost is not known yet. A caller that only asks
    # whether the set can be finished gives the cost 0 to all that may be used.
    const int* of_member
    int of_separator


cdef struct DiagramPass:
    MemberSet members
    SeenMembersHead head
    const int* counts  # how many times each member has been seen, counted up to its slot's `highest_count`
    MemberCosts costs
    # If True, the best path is the one that misses the fewest members. If False, it is the one of lowest cost.
    bint fewest_first
    Vec[uint8_t] slot_is_taken
    # Indexed by node of the diagram: the missing members (their number and cost) on the best path from that node to the
    # last node.
    Vec[Shortfall] to_end


cdef inline Shortfall cannot_finish() noexcept nogil:
    return Shortfall(ENDLESS, ENDLESS)


cdef inline Shortfall shortfall_sum(Shortfall one, Shortfall other) noexcept nogil:
    return Shortfall(plus(one.members, other.members), plus(one.cost, other.cost))


cdef inline bint is_cheaper(const DiagramPass* run, Shortfall one, Shortfall other) noexcept nogil:
    if run.fewest_first or one.cost == other.cost or max(one.members, other.members) == ENDLESS:
        return one.members < other.members or one.members == other.members and one.cost < other.cost
    return one.cost < other.cost


cdef inline Shortfall edge_shortfall(DiagramPass* run, const Edge* edge, int written_next) noexcept nogil:
    """Returns how many more times the edge's member has to come, and the cost of that with one separator (in JSON, a
    comma) each time. The result is zero for an edge that leaves its slot empty.

    `written_next`, 0 or 1, is added to the number of times that the member has been seen. Returns `cannot_finish()`
    instead if the edge contradicts the seen members, or needs a member that cannot be written.
    """
    cdef int flags = run.members.slots[edge.slot].flags
    if edge.member == NO_MEMBER:
        return cannot_finish() if run.slot_is_taken[edge.slot] else Shortfall(0, 0)
    cdef int missing = edge.count - run.counts[edge.member] - written_next
    if missing <= 0:
        return Shortfall(0, 0) if missing == 0 or edge.or_more else cannot_finish()
    if flags & REPEATS:
        if run.head.surplus > run.members.most_surplus:
            return cannot_finish()
    elif run.slot_is_taken[edge.slot] or edge.slot < run.head.first_open_slot:
        return cannot_finish()
    if run.costs.of_member[edge.member] == UNKNOWN or run.costs.of_separator == UNKNOWN:
        return cannot_finish()
    return Shortfall(missing, times(missing, plus(run.costs.of_member[edge.member], run.costs.of_separator)))


@cython.final
cdef class MemberSets:
    cdef Workspace work
    cdef Vec[MemberSet] sets
    cdef Interner[int] seen_member_lists
    cdef Arena arena
    cdef bint any_overlaps

    def __init__(self, Workspace work):
        self.work = work

    cdef size_t bytes(self) noexcept nogil:
        return self.sets.bytes() + self.seen_member_lists.bytes() + self.arena.bytes()

    cdef MemberSetId add(self, definition) except -1:
        cdef Vec[int] slot_of
        cdef Vec[Slot] slots
        cdef Vec[Edge] edges
        cdef MemberSet made
        cdef Edge edge
        cdef int slot, flags
        for flags in definition.slots:
            slots.push(Slot(flags, 0))
        # A set that is given without a diagram has one member in each slot, and its slots do not depend on each other.
        if definition.diagram is None:
            for slot in range(slots.size):
                slot_of.push(slot)
                flags = slots[slot].flags
                edges.push(Edge(slot, slot + 1, slot, slot, 0 if flags & REPEATS else 1, flags & REPEATS != 0))
                if not flags & (REQUIRED | REPEATS):
                    edges.push(Edge(slot, slot + 1, slot, NO_MEMBER, 0, False))
        else:
            for slot in definition.diagram.slot_of:
                slot_of.push(slot)
            for source, target, slot, member, count, or_more in definition.diagram.edges:
                edges.push(Edge(source, target, slot, member, count, or_more))
        made.nodes = 1
        for edge in edges.view():
            slots[edge.slot].highest_count = max(
                slots[edge.slot].highest_count, edge.count + (slots[edge.slot].flags & REPEATS and not edge.or_more)
            )
            made.nodes = max(made.nodes, edge.target + 1)
        made.slot_of = span(copy_into(&self.arena, slot_of.view()), slot_of.size)
        made.slots = span(copy_into(&self.arena, slots.view()), slots.size)
        made.edges = span(copy_into(&self.arena, edges.view()), edges.size)
        made.ordered_slots = definition.ordered_slots
        made.most = ENDLESS if definition.most is None else min(definition.most, ENDLESS)
        made.most_surplus = ENDLESS if definition.most_surplus is None else definition.most_surplus
        made.overlaps = False
        for slot in range(1, slot_of.size):
            made.overlaps |= slot_of[slot] == slot_of[slot - 1]
        self.any_overlaps |= made.overlaps
        self.sets.push(made)
        return self.sets.size - 1

    # Making and reading `SeenMembersId`s

    cdef inline SeenMembersHead head_of(self, SeenMembersId seen_members) noexcept nogil:
        return (<SeenMembersHead*>self.seen_member_lists[seen_members].data)[0]

    cdef inline Span[int] _counts_of(self, SeenMembersId seen_members) noexcept nogil:
        return self.seen_member_lists[seen_members].skip(sizeof(SeenMembersHead) // sizeof(int))

    cdef SeenMembersId _intern(self, SeenMembersHead head, Span[int] counts) except -1 nogil:
        cdef Vec[int] both
        self.work.spend(counts.size)
        both.extend(span(<int*>&head, sizeof(SeenMembersHead) // sizeof(int)))
        both.extend(counts)
        return self.seen_member_lists.intern(both.view())

    cdef SeenMembersId no_members_seen(self, MemberSetId member_set) except -1 nogil:
        cdef Vec[int] counts
        counts.pad(self.sets[member_set].slot_of.size, 0)
        return self._intern(SeenMembersHead(member_set, 0, 0, 0), counts.view())

    cdef SeenMembersId with_member(self, SeenMembersId seen_members, int member) except -1 nogil:
        cdef SeenMembersHead head = self.head_of(seen_members)
        cdef MemberSet members = self.sets[head.member_set]
        cdef Vec[int] counts
        cdef int slot = members.slot_of[member]
        counts.extend(self._counts_of(seen_members))
        if counts[member] < members.slots[slot].highest_count:
            counts[member] += 1
        elif head.surplus <= members.most_surplus < ENDLESS:
            head.surplus += 1
        head.total += members.most < ENDLESS
        head.first_open_slot = min(slot, members.ordered_slots)
        return self._intern(head, counts.view())

    cdef SeenMembersId merge(self, SeenMembersId one, SeenMembersId other) except -2 nogil:
        """Returns seen members that stand for both `one` and `other`, or UNKNOWN if there are none. If the two are
        equal, that is `one`. Otherwise they can be merged only if their sole difference is which member fills one slot,
        which both have filled and which lacks REPEATS. In the result, that slot may hold either member."""
        cdef SeenMembersHead head = self.head_of(one), other_head = self.head_of(other)
        if memcmp(&head, &other_head, sizeof(SeenMembersHead)):
            return UNKNOWN
        cdef MemberSet members = self.sets[head.member_set]
        cdef Span[int] ours = self._counts_of(one), theirs = self._counts_of(other)
        cdef Vec[int] counts
        cdef int member, slot = UNKNOWN, in_ours = 0, in_theirs = 0
        for member in range(ours.size):
            counts.push(max(ours[member], theirs[member]))
            if ours[member] != theirs[member]:
                if slot != UNKNOWN and slot != members.slot_of[member]:
                    return UNKNOWN
                slot = members.slot_of[member]
        if slot == UNKNOWN:
            return one
        for member in range(ours.size):
            if members.slot_of[member] == slot:
                in_ours, in_theirs = in_ours | ours[member], in_theirs | theirs[member]
        if members.slots[slot].flags & REPEATS or not in_ours or not in_theirs:
            return UNKNOWN
        return self._intern(head, counts.view())

    # Finding the missing members

    cdef int _run_backwards(
        self, SeenMembersId seen_members, MemberCosts costs, bint with_costs, DiagramPass* run
    ) except -1 nogil:
        cdef const Edge* edge
        cdef Shortfall shortfall
        cdef int i
        run.head, run.costs = self.head_of(seen_members), costs
        run.members = self.sets[run.head.member_set]
        run.counts = self._counts_of(seen_members).data
        run.fewest_first = not with_costs or run.members.most < ENDLESS
        self.work.spend(2 * run.members.edges.size)
        run.slot_is_taken.pad(run.members.slots.size, False)
        for i in range(run.members.slot_of.size):
            if run.counts[i]:
                run.slot_is_taken[run.members.slot_of[i]] = True
        run.to_end.pad(run.members.nodes - 1, cannot_finish())
        run.to_end.push(Shortfall(0, 0))
        for i in reversed(range(run.members.edges.size)):
            edge = &run.members.edges[i]
            shortfall = shortfall_sum(edge_shortfall(run, edge, 0), run.to_end[edge.target])
            if is_cheaper(run, shortfall, run.to_end[edge.source]):
                run.to_end[edge.source] = shortfall
        return 0

    cdef int find_missing(
        self, SeenMembersId seen_members, MemberCosts costs, bint with_costs, Shortfall* shortfall, Vec[int]* missing
    ) except -1 nogil:
        """Sets `shortfall` to the number and cost of the members that are missing on the diagram's best path, or to
        `cannot_finish()` if the set cannot be finished. Unless `missing` is NULL, appends those members to it, in an
        order in which they may be written.

        The best path is the cheapest. But if `with_costs` is false or `MemberSet.most` sets a limit, it is the one that
        misses the fewest members.
        """
        cdef DiagramPass run
        cdef const Edge* edge
        cdef Shortfall own
        cdef int i, _, node = 0, start = missing.size if missing else 0
        self._run_backwards(seen_members, costs, with_costs, &run)
        shortfall[0] = (
            run.to_end[0] if plus(run.head.total, run.to_end[0].members) <= run.members.most else cannot_finish()
        )
        if not missing or shortfall.members == ENDLESS:
            return 0
        for i in range(run.members.edges.size):
            edge = &run.members.edges[i]
            if edge.source == node:
                own = edge_shortfall(&run, edge, 0)
                if not is_cheaper(&run, run.to_end[node], shortfall_sum(own, run.to_end[edge.target])):
                    node = edge.target
                    for _ in range(own.members):
                        missing.push(edge.member)
        missing.view().skip(start).sort()
        return 0

    cdef int find_shortfalls_after(
        self, SeenMembersId seen_members, MemberCosts costs, bint with_costs, Vec[Shortfall]* shortfalls
    ) except -1 nogil:
        """Fills `shortfalls`, which must be empty, with one entry for each member: the `Shortfall` that `find_missing`
        would give after that member has come next. A member that may not come next gets `cannot_finish()`."""
        cdef DiagramPass run
        # Indexed by node of the diagram: the missing members (their number and cost) on the best path from the first
        # node to that node. Paths that miss a member of one of the first `ordered_slots` slots are left out, since that
        # member could not be written after the member of a later slot.
        cdef Vec[Shortfall] from_start
        cdef const Edge* edge
        cdef Shortfall shortfall
        cdef int i, last_slot = 0
        self._run_backwards(seen_members, costs, with_costs, &run)
        while last_slot < run.members.slots.size:
            if run.members.slots[last_slot].flags & BARRIER and not run.slot_is_taken[last_slot]:
                break
            last_slot += 1
        shortfalls.pad(run.members.slot_of.size, cannot_finish())
        from_start.push(Shortfall(0, 0))
        from_start.pad(run.members.nodes, cannot_finish())
        for i in range(run.members.edges.size):
            edge = &run.members.edges[i]
            if edge.slot <= last_slot and may_come_next(&run, edge):
                shortfall = shortfall_sum(
                    shortfall_sum(from_start[edge.source], edge_shortfall(&run, edge, 1)), run.to_end[edge.target]
                )
                if is_cheaper(&run, shortfall, shortfalls.data[edge.member]):
                    shortfalls.data[edge.member] = shortfall
            shortfall = edge_shortfall(&run, edge, 0)
            # The first `ordered_slots` slots cannot be filled once a later slot has been. So if this edge misses a
            # member of such a slot, no later slot's member may come next on its path, and the edge is left out of
            # `from_start`.
            if shortfall.members == 0 or edge.slot >= run.members.ordered_slots:
                shortfall = shortfall_sum(from_start[edge.source], shortfall)
                if is_cheaper(&run, shortfall, from_start[edge.target]):
                    from_start[edge.target] = shortfall
        for i in range(shortfalls.size):
            if plus(run.head.total + 1, shortfalls.data[i].members) > run.members.most:
                shortfalls.data[i] = cannot_finish()
            elif shortfalls.data[i].members < ENDLESS and run.head.surplus == run.members.most_surplus:
                # At most `most_surplus` unneeded undeclared keys may come before the last needed one, and the text has
                # had that many. If member `i` is another unneeded one, no needed one can follow it. The loop above did
                # not count `i` towards that limit, so compute its shortfall again with `i` seen.
                self.find_missing(self.with_member(seen_members, i), costs, with_costs, &shortfalls.data[i], NULL)
        return 0


cdef inline bint may_come_next(DiagramPass* run, const Edge* edge) noexcept nogil:
    if edge.member == NO_MEMBER or run.costs.of_member[edge.member] == UNKNOWN:
        return False
    if run.members.slots[edge.slot].flags & REPEATS:
        return True
    return not run.slot_is_taken[edge.slot] and edge.slot >= run.head.first_open_slot
