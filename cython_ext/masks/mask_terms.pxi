# Caches the masks of matcher states.
#
# A mask is the union of its *mask terms*. Each term is a token set with a cost, less some unwanted tokens, such as
# those that a guard rules out. Matcher states that have the same terms share one mask. For example, while costs are
# ignored, the inside of a string has the same terms ten arrays deep as eleven arrays deep, if no token closes that
# many.
#
# A token set is *flat* once its bits are stored, so that writing it is little more than a copy (see
# tokens/token_sets.pxi).

cdef extern from *:
    ctypedef int MaskTermsId "ID(MaskTerms)"

cdef enum:
    # A token set that has been used a few times is made flat, which takes memory. When `_unite` unites more terms than
    # this, it does not count that as a use of their sets. Only a very ambiguous grammar has so many terms, and its sets
    # overlap too much to be worth making each one flat.
    FEW_TERMS = 256


cdef struct MaskTerm:
    # The tokens to remove from `tokens`, or NO_TOKENS. They are those that a guard rules out, or for the first token of
    # a text, those that first_space.pxi rules out.
    TokenSetId unwanted
    TokenSetId tokens
    int cost


cdef struct MaskTerms:
    # What is cached about one list of mask terms, which all the matcher states with that list share.

    int highest_cost
    # The mask is the union of `free` and `guarded`, after the `unwanted` tokens are removed from `guarded`. Usually
    # `free` is the union of the terms with no `unwanted` tokens. But one removal serves only if all the other terms
    # have the same `unwanted` tokens. If they do not, `free` is the whole mask and `guarded` is empty. `free` is
    # UNKNOWN until `write_whole` first sets the two.
    TokenSetId free
    # The union of the terms that have `unwanted` tokens, before those are removed. It is NO_TOKENS until `write_whole`
    # has run, and also if `free` is the whole mask.
    TokenSetId guarded


cdef int add_term(Vec[MaskTerm]* mask_terms, Span[SetWithCost] allowed, TokenSetId unwanted) except -1 nogil:
    cdef SetWithCost each
    for each in allowed:
        mask_terms.push(MaskTerm(unwanted, each.tokens, each.cost))
    return 0


@cython.final
cdef class MaskCache:
    cdef TokenSets sets
    cdef Interner[MaskTerm] terms  # the sorted lists of terms, indexed by MaskTermsId
    cdef Vec[MaskTerms] records  # what is cached about each list in `terms`, indexed by MaskTermsId
    # The id of each matcher state's list of terms. It is missing or UNKNOWN until `set_terms` is called for the state.
    cdef Vec[MaskTermsId] terms_of
    # The masks that `mask_within` has cut down to the tokens that fit in a slack, keyed by MaskTermsId and slack.
    cdef Map[TokenSetId] masks

    def __init__(self, TokenSets sets):
        self.sets = sets

    cdef size_t bytes(self) noexcept nogil:
        return self.terms.bytes() + self.records.bytes() + self.terms_of.bytes() + self.masks.bytes()

    cdef void drop(self) noexcept nogil:
        self.terms.release()
        self.records.release()
        self.terms_of.release()
        self.masks.release()

    cdef inline bint has_terms(self, MatcherStateId matcher_state) noexcept nogil:
        return matcher_state < self.terms_of.size and self.terms_of[matcher_state] != UNKNOWN

    cdef int set_terms(self, MatcherStateId matcher_state, Vec[MaskTerm]* terms) except -1 nogil:
        cdef MaskTerm term
        cdef int highest = 0
        terms.sort_unique()
        self.terms_of.pad(matcher_state + 1, UNKNOWN)
        # Reserve first, so that a failed allocation cannot leave an interned list of terms without its record.
        self.records.reserve(self.terms.count() + 1)
        cdef MaskTermsId mask_terms = self.terms.intern(terms.view())
        if mask_terms == self.records.size:
            for term in terms.view():
                highest = max(highest, plus(term.cost, self.sets.sets[term.tokens].highest_cost))
            self.records.push(MaskTerms(highest, UNKNOWN, NO_TOKENS))
        self.terms_of[matcher_state] = mask_terms
        return 0

    cdef inline TokenSetId known_mask(self, MatcherStateId matcher_state) noexcept nogil:
        """Returns the matcher state's whole mask if it is already cached as one set with stored bits, or else
        UNKNOWN."""
        if not self.has_terms(matcher_state):
            return UNKNOWN
        cdef MaskTerms mask_terms = self.records[self.terms_of[matcher_state]]
        cdef bint is_known = (
            mask_terms.free != UNKNOWN and mask_terms.guarded == NO_TOKENS and self.sets.is_flat(mask_terms.free)
        )
        return mask_terms.free if is_known else UNKNOWN

    # The methods below require that `set_terms` has been called for the matcher state.

    cdef inline int highest_cost(self, MatcherStateId matcher_state) noexcept nogil:
        return self.records[self.terms_of[matcher_state]].highest_cost

    cdef int write_whole(self, MatcherStateId matcher_state, uint32_t* out) except -1 nogil:
        """Writes the matcher state's mask to `out`, without regard to costs.

        Most lists of terms are used only once or twice, so their union is usually made flat only after it has been
        written a few times. Until then its token sets are written one by one.
        """
        cdef MaskTerms* mask_terms = &self.records[self.terms_of[matcher_state]]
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
        """Returns the set of the terms' tokens whose cost is at most `slack`, or of all their tokens if `slack` is
        ENDLESS. It does not remove the terms' `unwanted` tokens."""
        cdef Vec[SetWithCost] kept
        cdef MaskTerm term
        for term in terms:
            if slack == ENDLESS and terms.size <= FEW_TERMS:
                self.sets.use(term.tokens)
            kept.push(SetWithCost(term.tokens, term.cost if slack < ENDLESS else 0))
        return self.sets.within(kept.view(), slack) if slack < ENDLESS else self.sets.unite(&kept)

    cdef TokenSetId mask_within(self, MatcherStateId matcher_state, int slack) except -1 nogil:
        """Returns the set of the allowed tokens whose cost is at most `slack`, with its bits stored (a flat set). The
        slack must not be negative."""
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
