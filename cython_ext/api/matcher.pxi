# The Matcher that Python sees. It checks arguments and takes the shard's lock; masks/sequences.pxi does the work.

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyNumber_Index


cdef int64_t integer(value, str name) except? -1:
    """Returns an integer argument as an int64, clamped to plus or minus 2**63 - 1 if it does not fit. Raises
    ArgumentTypeError, which mentions `name`, for a bool or any other value that is not an integer."""
    cdef int overflow
    if type(value) is not int:
        try:
            value = PyNumber_Index(None if isinstance(value, bool) else value)
        except TypeError:
            raise ArgumentTypeError(f"{name} must be an integer; got {type(value).__name__}") from None
    cdef int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow)
    return <int64_t>overflow * 0x7FFFFFFFFFFFFFFF if overflow else number


cdef int check_encoder(BoundGrammar grammar) except -1:
    if grammar.vocabulary_index.encode is None:
        raise VocabularyError("forced_tokens() and canonical=True need a Vocabulary(..., encode=...)")
    return 0


cdef class Matcher(MovableSequence):
    @cython.final
    cdef inline int _check_begun(self) except -1:
        if self.grammar is None:
            raise CfgdecodeError("this matcher was never given a grammar")
        return 0

    @cython.final
    cdef int _check_encoder(self) except -1:
        self._check_begun()
        return check_encoder(self.grammar)

    @cython.final
    cdef inline TokenId _token(self, token_id) except -1:
        cdef int64_t token = integer(token_id, "a token id")
        if not 0 <= token < self.trie.size:
            raise ArgumentError(f"the token id {token} is not among the vocabulary's {self.trie.size}")
        return <int>token

    @cython.final
    cdef int _read_tokens(self, ids, Vec[TokenId]* tokens) except -1:
        try:
            ids = iter(None if isinstance(ids, (str, bytes)) else ids)
        except TypeError:
            raise ArgumentTypeError(f"token ids must be a sequence of integers; got {type(ids).__name__}") from None
        for token_id in ids:
            tokens.push(self._token(token_id))
        return 0

    # Making the next mask

    @cython.final
    cdef int _fill(self, uint32_t* out, bint budgeted) except -1:
        """Writes the next mask to `out`, with the stop tokens if the text can end. If `budgeted` is false, the mask
        ignores the token budget."""
        cdef Shard shard
        while True:
            shard = self.enter()
            try:
                return self._fill_inside(out, budgeted)
            except MustIsolate:
                self.grammar.is_isolated = True
            finally:
                shard.leave()

    @cython.final
    cdef inline int _fill_inside(self, uint32_t* out, bint budgeted) except -1:
        cdef TokenSetId known = UNKNOWN
        cdef bint hit, has_token
        cdef TokenId stop
        cdef int slack = self.slack() if budgeted else ENDLESS
        if self.matcher_state() == FINISHED or has_ample_budget(self.binding, self.matcher_state(), slack):
            known = self.binding.mask_cache.known_mask(self.matcher_state())
            hit = self.binding.mask_cache.has_terms(self.matcher_state())
        else:
            hit = self.binding.mask_cache_with_costs.has_terms(self.matcher_state())
        self.shard.pool.hits += hit
        self.shard.pool.misses += not hit
        if known != UNKNOWN and not (self.binding.parser.has_roles or self.is_canonical or self.trie.text_stops.size):
            self.binding.tables.sets.write_flat(known, out)
            has_token = known != NO_TOKENS
        else:
            try:
                self.check_not_refused(NO_TOKEN, slack)
                has_token = self._write_without_gil(out, slack)
            except LimitExceeded:
                self.note_if_refused(NO_TOKEN, slack)
                raise
            finally:
                self.shard.trim_caches()
        if self.may_stop():
            for stop in self.stops.view():
                set_bit(out, stop)
        elif not has_token:
            raise DeadEnd(f"no token of this vocabulary can continue the text after {self.taken()} tokens")
        return 0

    @cython.final
    cdef int _write_without_gil(self, uint32_t* out, int slack) except -1 nogil:
        self.shard.work.allow_release()
        try:
            return self.write_mask(out, slack)
        finally:
            self.shard.work.hold_again()

    @cython.final
    cdef int _fill_row(self, bitmask, int64_t row, bint budgeted) except -1:
        self._check_begun()
        cdef cnp.ndarray array = as_bitmask(bitmask, self.trie.words)
        # The pointer stays valid while `_fill` releases the GIL, since NumPy does not resize an array that is
        # referenced.
        cdef uint32_t* out = row_of(array, row)
        cdef Py_ssize_t spare = cnp.PyArray_DIM(array, 1) - self.trie.words
        self._fill(out, budgeted)
        memset(out + self.trie.words, 0, 4 * spare)
        return 0

    @cython.final
    cdef int _fill_own(self, Vec[uint32_t]* mask, bint budgeted) except -1:
        self._check_begun()
        # The words are not zeroed: `_fill` writes all of them, and zeroing would take longer than a typical fill.
        mask.reserve(self.trie.words)
        mask.size = self.trie.words
        return self._fill(mask.data, budgeted)

    def fill_bitmask(self, bitmask, row=0):
        """Writes the next mask over one row of an int32 [batch, words] NumPy array or CPU tensor.

        Token t is bit t % 32 of word t // 32, and 1 allows it.
        """
        self._fill_row(bitmask, integer(row, "row"), True)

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

    # Accepting tokens

    @cython.final
    cdef int _take_prefix(self, Span[TokenId] tokens) except -1 nogil:
        cdef int i
        self.shard.work.allow_release()
        try:
            for i in range(tokens.size):
                if i:
                    self.shard.work.next_step()
                self.check_not_refused(tokens[i], self.slack())
                if not self.take(tokens[i]):
                    return i
            return tokens.size
        finally:
            self.shard.work.hold_again()

    @cython.final
    cdef int _try(self, Span[TokenId] tokens, bint keep) except -1:
        """Returns the length of the longest prefix of `tokens` that the matcher would accept. If `keep` is true and
        that is all of them, the matcher accepts them. Otherwise it is left as it was."""
        cdef int taken, final_size
        cdef Shard shard
        while True:
            shard = self.enter()
            final_size = self.history.size
            try:
                try:
                    taken = self._take_prefix(tokens)
                except LimitExceeded:
                    self.note_if_refused(tokens[self.history.size - final_size], self.slack())
                    raise
                finally:
                    if self.max_tokens != NO_BUDGET or self.binding.parser.has_roles or self.is_canonical:
                        shard.trim_caches()
                if keep and taken == tokens.size:
                    final_size = self.history.size
                return taken
            except MustIsolate:
                self.grammar.is_isolated = True
            finally:
                self.history.size = final_size
                shard.leave()

    @cython.final
    cdef _rejection(self, TokenId token, Py_ssize_t earlier):
        text = (<const char*>self.trie.bytes_of(token).data)[:self.trie.bytes_of(token).size]
        what = f"token {<int>token} ({text!r})" if text else f"the special token {<int>token}"
        where = "the end of the sequence" if self.is_finished else f"{self.taken() + earlier} tokens"
        budget = "" if self.max_tokens == NO_BUDGET else f", within max_tokens={self.max_tokens}"
        manner = " by a canonical matcher" if self.is_canonical else ""
        return TokenRejected(f"{what} is not allowed{manner} after {where}{budget}")

    def accept_token(self, token_id):
        """Moves on by one token. Raises TokenRejected, and changes nothing, if it is not in the mask."""
        self._check_begun()
        cdef TokenId token = self._token(token_id)
        if not self._try(span(&token, 1), True):
            raise self._rejection(token, 0)

    def accept_tokens(self, ids):
        """Moves on by all of the tokens, or raises TokenRejected and changes nothing."""
        cdef Vec[TokenId] tokens
        self._check_begun()
        self._read_tokens(ids, &tokens)
        cdef int taken = self._try(tokens.view(), True)
        if taken < tokens.size:
            raise self._rejection(tokens[taken], taken)

    def count_acceptable(self, ids):
        """The length of the longest prefix of `ids` that would be accepted. Changes nothing."""
        cdef Vec[TokenId] tokens
        self._check_begun()
        self._read_tokens(ids, &tokens)
        return self._try(tokens.view(), False)

    # The bytes and tokens about which the grammar leaves no choice

    def forced_bytes(self):
        """The longest text that every continuation begins with, up to 256 bytes. It may end inside a character.

        The token budget is ignored.
        """
        return self.run(find_forced_bytes, None)

    def forced_tokens(self):
        """The tokenizer's own ids for the forced text, except the last few if a longer token could replace them.

        All of them would be accepted. Changes nothing.
        """
        self._check_encoder()
        return self.run(find_forced_tokens, None)

    # Asking about the text so far, rolling back, and copying

    @property
    def can_end(self):
        """Whether the text so far is a sentence."""
        cdef Shard shard = self.enter()
        cdef bint endable = self.may_stop()
        shard.leave()
        return endable

    @property
    def is_finished(self):
        """Whether an end-of-sequence token has been accepted."""
        cdef Shard shard = self.hold()
        cdef bint finished = self.matcher_state() == FINISHED
        shard.leave()
        return finished

    def rollback(self, n):
        """Takes back the last `n` tokens, end-of-sequence included."""
        self._check_begun()
        cdef int64_t count = integer(n, "the number of tokens")
        cdef Shard shard = self.hold()
        cdef int accepted = self.taken()
        if 0 <= count <= accepted:
            self.history.size -= <int>count
        shard.leave()
        if not 0 <= count <= accepted:
            raise ArgumentError(f"cannot roll back {count} tokens: {accepted} have been accepted")

    def fork(self):
        """An independent matcher with the same history."""
        cdef Matcher copy = Matcher.__new__(type(self))
        cdef Shard shard = self.hold()
        try:
            self.copy_to(copy)
            copy.attach(self.binding)
        finally:
            shard.leave()
        copy.trie, copy.grammar, copy.knows_of_eviction = self.trie, self.grammar, self.knows_of_eviction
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


