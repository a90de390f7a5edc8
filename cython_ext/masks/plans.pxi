# A *plan* says what a mask is made of: some token sets, each with its price, and less the tokens that a guard takes
# from it. Positions that differ only in ways that no single token can see have the same plan, and share the mask.

cdef extern from *:
    ctypedef int PlanId "ID(Plan)"


cdef struct PlanTerm:
    TokenSetId tokens
    int price
    TokenSetId unwanted


cdef int add_to_plan(Vec[PlanTerm]* plan, Span[PricedSet] allowed, TokenSetId unwanted) except -1 nogil:
    cdef PricedSet each
    for each in allowed:
        plan.push(PlanTerm(each.tokens, each.price, unwanted))
    return 0


@cython.final
cdef class Plans:
    cdef TokenSets sets
    cdef Interner[PlanTerm] terms  # by PlanId
    cdef Vec[PlanId] plan_of  # each position; UNKNOWN until it is set
    cdef Vec[TokenSetId] whole_mask_of  # each position; UNKNOWN until it is asked for
    cdef Map[TokenSetId] masks  # by plan and slack

    def __init__(self, TokenSets sets):
        self.sets = sets

    cdef size_t bytes(self) noexcept nogil:
        return self.terms.bytes() + self.plan_of.bytes() + self.whole_mask_of.bytes() + self.masks.bytes()

    cdef void drop(self) noexcept nogil:
        self.terms.release()
        self.plan_of.release()
        self.whole_mask_of.release()
        self.masks.release()

    cdef inline bint has_plan(self, PositionId position) noexcept nogil:
        return position < self.plan_of.size and self.plan_of[position] != UNKNOWN

    cdef int set_plan(self, PositionId position, Vec[PlanTerm]* terms) except -1 nogil:
        terms.sort_unique()
        self.plan_of.pad(position + 1, UNKNOWN)
        self.plan_of[position] = self.terms.intern(terms.view())
        return 0

    cdef inline TokenSetId known_mask(self, PositionId position) noexcept nogil:
        """The whole mask, or UNKNOWN."""
        return self.whole_mask_of[position] if position < self.whole_mask_of.size else UNKNOWN

    # For a position that has a plan. Every mask is a flat set.

    cdef int highest_price(self, PositionId position) noexcept nogil:
        cdef PlanTerm term
        cdef int highest = 0
        for term in self.terms[self.plan_of[position]]:
            highest = max(highest, plus(term.price, self.sets.sets[term.tokens].highest_price))
        return highest

    cdef TokenSetId whole_mask(self, PositionId position) except -1 nogil:
        self.whole_mask_of.pad(position + 1, UNKNOWN)
        self.whole_mask_of[position] = self.mask_within(position, ENDLESS)
        return self.whole_mask_of[position]

    cdef TokenSetId mask_within(self, PositionId position, int slack) except -1 nogil:
        """The tokens whose price is at most `slack`, which is 0 or more."""
        cdef PlanId plan = self.plan_of[position]
        cdef TokenSetId tokens, mask = self.masks.get(key_of(plan, slack))
        if mask != UNKNOWN:
            return mask
        cdef Vec[PricedSet] kept
        cdef PlanTerm term
        for term in self.terms[plan]:
            tokens = self.sets.within(term.tokens, slack - term.price) if slack < ENDLESS else term.tokens
            tokens = self.sets.without(tokens, term.unwanted)
            self.sets.flatten(tokens)  # It is likely to be in other plans too.
            kept.push(PricedSet(tokens, 0))
        mask = self.sets.unite(&kept)
        self.sets.flatten(mask)
        self.masks.put(key_of(plan, slack), mask)
        return mask
