# One sequence: its history of positions, its stop tokens and its token budget.
#
# With a budget, a token is allowed if its price fits in the tokens that are left after it, or if it begins the
# witness. Either way a witness exists afterwards, so the mask is never empty and the text ends in time.

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyNumber_Index

cdef enum:
    FINISHED = ENDLESS  # in place of a position
    NO_BUDGET = -1


cdef struct Allowance:
    int tokens  # a flat set
    int witness  # its first token is allowed too; or NO_WITNESS
    bint limited  # whether the budget had a say


cdef int64_t integer(value, str name) except? -1:
    """Values beyond 64 bits saturate."""
    cdef int overflow
    if type(value) is not int:
        try:
            value = PyNumber_Index(None if isinstance(value, bool) else value)
        except TypeError:
            raise ArgumentTypeError(f"{name} must be an integer; got {type(value).__name__}") from None
    cdef int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow)
    return <int64_t>overflow * 0x7FFFFFFFFFFFFFFF if overflow else number


cdef class Matcher:
    cdef Binding binding
    cdef Gate gate
    cdef Trie trie
    cdef Vec[int] stops
    cdef int max_tokens
    cdef Vec[int64_t] history  # (position, the witness that is being followed), before each token and after the last

    def _begin(self, Binding binding not None, stop_ids, max_tokens, never_first=None):
        """With `never_first`, the text loses its first space, and these tokens may not begin it."""
        cdef Vec[int] stops, banned
        cdef int i, start = binding.start
        if self.binding is not None:
            raise CfgdecodeError("a matcher is made once; roll it back, or make another")
        if binding.is_empty:
            raise GrammarError("the grammar has no sentence")
        self.trie, self.gate = binding.splits.trie, binding.gate
        self._read_tokens(stop_ids, &stops)
        for i in range(stops.size):
            if holds(binding.named_tokens.data, binding.named_tokens.size, stops[i]):
                raise VocabularyError(f"the grammar needs token {stops[i]} inside the text, but that is a stop token")
        self.max_tokens = NO_BUDGET if max_tokens is None else min(max(max_tokens, 0), ENDLESS - 1)
        if never_first is not None:
            self._read_tokens(never_first, &banned)
            binding.gate.enter()
            try:
                start = binding.opening(&banned)
            finally:
                binding.gate.leave()
        if self.max_tokens != NO_BUDGET:
            check_budget(binding, start, self.max_tokens)
        self.stops.extend(stops.data, stops.size)
        self.history.pad(1, pair(start, NO_WITNESS))
        self.binding = binding

    @cython.final
    cdef inline int _check_begun(self) except -1:
        if self.binding is None:
            raise CfgdecodeError("this matcher was never given a grammar")
        return 0

    @cython.final
    cdef inline int _token(self, token_id) except -1:
        cdef int64_t token = integer(token_id, "a token id")
        if not 0 <= token < self.trie.size:
            raise ArgumentError(f"the token id {token} is not among the vocabulary's {self.trie.size}")
        return <int>token

    @cython.final
    cdef int _read_tokens(self, ids, Vec[int]* tokens) except -1:
        try:
            ids = iter(None if isinstance(ids, (str, bytes)) else ids)
        except TypeError:
            raise ArgumentTypeError(f"token ids must be a sequence of integers; got {type(ids).__name__}") from None
        for token_id in ids:
            tokens.push(self._token(token_id))
        return 0

    @cython.final
    cdef inline int _position(self) noexcept nogil:
        return head(self.history[self.history.size - 1])

    @cython.final
    cdef inline bint _may_stop(self) noexcept nogil:
        return self._position() == FINISHED or self.binding.endable[self._position()]

    # Masks

    @cython.final
    cdef int _allow(self, bint budgeted, Allowance* allowed) except -1 nogil:
        cdef int position = self._position(), slack = self.max_tokens - self.history.size - 1
        cdef int64_t witness
        allowed.tokens, allowed.witness, allowed.limited = NO_TOKENS, NO_WITNESS, False
        self.binding.splits.prepare()
        if position == FINISHED:
            return 0
        self.binding.write_recipe(position, self.max_tokens != NO_BUDGET)
        if self.max_tokens == NO_BUDGET:
            allowed.tokens = self.binding.masks.whole_mask(position)
        elif not budgeted or self.binding.priced_masks.highest_price(position) <= slack:
            allowed.tokens = self.binding.priced_masks.whole_mask(position)
        else:
            allowed.limited = True
            if slack >= 0:
                allowed.tokens = self.binding.priced_masks.mask_within(position, slack)
            if not self._may_stop():
                allowed.witness = tail(self.history[self.history.size - 1])
                if allowed.witness == NO_WITNESS:
                    witness = self.binding.witness(position)
                    allowed.witness = tail(witness) if head(witness) <= slack + 1 else NO_WITNESS
        return 0

    @cython.final
    cdef int _allow_at_length(self, bint budgeted, Allowance* allowed) except -1 nogil:
        self.gate.meter.allow_release()
        try:
            return self._allow(budgeted, allowed)
        finally:
            self.gate.meter.hold_again()

    @cython.final
    cdef int _fill(self, uint32_t* out, bint budgeted) except -1:
        """Call it inside the gate."""
        cdef Allowance allowed = Allowance(UNKNOWN, NO_WITNESS, False)
        cdef bint hit
        if self.max_tokens == NO_BUDGET:
            allowed.tokens = self.binding.masks.known_mask(self._position())
            hit = allowed.tokens != UNKNOWN
        else:
            hit = self.binding.priced_masks.has_recipe(self._position())
        self.gate.hits += hit
        self.gate.misses += not hit
        if allowed.tokens != UNKNOWN:
            return self._write(&allowed, out)
        try:
            self._allow_at_length(budgeted, &allowed)
            return self._write(&allowed, out)
        finally:
            self.binding.settle_caches()

    @cython.final
    cdef inline int _write(self, const Allowance* allowed, uint32_t* out) except -1:
        cdef int i
        if allowed.tokens == NO_TOKENS and allowed.witness == NO_WITNESS and not self._may_stop():
            raise DeadEnd(f"no token of this vocabulary can continue the text after {self.history.size - 1} tokens")
        self.binding.splits.sets.write(allowed.tokens, out)
        if allowed.witness != NO_WITNESS:
            set_bit(out, head(self.binding.witnesses.items(allowed.witness)[0]))
        for i in range(self.stops.size if self._may_stop() else 0):
            set_bit(out, self.stops[i])
        return 0

    @cython.final
    cdef int _fill_row(self, bitmask, int64_t row, bint budgeted) except -1:
        self._check_begun()
        cdef cnp.ndarray array = as_bitmask(bitmask, self.trie.words)
        cdef uint32_t* out = row_of(array, row)  # NumPy refuses to resize an array while this reference is held.
        cdef Py_ssize_t spare = cnp.PyArray_DIM(array, 1) - self.trie.words
        self.gate.enter()
        try:
            self._fill(out, budgeted)
        finally:
            self.gate.leave()
        memset(out + self.trie.words, 0, 4 * spare)
        return 0

    @cython.final
    cdef int _fill_own(self, Vec[uint32_t]* mask, bint budgeted) except -1:
        self._check_begun()
        mask.pad(self.trie.words, 0)
        self.gate.enter()
        try:
            return self._fill(mask.data, budgeted)
        finally:
            self.gate.leave()

    def fill_bitmask(self, bitmask, row=0):
        """Writes the next mask over one row of an int32 [batch, words] NumPy array or CPU tensor.

        Token t is bit t % 32 of word t // 32, and 1 allows it.
        """
        self._fill_row(bitmask, integer(row, "row"), True)

    def _fill_unbudgeted(self, bitmask, row=0):
        self._fill_row(bitmask, integer(row, "row"), False)

    def allowed_tokens(self):
        """The ids in the next mask, ascending."""
        cdef Vec[uint32_t] mask
        cdef uint32_t bits
        cdef int word
        self._fill_own(&mask, True)
        tokens = []
        for word in range(mask.size):
            bits = mask[word]
            while bits:
                tokens.append(32 * word + lowest_bit(bits))
                bits &= bits - 1
        return tokens

    @property
    def _is_narrowed(self):
        cdef Vec[uint32_t] narrowed, whole
        if self.max_tokens == NO_BUDGET:
            return False
        self._fill_own(&narrowed, True)
        self._fill_own(&whole, False)
        return memcmp(narrowed.data, whole.data, 4 * whole.size) != 0

    # Tokens

    @cython.final
    cdef int _take(self, int token) except -1 nogil:
        """Appends to the history, or returns False."""
        cdef int i, position = self._position(), witness = NO_WITNESS
        cdef int64_t link = -1
        cdef Allowance allowed
        for i in range(self.stops.size if self.trie.length_of(token) == 0 and self._may_stop() else 0):
            if token == self.stops[i]:
                self.history.push(pair(FINISHED, NO_WITNESS))
                return True
        if position == FINISHED or self.history.size == 1 and self.binding.bans(position, token):
            return False
        position = self.binding.after_token(position, token)
        if position == NOWHERE:
            return False
        if self.max_tokens != NO_BUDGET:
            self._allow(True, &allowed)
            if allowed.witness != NO_WITNESS:
                link = self.binding.witnesses.items(allowed.witness)[0]
            if token == head(link):
                witness = tail(link)
            elif allowed.limited and not self.binding.splits.sets.holds(allowed.tokens, token):
                return False
        self.history.push(pair(position, witness))
        return True

    @cython.final
    cdef int _take_prefix(self, const int* tokens, int count) except -1 nogil:
        cdef int i
        self.gate.meter.allow_release()
        try:
            for i in range(count):
                if i:
                    self.gate.meter.next_step()
                if not self._take(tokens[i]):
                    return i
            return count
        finally:
            self.gate.meter.hold_again()

    @cython.final
    cdef int _try(self, const int* tokens, int count, bint keep) except -1:
        """Returns how many of the tokens are allowed in a row. With `keep`, takes them if all are."""
        cdef int taken, before
        self.gate.enter()
        before = self.history.size
        try:
            try:
                taken = self._take_prefix(tokens, count)
            finally:
                if self.max_tokens != NO_BUDGET:
                    self.binding.settle_caches()
            if keep and taken == count:
                before = self.history.size
            return taken
        finally:
            self.history.size = before
            self.gate.leave()

    @cython.final
    cdef _rejection(self, int token, Py_ssize_t earlier):
        text = (<const char*>self.trie.bytes_of(token))[:self.trie.length_of(token)]
        what = f"token {token} ({text!r})" if text else f"the special token {token}"
        where = "the end of the sequence" if self.is_finished else f"{self.history.size - 1 + earlier} tokens"
        budget = "" if self.max_tokens == NO_BUDGET else f", within max_tokens={self.max_tokens}"
        return TokenRejected(f"{what} is not allowed after {where}{budget}")

    def accept_token(self, token_id):
        """Moves on by one token. Raises TokenRejected, and changes nothing, if it is not in the mask."""
        self._check_begun()
        cdef int token = self._token(token_id)
        if not self._try(&token, 1, True):
            raise self._rejection(token, 0)

    def accept_tokens(self, ids):
        """Moves on by all of the tokens, or raises TokenRejected and changes nothing."""
        cdef Vec[int] tokens
        self._check_begun()
        self._read_tokens(ids, &tokens)
        cdef int taken = self._try(tokens.data, tokens.size, True)
        if taken < tokens.size:
            raise self._rejection(tokens[taken], taken)

    def count_acceptable(self, ids):
        """The length of the longest prefix of `ids` that would be accepted. Changes nothing."""
        cdef Vec[int] tokens
        self._check_begun()
        self._read_tokens(ids, &tokens)
        return self._try(tokens.data, tokens.size, False)

    # History

    @property
    def can_end(self):
        """Whether the text so far is a sentence."""
        self._check_begun()
        self.gate.enter()
        cdef bint endable = self._may_stop()
        self.gate.leave()
        return endable

    @property
    def is_finished(self):
        """Whether an end-of-sequence token has been accepted."""
        self._check_begun()
        self.gate.enter()
        cdef bint finished = self._position() == FINISHED
        self.gate.leave()
        return finished

    def rollback(self, n):
        """Takes back the last `n` tokens, end-of-sequence included."""
        self._check_begun()
        cdef int64_t count = integer(n, "the number of tokens")
        self.gate.enter()
        cdef int accepted = self.history.size - 1
        if 0 <= count <= accepted:
            self.history.size -= <int>count
        self.gate.leave()
        if not 0 <= count <= accepted:
            raise ArgumentError(f"cannot roll back {count} tokens: {accepted} have been accepted")

    def fork(self):
        """An independent matcher with the same history."""
        self._check_begun()
        cdef Matcher copy = Matcher.__new__(type(self))
        copy.trie, copy.gate, copy.max_tokens = self.trie, self.gate, self.max_tokens
        copy.stops.extend(self.stops.data, self.stops.size)
        self.gate.enter()
        try:
            copy.history.extend(self.history.data, self.history.size)
        finally:
            self.gate.leave()
        copy.binding = self.binding
        return copy

    def __copy__(self):
        return self.fork()

    def __deepcopy__(self, memo):
        return self.fork()

    def __reduce__(self):
        raise ArgumentTypeError("a Matcher cannot be pickled; pickle its grammar and its tokens instead")


