# A *plan* says what a mask is made of: some token sets, each with its price, and less the tokens that a guard takes
# from it. Positions that differ only in ways that no single token can see have the same plan, and share the mask.

cdef extern from *:
    ctypedef int PlanId "ID(Plan)"

cdef enum:
    FEW_TERMS = 256  # Only a very ambiguous grammar has more, and those overlap too much to be worth flattening.


cdef struct PlanTerm:
    TokenSetId unwanted
    TokenSetId tokens
    int price


cdef struct Plan:
    int highest_price
    TokenSetId free  # the terms that no guard takes from; UNKNOWN until the whole mask is written
    TokenSetId guarded  # the others


cdef int add_to_plan(Vec[PlanTerm]* plan, Span[PricedSet] allowed, TokenSetId unwanted) except -1 nogil:
    cdef PricedSet each
    for each in allowed:
        plan.push(PlanTerm(unwanted, each.tokens, each.price))
    return 0


@cython.final
cdef class Plans:
    cdef TokenSets sets
    cdef Interner[PlanTerm] terms  # by PlanId
    cdef Vec[Plan] plans  # by PlanId
    cdef Vec[PlanId] plan_of  # each position; UNKNOWN until it is set
    cdef Map[TokenSetId] masks  # by plan and slack

    def __init__(self, TokenSets sets):
        self.sets = sets

    cdef size_t bytes(self) noexcept nogil:
        return self.terms.bytes() + self.plans.bytes() + self.plan_of.bytes() + self.masks.bytes()

    cdef void drop(self) noexcept nogil:
        self.terms.release()
        self.plans.release()
        self.plan_of.release()
        self.masks.release()

    cdef inline bint has_plan(self, PositionId position) noexcept nogil:
        return position < self.plan_of.size and self.plan_of[position] != UNKNOWN

    cdef int set_plan(self, PositionId position, Vec[PlanTerm]* terms) except -1 nogil:
        cdef PlanTerm term
        cdef int highest = 0
        terms.sort_unique()
        self.plan_of.pad(position + 1, UNKNOWN)
        self.plans.reserve(self.terms.count() + 1)  # So that no failure can leave a plan without its record.
        cdef PlanId plan = self.terms.intern(terms.view())
        if plan == self.plans.size:
            for term in terms.view():
                highest = max(highest, plus(term.price, self.sets.sets[term.tokens].highest_price))
            self.plans.push(Plan(highest, UNKNOWN, NO_TOKENS))
        self.plan_of[position] = plan
        return 0

    cdef inline TokenSetId known_mask(self, PositionId position) noexcept nogil:
        """The whole mask as a flat set, or UNKNOWN."""
        if not self.has_plan(position):
            return UNKNOWN
        cdef Plan plan = self.plans[self.plan_of[position]]
        cdef bint is_known = plan.free != UNKNOWN and plan.guarded == NO_TOKENS and self.sets.is_flat(plan.free)
        return plan.free if is_known else UNKNOWN

    # For a position that has a plan

    cdef inline int highest_price(self, PositionId position) noexcept nogil:
        return self.plans[self.plan_of[position]].highest_price

    cdef int write_whole(self, PositionId position, uint32_t* out) except -1 nogil:
        """Most plans serve once or twice, and then it is cheaper to write their terms than to keep their union."""
        cdef Plan* plan = &self.plans[self.plan_of[position]]
        cdef Span[PlanTerm] terms = self.terms[self.plan_of[position]], free = terms.starting_with(NO_TOKENS)
        cdef Span[PlanTerm] guarded = terms.skip(free.size)
        cdef const uint32_t* unwanted
        if plan.free == UNKNOWN and guarded.size and guarded[0].unwanted != guarded[guarded.size - 1].unwanted:
            plan.free = self.mask_within(position, ENDLESS)
        elif plan.free == UNKNOWN:
            plan.guarded = self._unite(guarded, ENDLESS)
            plan.free = self._unite(free, ENDLESS)
        self.sets.use(plan.free)
        if plan.guarded != NO_TOKENS:
            unwanted = self.sets.dense_form(guarded[0].unwanted)
            self.sets.use(plan.guarded)
            self.sets.write(plan.guarded, out, False)
            remove_words(out, unwanted, self.sets.width)
        return self.sets.write(plan.free, out, plan.guarded != NO_TOKENS)

    cdef TokenSetId _unite(self, Span[PlanTerm] terms, int slack) except -1 nogil:
        cdef Vec[PricedSet] kept
        cdef PlanTerm term
        for term in terms:
            if slack == ENDLESS and terms.size <= FEW_TERMS:
                self.sets.use(term.tokens)
            kept.push(PricedSet(term.tokens, term.price if slack < ENDLESS else 0))
        return self.sets.within(kept.view(), slack) if slack < ENDLESS else self.sets.unite(&kept)

    cdef TokenSetId mask_within(self, PositionId position, int slack) except -1 nogil:
        """A flat set of the tokens whose price is at most `slack`, which is 0 or more."""
        cdef PlanId plan = self.plan_of[position]
        cdef TokenSetId mask = self.masks.get(key_of(plan, slack))
        if mask != UNKNOWN:
            return mask
        cdef Vec[PricedSet] kept
        cdef Span[PlanTerm] alike, terms = self.terms[plan]
        while terms.size:
            alike = terms.starting_with(terms[0].unwanted)
            kept.push(PricedSet(self.sets.without(self._unite(alike, slack), terms[0].unwanted), 0))
            terms = terms.skip(alike.size)
        mask = self.sets.unite(&kept)
        self.sets.flatten(mask)
        self.masks.put(key_of(plan, slack), mask)
        return mask
