# A *binding* is a grammar bound to a vocabulary in one shard. It owns the parser and the grammar's own tables and
# caches, which the grammar's matchers in that shard share.

@cython.final
cdef class Binding(TableOwner):
    cdef Shard shard
    cdef TokenTables tables
    cdef Parser parser
    cdef MatcherStates matcher_states
    cdef FirstSpace first_space
    cdef NewValues new_values
    cdef Witnesses witnesses
    cdef Forcing forcing
    cdef Skipping skipping
    # Makes the masks of a grammar that cuts words into short terminals (see runs.pxi). It is None for other grammars,
    # and wherever that shortcut is not used.
    cdef Runs runs
    # The cached masks. The first cache ignores costs, and serves while there is no token budget or it is ample (see
    # budget.pxi). The second also has each token's cost, and serves once the budget is not ample.
    cdef MaskCache mask_cache, mask_cache_with_costs
    # The steps (accepting a token or making a mask) that have exceeded the limit on work, as hashes from
    # `Sequence.key_of_step`. Such a step fails at once if it is tried again.
    cdef Set refused_steps
    # Whether `Binding.prepare_costs` has run, which builds the tables for the costs of tokens. For a large budget,
    # budget.pxi puts that off for as long as the cheaper cost bounds show that it is ample.
    cdef bint has_costs

    def __init__(self, Shard shard, Parser parser, encode):
        self.shard, self.tables, self.parser = shard, parser.tables, parser
        self.matcher_states = MatcherStates(parser)
        self.first_space, self.new_values = FirstSpace(self.matcher_states), NewValues(self.matcher_states)
        self.witnesses = Witnesses(self.first_space, self.new_values)
        self.forcing, self.skipping = Forcing(self.witnesses, encode), Skipping(self.matcher_states)
        self.mask_cache, self.mask_cache_with_costs = MaskCache(self.tables.sets), MaskCache(self.tables.sets)
        self.runs = Runs(self.new_values) if parser.alike_chars else None
        if parser.has_later_names and not self.tables.has_name_starts:
            self.tables.name_starts.clear()  # An earlier binding may have failed halfway through filling this list.
            find_name_starts(self.tables.trie, &self.tables.name_starts)
            self.tables.has_name_starts = True

    cdef size_t state_bytes(self) noexcept nogil:
        return (
            self.parser.state_bytes() + self.matcher_states.bytes() + self.first_space.bytes() + self.witnesses.bytes()
            + self.forcing.bytes() + self.refused_steps.bytes()
        )

    cdef size_t cached_bytes(self) noexcept nogil:
        return (
            self.parser.cached_bytes() + self.mask_cache.bytes() + self.mask_cache_with_costs.bytes()
            + self.new_values.bytes() + self.skipping.bytes()
        )

    cdef void drop_caches(self) noexcept nogil:
        self.parser.drop_caches()
        self.mask_cache.drop()
        self.mask_cache_with_costs.drop()
        self.new_values.drop()
        self.skipping.drop()

    cdef void release_tables(self) noexcept:
        """Drops the binding's references to the parser, the token tables and the caches, so that they can be freed. It
        keeps `witnesses.links`, because a matcher that moves to another shard still has to copy its witnesses from
        there (see replays.pxi)."""
        self.witnesses.new_values = self.witnesses.first_space = self.witnesses.tables = None
        self.witnesses.known.release()
        self.tables = self.parser = self.matcher_states = self.first_space = self.new_values = None
        self.forcing = self.skipping = self.runs = self.mask_cache = self.mask_cache_with_costs = None

    cdef int prepare_costs(self) except -1 with gil:
        cdef Workspace work = self.shard.work
        cdef bint may_release = work.may_release
        # Preparing the costs makes Python objects, so the workspace must not release the GIL meanwhile.
        work.may_release = False
        try:
            self.parser.prepare_costs()
        finally:
            work.may_release = may_release
        self.matcher_states.cost_bounds.clear()
        self.has_costs = True
        return 0

    cdef inline SeenValues* begin(self, SeenValues* seen_values) noexcept nogil:
        """Resets the seen values for an empty text and returns them, or returns NULL if the grammar needs none."""
        begin_seen_values(seen_values)
        return seen_values if self.parser.has_roles else NULL

    cdef MatcherStateId after_token(
        self, MatcherStateId matcher_state, SeenValues* seen_values, TokenId token
    ) except -1 nogil:
        """Returns the matcher state after a token, and advances the seen values over it. Returns NOWHERE if the grammar
        refuses the token, or if the token has the delimiter after a forbidden duplicate, such as the comma after a
        repeated item. A first token is read as the decoder would give it, or refused (see first_space.pxi).

        This ignores stop tokens and the budget. It also accepts a token that ends a duplicate without its delimiter, or
        after which only a duplicate can follow; `can_go_on` in duplicates.pxi checks for those.

        The seen values are not restored on a refusal. If `seen_values` is NULL, duplicates are not looked for.
        """
        cdef Span[uint8_t] text = self.tables.trie.bytes_of(token)
        cdef bint is_text = self.tables.trie.is_text(token), may_be_named = True
        if self.first_space.is_ahead(matcher_state):
            if self.first_space.never_first(matcher_state).holds(token):
                return NOWHERE
            matcher_state = self.matcher_states.start
            if is_text and text[0] == c" ":
                text, may_be_named = text.skip(1), False
        cdef MatcherStateId as_text = (
            self.matcher_states.after_text(matcher_state, seen_values, text) if is_text else NOWHERE
        )
        if may_be_named and self.parser.named_tokens.view().holds(token):
            if seen_values and as_text == NOWHERE:
                if duplicates_a_name(seen_values, NAMED_TOKEN):
                    return NOWHERE
                scan_name(seen_values, NAMED_TOKEN, 0)
                leave_json(seen_values)
            return self.matcher_states.with_named_token(as_text, matcher_state, token)
        return as_text

    cdef int make_terms(self, MatcherStateId matcher_state, bint with_costs) except -1 nogil:
        """Computes the mask terms of a matcher state, and stores them in `mask_cache_with_costs` if `with_costs`, or
        else in `mask_cache`. Does nothing if that cache has them already."""
        cdef Vec[MaskTerm] mask_terms
        cdef Vec[SetWithCost] allowed
        cdef Span[Configuration] configs = self.matcher_states.configs[matcher_state]
        cdef Configuration config
        cdef TokenSetId caught
        if (
            self.mask_cache_with_costs.has_terms(matcher_state) if with_costs
            else self.mask_cache.has_terms(matcher_state)
        ):
            return 0
        self.tables.prepare()
        if self.runs is not None and not self.first_space.is_ahead(matcher_state):
            self.runs.add_terms(matcher_state, with_costs, &mask_terms)
            configs.size = 0
        for config in configs:
            if config.terminal == BEFORE_FIRST_SPACE:
                self.first_space.add_terms(matcher_state, with_costs, &mask_terms)
                continue
            allowed.clear()
            self.parser.add_allowed(config, EVERY_TOKEN, with_costs, &allowed)
            if allowed.size:
                caught = self.tables.caught_by(config.guard) if config.guard != DEAD else NO_TOKENS
                add_term(&mask_terms, allowed.view(), caught)
        return (
            self.mask_cache_with_costs.set_terms(matcher_state, &mask_terms) if with_costs
            else self.mask_cache.set_terms(matcher_state, &mask_terms)
        )
