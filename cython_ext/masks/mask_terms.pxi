# A *plan* says what a mask is made of: some token sets, each with its cost, and less the tokens that a guard takes
# from it. Matcher states that differ only in ways that no single token can see have the same plan, and share the mask.

cdef extern from *:
    ctypedef int MaskTermsId "ID(Plan)"

cdef enum:
    FEW_TERMS = 256  # Only a very ambiguous grammar has more, and those overlap too much to be worth flattening.


cdef struct MaskTerm:
    TokenSetId unwanted
    TokenSetId tokens
    int cost


cdef struct MaskTerms:
    int highest_cost
    TokenSetId free  # the terms that no guard takes from; UNKNOWN until the whole mask is written
    TokenSetId guarded  # the others


cdef int add_term(Vec[MaskTerm]* mask_terms, Span[SetWithCost] allowed, TokenSetId unwanted) except -1 nogil:
    cdef SetWithCost each
    for each in allowed:
        mask_terms.push(MaskTerm(unwanted, each.tokens, each.cost))
    return 0


@cython.final
cdef class MaskCache:
    cdef TokenSets sets
    cdef Interner[MaskTerm] terms  # by MaskTermsId
    cdef Vec[MaskTerms] mask_cache  # by MaskTermsId
    cdef Vec[MaskTermsId] terms_of  # each matcher state; UNKNOWN until it is set
    cdef Map[TokenSetId] masks  # by plan and slack

    def __init__(self, TokenSets sets):
        self.sets = sets

    cdef size_t bytes(self) noexcept nogil:
        return self.terms.bytes() + self.mask_cache.bytes() + self.terms_of.bytes() + self.masks.bytes()

    cdef void drop(self) noexcept nogil:
        self.terms.release()
        self.mask_cache.release()
        self.terms_of.release()
        self.masks.release()

    cdef inline bint has_terms(self, MatcherStateId matcher_state) noexcept nogil:
        return matcher_state < self.terms_of.size and self.terms_of[matcher_state] != UNKNOWN

    cdef int set_terms(self, MatcherStateId matcher_state, Vec[MaskTerm]* terms) except -1 nogil:
        cdef MaskTerm term
        cdef int highest = 0
        terms.sort_unique()
        self.terms_of.pad(matcher_state + 1, UNKNOWN)
        self.mask_cache.reserve(self.terms.count() + 1)  # So that no failure can leave a plan without its record.
        cdef MaskTermsId mask_terms = self.terms.intern(terms.view())
        if mask_terms == self.mask_cache.size:
            for term in terms.view():
                highest = max(highest, plus(term.cost, self.sets.sets[term.tokens].highest_cost))
            self.mask_cache.push(MaskTerms(highest, UNKNOWN, NO_TOKENS))
        self.terms_of[matcher_state] = mask_terms
        return 0

    cdef inline TokenSetId known_mask(self, MatcherStateId matcher_state) noexcept nogil:
        """The whole mask as a flat set, or UNKNOWN."""
        if not self.has_terms(matcher_state):
            return UNKNOWN
        cdef MaskTerms mask_terms = self.mask_cache[self.terms_of[matcher_state]]
        cdef bint is_known = (
            mask_terms.free != UNKNOWN and mask_terms.guarded == NO_TOKENS and self.sets.is_flat(mask_terms.free)
        )
        return mask_terms.free if is_known else UNKNOWN

    # For a matcher state that has a plan

    cdef inline int highest_cost(self, MatcherStateId matcher_state) noexcept nogil:
        return self.mask_cache[self.terms_of[matcher_state]].highest_cost

    cdef int write_whole(self, MatcherStateId matcher_state, uint32_t* out) except -1 nogil:
        """Most plans serve once or twice, and then it is cheaper to write their terms than to keep their union."""
        cdef MaskTerms* mask_terms = &self.mask_cache[self.terms_of[matcher_state]]
        cdef Span[MaskTerm] terms = self.terms[self.terms_of[matcher_state]], free = terms.starting_with(NO_TOKENS)
        cdef Span[MaskTerm] guarded = terms.skip(free.size)
        cdef const uint32_t* unwanted
        if mask_terms.free == UNKNOWN and guarded.size and guarded[0].unwanted != guarded[guarded.size - 1].unwanted:
            mask_terms.free = self.mask_within(matcher_state, ENDLESS)
        elif mask_terms.free == UNKNOWN:
            mask_terms.guarded = self._unite(guarded, ENDLESS)
            mask_terms.free = self._unite(free, ENDLESS)
        self.sets.use(mask_terms.free)
        if mask_terms.guarded != NO_TOKENS:
            unwanted = self.sets.dense_form(guarded[0].unwanted)
            self.sets.use(mask_terms.guarded)
            self.sets.write(mask_terms.guarded, out, False)
            remove_words(out, unwanted, self.sets.width)
        return self.sets.write(mask_terms.free, out, mask_terms.guarded != NO_TOKENS)

    cdef TokenSetId _unite(self, Span[MaskTerm] terms, int slack) except -1 nogil:
        cdef Vec[SetWithCost] kept
        cdef MaskTerm term
        for term in terms:
            if slack == ENDLESS and terms.size <= FEW_TERMS:
                self.sets.use(term.tokens)
            kept.push(SetWithCost(term.tokens, term.cost if slack < ENDLESS else 0))
        return self.sets.within(kept.view(), slack) if slack < ENDLESS else self.sets.unite(&kept)

    cdef TokenSetId mask_within(self, MatcherStateId matcher_state, int slack) except -1 nogil:
        """A flat set of the tokens whose cost is at most `slack`, which is 0 or more."""
        cdef MaskTermsId mask_terms = self.terms_of[matcher_state]
        cdef TokenSetId mask = self.masks.get(key_of(mask_terms, slack))
        if mask != UNKNOWN:
            return mask
        cdef Vec[SetWithCost] kept
        cdef Span[MaskTerm] alike, terms = self.terms[mask_terms]
        while terms.size:
            alike = terms.starting_with(terms[0].unwanted)
            kept.push(SetWithCost(self.sets.without(self._unite(alike, slack), terms[0].unwanted), 0))
            terms = terms.skip(alike.size)
        mask = self.sets.unite(&kept)
        self.sets.flatten(mask)
        self.masks.put(key_of(mask_terms, slack), mask)
        return mask
