# The state of one sequence of tokens: its history of matcher states, its seen values, its stop tokens and its token
# budget.
#
# `take` must accept exactly the tokens that `write_mask` allows, besides stop tokens. `write_mask` begins with what the
# grammar allows. It removes the tokens that are too costly for the budget (budget.pxi) or lead to a duplicate
# (duplicates.pxi), and gives back those that pass a second check of their cost (rechecks.pxi). Last, if the budget
# removed any, it adds the next token of the witness (witnesses.pxi).
#
# A *canonical* sequence, one made with `canonical=True`, has two more rules. Where a token is forced (forcing.pxi) and
# fits the budget, no other is allowed. And tokens wasted on whitespace or needless escapes are removed (skipping.pxi).

cdef enum:
    FINISHED = ENDLESS  # A snapshot has this in place of a matcher state once a stop token has been accepted.
    NO_BUDGET = -1


cdef class Sequence:
    cdef Binding binding  # None until the sequence has been attached to a binding
    cdef Trie trie
    cdef Vec[TokenId] stops
    cdef int max_tokens  # the most tokens that the sequence may have, counting end-of-sequence, or NO_BUDGET
    cdef bint is_canonical
    cdef Vec[Snapshot] history  # one snapshot for the start, and one after each token
    # The sequence's seen values. They may have read bytes beyond the last snapshot, of a token that was only tried or
    # was rolled back. The method `seen_values` rewinds them to that snapshot.
    cdef SeenValues own_seen_values
    # Saved states of the seen values, to which they can be rewound. `Snapshot.mark` is an index into this list. It is
    # empty if the grammar does not look for duplicates.
    cdef Vec[SeenValuesMark] marks
    cdef bint drops_first_space
    # If the tokenizer's decoder drops a leading space (`drops_first_space`), these are the tokens that may not begin
    # the text (see first_space.pxi).
    cdef Vec[TokenId] never_first

    @cython.final
    cdef int begin(self) except -1 nogil:
        """Pushes the snapshot of the empty text, and resets the seen values. The binding must be set already."""
        cdef MatcherStateId start = self.binding.matcher_states.start
        if self.drops_first_space:
            start = self.binding.first_space.start(&self.never_first)
        if self.binding.begin(&self.own_seen_values):
            self.marks.pad(1, self.own_seen_values.now)
        return self.history.push(Snapshot(start, NO_WITNESS, UNKNOWN, NO_TOKEN, 0))

    @cython.final
    cdef int copy_settings_to(self, Sequence copy) except -1 nogil:
        copy.max_tokens, copy.is_canonical = self.max_tokens, self.is_canonical
        copy.drops_first_space = self.drops_first_space
        copy.never_first.extend(self.never_first.view())
        return copy.stops.extend(self.stops.view())

    @cython.final
    cdef int copy_to(self, Sequence copy) except -1 nogil:
        """Copies everything except the binding and the trie into an empty sequence."""
        self.copy_settings_to(copy)
        if self.seen_values():
            copy_seen_values(&self.own_seen_values, &copy.own_seen_values)
            copy.marks.extend(self.marks.view())
        return copy.history.extend(self.history.view())

    @cython.final
    cdef void take_places(self, Sequence other) noexcept nogil:
        """Replaces this sequence's snapshots by those of `other`, a replay of it in another shard. If the two histories
        differ in length, it keeps the shorter length.

        This sequence keeps its own seen values and each snapshot's `mark`, which do not depend on the shard.
        """
        cdef int i
        self.history.size = min(self.history.size, other.history.size)
        for i in range(self.history.size):
            other.history[i].mark = self.history[i].mark
            self.history[i] = other.history[i]

    @cython.final
    cdef inline MatcherStateId matcher_state(self) noexcept nogil:
        return self.history.last().matcher_state

    @cython.final
    cdef inline int taken(self) noexcept nogil:
        return self.history.size - 1

    @cython.final
    cdef inline bint may_stop(self) noexcept nogil:
        return self.matcher_state() == FINISHED or self.binding.matcher_states.is_sentence[self.matcher_state()]

    @cython.final
    cdef inline int slack(self) noexcept nogil:
        """Returns how many tokens the budget leaves after the next one, not counting end-of-sequence. That is negative
        if only end-of-sequence still fits, and ENDLESS without a budget."""
        return ENDLESS if self.max_tokens == NO_BUDGET else self.max_tokens - self.taken() - 2

    @cython.final
    cdef inline SeenValues* seen_values(self) noexcept nogil:
        """Rewinds the seen values to the last snapshot and returns them. Returns NULL if the grammar needs none."""
        if self.marks.size == 0:
            return NULL
        self.marks.size = self.history.last().mark + 1
        go_back(&self.own_seen_values, &self.marks.last())
        return &self.own_seen_values

    # A step (accepting a token or making a mask) that has exceeded the limit on work is remembered, and is refused at
    # once when it is tried again. Such retries are common: successive drafts run into the same place in the grammar,
    # and so do several samples of one prompt.

    @cython.final
    cdef int64_t key_of_step(self, TokenId token, int slack) noexcept nogil:
        """Returns the key in `Binding.refused_steps` for accepting the token at this point, or with NO_TOKEN, for
        making the next mask."""
        cdef SeenValues* seen_values = self.seen_values()
        cdef uint64_t text = (
            key_of_text(self.matcher_state(), seen_values) if seen_values else <int>self.matcher_state()
        )
        text = chain(chain(text, self.is_canonical), key_of(token, slack))
        return chain(text, self.binding.shard.work.work_limit) >> 1

    @cython.final
    cdef inline int check_not_refused(self, TokenId token, int slack) except -1 nogil:
        if self.binding.refused_steps.size and self.binding.refused_steps.has(self.key_of_step(token, slack)):
            self.binding.shard.work.refuse_work()
        return 0

    @cython.final
    cdef int note_if_refused(self, TokenId token, int slack) except -1 nogil:
        if self.binding.shard.work.is_past_limit():
            self.binding.refused_steps.add(self.key_of_step(token, slack))
        return 0

    # The extra rules for a canonical sequence

    @cython.final
    cdef TokenId forced_token(self, int slack) except -2 nogil:
        """Returns the next forced token (see forcing.pxi). Returns NO_TOKEN if there is none, or if an ending after it
        is not known to fit in `slack`. It may leave the seen values advanced beyond the last snapshot."""
        cdef Snapshot* now = &self.history.last()
        cdef DuplicateFilter token_filter
        if now.matcher_state == FINISHED:
            return NO_TOKEN
        if now.forced == UNKNOWN:
            now.forced = self.binding.forcing.tokens_at(now.matcher_state, self.seen_values(), now.last_token)
        cdef TokenId token = self.binding.witnesses.links[now.forced].token
        if now.forced == NO_WITNESS or slack == ENDLESS:
            return token
        cdef SeenValues* seen_values = self.seen_values()
        cdef bint fits = has_ample_budget(self.binding, now.matcher_state, slack)
        if fits and seen_values == NULL:
            return token
        cdef MatcherStateId after = self.binding.after_token(now.matcher_state, seen_values, token)
        if not fits and self.binding.matcher_states.cost(after) > slack:
            return NO_TOKEN
        if seen_values and may_be_duplicate(seen_values):
            begin_filter(&token_filter, self.binding, seen_values, slack, ENDLESS)
            return token if can_go_on(self.binding, after, &token_filter) else NO_TOKEN
        return token

    @cython.final
    cdef int has_skipped_enough(self) except -1 nogil:
        """Whether the sequence is canonical, its grammar may allow whitespace that means nothing, and its last
        MOST_SKIPPED tokens were all skipped (see skipping.pxi)."""
        cdef int i
        if not self.is_canonical or not self.binding.parser.skips_whitespace or self.taken() < MOST_SKIPPED:
            return False
        for i in range(self.history.size - MOST_SKIPPED, self.history.size):
            if not self.trie.is_blank(self.history[i].last_token):
                return False
        for i in range(self.history.size - MOST_SKIPPED, self.history.size):
            if not self.binding.skipping.is_skipped(self.text_matcher_state(i - 1), self.history[i].last_token):
                return False
        return True

    @cython.final
    cdef inline MatcherStateId text_matcher_state(self, int index) noexcept nogil:
        """Returns the matcher state after `index` tokens. For 0 that is the grammar's ordinary start, even if the
        sequence began in the special state for a decoder that drops a leading space (see first_space.pxi)."""
        return self.history[index].matcher_state if index else self.binding.matcher_states.start

    # Making the next mask

    @cython.final
    cdef int write_mask(self, uint32_t* out, int slack) except -1 nogil:
        """Writes the mask for the next token to `out`, and returns whether it has any token. It never sets the bits of
        stop tokens; the caller adds those."""
        cdef TokenId forced = self.forced_token(slack) if self.is_canonical else NO_TOKEN
        if forced != NO_TOKEN or self.matcher_state() == FINISHED:
            memset(out, 0, 4 * self.trie.words)
            if forced != NO_TOKEN:
                set_bit(out, forced)
            return forced != NO_TOKEN
        cdef Allowed allowed
        cdef WitnessId witness = NO_WITNESS
        cdef DuplicateFilter token_filter
        cdef Recheck recheck
        cdef TokenId stop
        cdef int word
        self.binding.tables.prepare()
        allow_within(self.binding, self.matcher_state(), slack, &allowed)
        write_allowed(self.binding, self.matcher_state(), &allowed, out)
        for stop in self.trie.text_stops.view():
            clear_bit(out, stop)
        cdef bint is_filtered = self.binding.parser.has_roles and not (allowed.narrowed and allowed.tokens == NO_TOKENS)
        if is_filtered:
            begin_filter(&token_filter, self.binding, self.seen_values(), slack, allowed.highest_cost)
            remove_duplicates(self.binding, self.matcher_state(), &token_filter, out)
        if begin_recheck(self.binding, self.matcher_state(), &allowed, slack, &recheck):
            add_rechecked(self.binding, self.matcher_state(), self.seen_values(), slack, &recheck, out)
        if self.has_skipped_enough():
            self.binding.skipping.remove_skipped(self.matcher_state(), out)
        if self._may_be_needless(self.trie.backslash) and has_bit(out, self.trie.backslash):
            self.binding.skipping.remove_needless_escapes(self.matcher_state(), out)
        if allowed.narrowed or is_filtered and token_filter.narrowed:
            witness = witness_within(self.binding, self.history.last(), self.seen_values(), slack)
        if witness != NO_WITNESS:
            set_bit(out, self.binding.witnesses.links[witness].token)
            return True
        for word in range(self.trie.words):
            if out[word]:
                return True
        return False

    # Accepting a token

    @cython.final
    cdef int take(self, TokenId token) except -1 nogil:
        """Accepts the token and returns True, or leaves the history as it was and returns False."""
        cdef Snapshot snapshot = Snapshot(FINISHED, NO_WITNESS, UNKNOWN, token, self.history.last().mark)
        if not self.trie.is_text(token) and self.may_stop() and self.stops.view().holds(token):
            self.history.push(snapshot)
            return True
        if self.matcher_state() == FINISHED:
            return False
        cdef TokenId forced = self.forced_token(self.slack()) if self.is_canonical else NO_TOKEN
        if forced != NO_TOKEN and token != forced or self.is_canonical and self._is_wasted(token):
            return False
        cdef SeenValues* seen_values = self.seen_values()
        snapshot.matcher_state = self.binding.after_token(self.matcher_state(), seen_values, token)
        if snapshot.matcher_state == NOWHERE or token != forced and not self._can_afford(token, &snapshot):
            return False
        cdef WitnessId listed = self.history.last().forced
        if listed != UNKNOWN and self.binding.witnesses.links[listed].token == token:
            listed = self.binding.witnesses.links[listed].rest
            snapshot.forced = UNKNOWN if listed == NO_WITNESS else listed
        self.push(snapshot, seen_values)
        return True

    @cython.final
    cdef inline int push(self, Snapshot snapshot, SeenValues* seen_values) except -1 nogil:
        """Appends the snapshot to the history, with a new mark if the seen values have changed. Unless `seen_values` is
        NULL, they must have just read the snapshot's token."""
        if seen_values and memcmp(mark_of(seen_values), &self.marks.last(), sizeof(SeenValuesMark)):
            snapshot.mark = self.marks.size
            self.marks.push(seen_values.now)
        return self.history.push(snapshot)

    @cython.final
    cdef inline bint _may_be_needless(self, TokenId token) noexcept nogil:
        """A quick first test of whether a canonical sequence might refuse the token for beginning a JSON escape where
        none is needed (see skipping.pxi). `Skipping.is_escape_needless` decides."""
        if not self.is_canonical or self.trie.backslash == UNKNOWN or self.taken() == 0:
            return False
        return self.trie.bytes_of(token).size > 0 and self.trie.bytes_of(token)[0] == c"\\"

    @cython.final
    cdef int _is_wasted(self, TokenId token) except -1 nogil:
        """Whether a canonical sequence refuses the token as one more skipped whitespace token, or as the start of a
        needless escape (see skipping.pxi).

        For a token that may be either, it makes the mask and returns whether that lacks the token, since the mask keeps
        such a token where the text needs one.
        """
        cdef Vec[uint32_t] mask
        if self.trie.is_blank(token):
            if not self.has_skipped_enough():
                return False
        elif not self._may_be_needless(token) or not self.binding.skipping.is_escape_needless(self.matcher_state()):
            return False
        mask.pad(self.trie.words, 0)
        self.write_mask(mask.data, self.slack())
        return not has_bit(mask.data, token)

    @cython.final
    cdef int _can_afford(self, TokenId token, Snapshot* snapshot) except -1 nogil:
        """Whether the budget and the duplicate filter allow a token that the grammar allows.

        `snapshot` is the one after the token, and the seen values must have just read the token. If the budget lets
        the token in as the next one of a witness, the rest of that witness is stored in `snapshot.witness`.
        """
        cdef Allowed allowed
        cdef bint has_seen_values = self.binding.parser.has_roles, can_continue = True
        cdef WitnessLink link
        cdef DuplicateFilter token_filter
        cdef Recheck recheck
        self.binding.tables.prepare()
        allow_within(self.binding, self.matcher_state(), self.slack(), &allowed)
        if has_seen_values and may_be_duplicate(&self.own_seen_values):
            begin_filter(&token_filter, self.binding, &self.own_seen_values, self.slack(), allowed.highest_cost)
            can_continue = can_go_on(self.binding, snapshot.matcher_state, &token_filter)
            if not can_continue and not token_filter.narrowed:
                return False
        if can_continue and not allowed.narrowed:
            return True
        link = self.binding.witnesses.links[
            witness_within(self.binding, self.history.last(), self.seen_values(), self.slack())
        ]
        # `self.seen_values()` above rewound the seen values to before the token. The caller needs them after it, so
        # read the token into them again.
        if has_seen_values:
            self.binding.after_token(self.matcher_state(), self.seen_values(), token)
        if token == link.token:
            snapshot.witness = link.rest
            return True
        if self.binding.tables.sets.holds(allowed.tokens, token):
            return can_continue
        if not begin_recheck(self.binding, self.matcher_state(), &allowed, self.slack(), &recheck):
            return False
        return has_witness_within(
            self.binding, snapshot.matcher_state, &self.own_seen_values, self.slack(), &recheck
        )