# Internal operations for the rest of the package. They are functions, since every method of a Matcher is public.

def begin_matcher(
    Matcher matcher not None, BoundGrammar grammar not None, stop_ids, max_tokens, never_first, bint canonical
):
    """Gives a new matcher its grammar and settings.

    `never_first` is None unless the decoder will drop a leading space of this text, as SentencePiece does. It lists the
    tokens that may not begin the text because the decoder would change them further, as by dropping a second space.
    """
    if matcher.grammar is not None:
        raise CfgdecodeError("a matcher is made once; roll it back, or make another")
    if grammar.is_empty:
        raise GrammarError("the grammar has no sentence")
    if canonical:
        check_encoder(grammar)
    matcher.trie, matcher.is_canonical = grammar.vocabulary_index.trie, canonical
    matcher.stops.clear()
    matcher.never_first.clear()
    matcher._read_tokens(stop_ids, &matcher.stops)
    matcher.stops.sort_unique()
    matcher.max_tokens = NO_BUDGET if max_tokens is None else min(max(max_tokens, 0), ENDLESS - 1)
    matcher.drops_first_space = never_first is not None
    matcher._read_tokens(never_first or (), &matcher.never_first)
    grammar.ask(begin_in, matcher)
    matcher.grammar = grammar


cdef object begin_in(Binding binding, object argument):
    cdef Matcher matcher = argument
    cdef TokenId stop
    for stop in matcher.stops.view():
        if binding.parser.named_tokens.view().holds(stop):
            raise VocabularyError(f"the grammar needs token {<int>stop} inside the text, but that is a stop token")
    matcher.attach(binding)
    matcher.history.clear()
    matcher.marks.clear()
    matcher.begin()
    if matcher.max_tokens != NO_BUDGET:
        check_budget(binding, matcher.matcher_state(), matcher.max_tokens)


def fill_unbudgeted(Matcher matcher not None, bitmask, row=0):
    """As `fill_bitmask`, with the mask that the matcher would give if it had no token budget."""
    matcher._fill_row(bitmask, integer(row, "row"), False)


def is_narrowed(Matcher matcher not None):
    """Whether the next mask differs from the one that the matcher would give without a token budget."""
    cdef Vec[uint32_t] narrowed, whole
    if matcher.max_tokens == NO_BUDGET:
        return False
    matcher._fill_own(&narrowed, True)
    matcher._fill_own(&whole, False)
    return memcmp(narrowed.data, whole.data, 4 * whole.size) != 0