def fill_bitmasks(matchers, bitmask):
    """Writes the next mask of matcher i over row i. A None leaves its row as it is."""
    cdef cnp.ndarray array = as_bitmask(bitmask, 0)
    cdef Py_ssize_t row
    try:
        matchers = list(matchers)
    except TypeError:
        raise ArgumentTypeError(f"matchers must be a sequence; got {type(matchers).__name__}") from None
    if len(matchers) > cnp.PyArray_DIM(array, 0):
        raise ArgumentError(f"{len(matchers)} matchers do not fit the bitmask's {cnp.PyArray_DIM(array, 0)} rows")
    for row, matcher in enumerate(matchers):
        if isinstance(matcher, Matcher):
            (<Matcher>matcher)._check_begun()
            as_bitmask(array, (<Matcher>matcher).trie.words)
        elif matcher is not None:
            raise ArgumentTypeError(f"matchers[{row}] must be a Matcher or None; got {type(matcher).__name__}")
    for row, matcher in enumerate(matchers):
        if matcher is not None:
            (<Matcher>matcher)._fill_row(array, row, True)


cdef inline void set_bit(uint32_t* mask, int token) noexcept nogil:
    mask[token >> 5] |= <uint32_t>1 << (token & 31)


cdef int check_budget(Binding binding, int start, int max_tokens) except -1:
    cdef int needed
    binding.gate.enter()
    try:
        binding.prepare_prices()
        with nogil:
            needed = head(binding.cheapest_thread(binding.start))
            # The price is never too low. The witness may be shorter, but not by enough to be worth writing a huge one.
            if (needed >= max_tokens or start != binding.start) and needed < plus(times(max_tokens, 64), 1 << 16):
                needed = head(binding.witness(start))
    finally:
        binding.gate.charge(binding.splits)
        binding.gate.leave()
    if needed >= ENDLESS:
        raise VocabularyError("no way is known to spell a whole sentence in this vocabulary's tokens")
    if needed >= max_tokens:
        raise BudgetTooSmall(
            f"a budget of {max_tokens} tokens is too small for this grammar; {needed + 1} would do, "
            "end-of-sequence included",
            needed + 1,
        )
    return 0
