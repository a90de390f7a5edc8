# A *binding* is a grammar bound to a vocabulary, in one room: all that its matchers there share.

@cython.final
cdef class Binding(TableOwner):
    cdef Shard shard
    cdef Splits splits
    cdef Parser parser
    cdef Positions positions
    cdef FirstSpace first_space
    cdef Escapes escapes
    cdef Witnesses witnesses
    cdef Forcing forcing
    cdef Skipping skipping
    cdef Runs runs  # None for nearly every grammar
    cdef Plans plans, priced_plans  # for matchers without a token budget, and with one
    cdef Set refused_steps  # those that have passed the limit on work; see `Sequence.key_of_step`
    cdef bint has_prices  # Until a budget comes near, the parser may have only its ceilings.

    def __init__(self, Shard shard, Parser parser, encode):
        self.shard, self.splits, self.parser = shard, parser.splits, parser
        self.positions = Positions(parser)
        self.first_space, self.escapes = FirstSpace(self.positions), Escapes(self.positions)
        self.witnesses = Witnesses(self.first_space, self.escapes)
        self.forcing, self.skipping = Forcing(self.witnesses, encode), Skipping(self.positions)
        self.plans, self.priced_plans = Plans(self.splits.sets), Plans(self.splits.sets)
        self.runs = Runs(self.escapes) if parser.alike_chars else None
        if parser.has_later_names and not self.splits.has_name_starts:
            self.splits.name_starts.clear()  # An earlier try may have failed half way.
            find_name_starts(self.splits.trie, &self.splits.name_starts)
            self.splits.has_name_starts = True

    cdef size_t state_bytes(self) noexcept nogil:
        return (
            self.parser.state_bytes() + self.positions.bytes() + self.first_space.bytes() + self.witnesses.bytes()
            + self.forcing.bytes() + self.refused_steps.bytes()
        )

    cdef size_t cached_bytes(self) noexcept nogil:
        return (
            self.parser.cached_bytes() + self.plans.bytes() + self.priced_plans.bytes() + self.escapes.bytes()
            + self.skipping.bytes()
        )

    cdef void drop_caches(self) noexcept nogil:
        self.parser.drop_caches()
        self.plans.drop()
        self.priced_plans.drop()
        self.escapes.drop()
        self.skipping.drop()

    cdef void release_tables(self) noexcept:
        """The links of the witnesses stay, since a matcher takes its own along to the next room."""
        self.witnesses.escapes = self.witnesses.first_space = self.witnesses.splits = None
        self.witnesses.known.release()
        self.splits = self.parser = self.positions = self.first_space = self.escapes = None
        self.forcing = self.skipping = self.runs = self.plans = self.priced_plans = None

    cdef int prepare_prices(self) except -1 with gil:
        cdef Workspace work = self.shard.work
        cdef bint may_release = work.may_release
        work.may_release = False  # This makes Python objects, so the meter must not let go of the GIL meanwhile.
        try:
            self.parser.prepare_prices()
        finally:
            work.may_release = may_release
        self.positions.ceilings.clear()
        self.has_prices = True
        return 0

    cdef inline Ledger* begin(self, Ledger* ledger) noexcept nogil:
        """The ledger for an empty text, or NULL if the grammar needs none."""
        begin_ledger(ledger)
        return ledger if self.parser.has_roles else NULL

    cdef PositionId after_token(self, PositionId position, Ledger* ledger, TokenId token) except -1 nogil:
        """NOWHERE if the grammar does not allow the token. It knows nothing of stop tokens, budgets or doubt."""
        cdef Span[uint8_t] text = self.splits.trie.bytes_of(token)
        cdef bint is_text = self.splits.trie.is_text(token), may_be_named = True
        if self.first_space.is_ahead(position):
            if self.first_space.never_first(position).holds(token):
                return NOWHERE
            position = self.positions.start
            if is_text and text[0] == c" ":
                text, may_be_named = text.skip(1), False
        cdef PositionId as_text = self.positions.after_text(position, ledger, text) if is_text else NOWHERE
        if may_be_named and self.parser.named_tokens.view().holds(token):
            if ledger and as_text == NOWHERE:
                if repeats_a_name(ledger, NAMED_TOKEN):
                    return NOWHERE
                scan_name(ledger, NAMED_TOKEN, 0)
                leave_json(ledger)
            return self.positions.with_named_token(as_text, position, token)
        return as_text

    cdef int make_plan(self, PositionId position, bint priced) except -1 nogil:
        """Afterwards `plans` or `priced_plans` has one for the position."""
        cdef Vec[PlanTerm] plan
        cdef Vec[PricedSet] allowed
        cdef Span[Reading] readings = self.positions.readings[position]
        cdef Reading reading
        if self.priced_plans.has_plan(position) if priced else self.plans.has_plan(position):
            return 0
        self.splits.prepare()
        if self.runs is not None and not self.first_space.is_ahead(position):
            self.runs.add_to_plan(position, priced, &plan)
            readings.size = 0
        for reading in readings:
            if reading.terminal == BEFORE_FIRST_SPACE:
                self.first_space.add_plan(position, priced, &plan)
                continue
            allowed.clear()
            self.parser.add_allowed(reading, EVERY_TOKEN, priced, &allowed)
            if allowed.size:
                add_to_plan(
                    &plan, allowed.view(), self.splits.caught_by(reading.guard) if reading.guard != DEAD else NO_TOKENS
                )
        return self.priced_plans.set_plan(position, &plan) if priced else self.plans.set_plan(position, &plan)
