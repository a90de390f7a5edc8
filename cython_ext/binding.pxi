# A grammar bound to a vocabulary: what all its matchers share. A subclass brings the parser.
#
# A position is an interned, sorted list of threads, and lives as long as the binding. A thread is
# (terminal, guard, regex state, parser state), or (BETWEEN, guard, 0 or a context, parser state) after a terminal.
# A guard is the union of the states that earlier terminals have gone on to; the thread dies if it matches.

cdef enum:
    NOWHERE = 0  # the position with no thread
    BETWEEN = -1
    OPENING = -2  # (OPENING, DEAD, the tokens that may not come first, 0): a start that drops its first space
    NO_WITNESS = 0
    BYTES_PER_CALL = 8  # `matches` has the work of one step for so many bytes.


cdef class Binding(Cache):
    cdef Gate gate
    cdef Splits splits
    cdef Automata automata
    cdef Masks masks, priced_masks
    cdef Interner[Quad] positions
    cdef Vec[uint8_t] endable  # of each position
    cdef Vec[Quad] threads, moved  # scratch
    cdef Interner[int64_t] witnesses  # linked lists: (token, the rest)
    cdef Map witness_of  # position -> (its length, witness)
    cdef Interner[int] banned_lists
    cdef Vec[int] named_tokens  # sorted: those that some terminal takes as such
    cdef int start  # It has one thread, BETWEEN and without a guard.
    cdef readonly bint is_empty
    cdef readonly object inseparable  # None, or two terminals of the program that may be impossible to separate

    def __init__(self, Gate gate, Splits splits):
        self.gate, self.splits, self.automata = gate, splits, splits.automata
        self.masks, self.priced_masks = Masks(splits.sets), Masks(splits.sets)
        self.intern_threads()
        self.witnesses.intern(NULL, 0)

    # What a parser provides

    cdef int read_byte(self, Quad thread, int byte) except -1 nogil:
        """Appends to `moved` what becomes of a thread. Its guard has already read the byte."""
        return 0

    cdef int read_token(self, Quad thread, int token) except -1 nogil:
        """As `read_byte`, for a token as such. It is called only if `named_tokens` has any."""
        return 0

    cdef int tidy(self) except -1 nogil:
        """May merge `moved`, which is sorted."""
        return 0

    cdef int may_end(self, Quad thread) except -1 nogil:
        return False

    cdef int prepare_prices(self) except -1:
        return 0

    cdef int describe(self, Quad thread, int cohort, bint priced, Vec[int64_t]* parts) except -1 nogil:
        """Appends the (tokens, price) that the thread allows of a cohort, if its guard is left aside."""
        return 0

    cdef int price(self, Quad thread) except -1 nogil:
        """Tokens enough to end the text from a thread without a guard."""
        return ENDLESS

    cdef int write_ending(self, Quad thread, Vec[uint8_t]* text) except -1 nogil:
        return 0

    cdef size_t state_bytes(self) noexcept nogil:
        return self.positions.bytes() + self.endable.bytes() + self.witnesses.bytes() + self.witness_of.bytes()

    cdef size_t cached_bytes(self) noexcept nogil:
        return self.masks.bytes() + self.priced_masks.bytes()

    cdef void drop(self) noexcept nogil:
        self.masks.drop()
        self.priced_masks.drop()

    # Positions

    @cython.final
    cdef int intern_threads(self) except -1 nogil:
        cdef int i, position = self.positions.intern(self.threads.data, self.threads.size)
        cdef bint endable = False
        if position < self.endable.size and self.endable[position] != 0xFF:
            return position
        if position & 0xFF == 0xFF and self.state_bytes() > max_state_bytes:
            past_limit("state_bytes", max_state_bytes, "the grammar is too ambiguous for so long a text")
        for i in range(self.threads.size):
            if self.endable[self.start] if self.threads[i].a == OPENING else self.may_end(self.threads[i]):
                endable = True
        self.endable.pad(position + 1, 0xFF)
        self.endable[position] = endable
        return position

    @cython.final
    cdef int advance(self, int position, const uint8_t* text, int length) except -1 nogil:
        cdef Quad thread
        cdef int offset, i
        if self.is_opening(position):
            position, length, text = self.start, length - (text[0] == c" "), text + (text[0] == c" ")
        self.threads.size = 0
        self.threads.extend(self.positions.items(position), self.positions.length(position))
        for offset in range(length):
            self.moved.size = 0
            for i in range(self.threads.size):
                thread = self.threads[i]
                if thread.b != DEAD:
                    thread.b = self.automata.step(thread.b, text[offset])
                    if self.automata.nullable(thread.b):
                        continue
                self.read_byte(thread, text[offset])
            self._settle_moved()
        return self.intern_threads()

    @cython.final
    cdef inline int _settle_moved(self) except -1 nogil:
        self.automata.meter.spend(self.threads.size + self.moved.size)
        if self.moved.size > 1:
            self.moved.sort_unique()
            self.tidy()
        self.threads.size = 0
        return self.threads.extend(self.moved.data, self.moved.size)

    @cython.final
    cdef int after_token(self, int position, int token) except -1 nogil:
        cdef const uint8_t* text = self.splits.trie.bytes_of(token)
        cdef int i, length = self.splits.trie.length_of(token)
        cdef int as_text = self.advance(position, text, length) if length else NOWHERE
        if not holds(self.named_tokens.data, self.named_tokens.size, token):
            return as_text
        if self.is_opening(position):
            position = NOWHERE if length and text[0] == c" " else self.start
        self.moved.size = 0
        self.moved.extend(self.positions.items(as_text), self.positions.length(as_text))
        for i in range(self.positions.length(position)):
            self.read_token(self.positions.items(position)[i], token)
        self._settle_moved()
        return self.intern_threads()

    # Masks

    @cython.final
    cdef int write_recipe(self, int position, bint priced) except -1 nogil:
        cdef const Quad* threads = self.positions.items(position)
        cdef Vec[Quad] recipe
        cdef Vec[int64_t] parts
        cdef int i, caught
        if self.priced_masks.has_recipe(position) if priced else self.masks.has_recipe(position):
            return 0
        self.splits.prepare()
        for i in range(self.positions.length(position)):
            if threads[i].a == OPENING:
                self._describe_opening(threads[i].c, priced, &recipe)
                continue
            self.describe(threads[i], ROOT, priced, &parts)
            caught = self.splits.caught_by(threads[i].b) if threads[i].b != DEAD and parts.size else NO_TOKENS
            add_to_recipe(&recipe, &parts, caught)
        return self.priced_masks.set_recipe(position, &recipe) if priced else self.masks.set_recipe(position, &recipe)

    @cython.final
    cdef int settle_caches(self) except -1:
        self.gate.charge(self)
        self.gate.charge(self.splits)
        return self.gate.keep_budget()

    # Tokenizers whose decoder drops the first space: the text that is matched is the text that the user gets

    @cython.final
    cdef int opening(self, Vec[int]* banned) except -1 nogil:
        banned.sort_unique()
        self.threads.size = 0
        self.threads.push(quad(OPENING, DEAD, self.banned_lists.intern(banned.data, banned.size), 0))
        return self.intern_threads()

    @cython.final
    cdef inline bint is_opening(self, int position) noexcept nogil:
        return self.positions.length(position) == 1 and self.positions.items(position).a == OPENING

    @cython.final
    cdef bint bans(self, int position, int token) noexcept nogil:
        if not self.is_opening(position):
            return False
        cdef int banned = self.positions.items(position).c
        return holds(self.banned_lists.items(banned), self.banned_lists.length(banned), token)

    @cython.final
    cdef int _describe_opening(self, int listed, bint priced, Vec[Quad]* recipe) except -1 nogil:
        cdef Quad start = self.positions.items(self.start)[0]
        cdef Vec[int64_t] parts
        cdef int space = self.automata.one_of(self.automata.classes.single(c" "))
        cdef int banned = self.splits.sets.of_ids(self.banned_lists.items(listed), self.banned_lists.length(listed))
        cdef int64_t split = self.splits.split(ROOT, space, 0)
        parts.push(pair(head(split), self.price(start) if priced else 0))
        self.describe(start, tail(split), priced, &parts)
        add_to_recipe(recipe, &parts, banned)
        parts.push(pair(banned, 0))
        parts.push(pair(self.splits.caught_by(space), 0))
        banned, parts.size = self.splits.sets.unite(&parts), 0
        self.describe(start, ROOT, priced, &parts)
        return add_to_recipe(recipe, &parts, banned)

    @cython.final
    cdef int _tokenize_opening(self, int position, Vec[uint8_t]* text, Vec[int]* tokens) except -1 nogil:
        """With a space before the text or without, whichever is allowed and shorter."""
        cdef Vec[uint8_t] spaced
        cdef Vec[int] other
        cdef int count = self.splits.completions.tokenize(text, tokens), other_count
        if tokens.size and (text.data[0] == c" " or self.bans(position, tokens.data[0])):
            count = ENDLESS
        spaced.push(c" ")
        spaced.extend(text.data, text.size)
        other_count = self.splits.completions.tokenize(&spaced, &other)
        if other_count >= count or self.bans(position, other[0]):
            return count
        tokens.size = 0
        tokens.extend(other.data, other.size)
        return other_count

    # Witnesses: one tokenized way to the end

    @cython.final
    cdef int64_t cheapest_thread(self, int position) except -1 nogil:
        """(price, index). The oldest thread never has a guard."""
        cdef const Quad* threads = self.positions.items(position)
        cdef int64_t best = pair(ENDLESS, 0)
        cdef int i
        for i in range(self.positions.length(position)):
            if threads[i].b == DEAD:
                best = min(best, pair(self.price(threads[i]), i))
        return best

    @cython.final
    cdef int _write_cheapest(self, int position, Vec[uint8_t]* text) except -1 nogil:
        """Returns whether an ending is known."""
        cdef int64_t cheapest = self.cheapest_thread(position)
        self.splits.completions.whole_tokens.size = 0
        if head(cheapest) < ENDLESS:
            self.write_ending(self.positions.items(position)[tail(cheapest)], text)
        return head(cheapest) < ENDLESS

    @cython.final
    cdef int64_t witness(self, int position) except -1 nogil:
        """(its length, witness). The length is ENDLESS if the vocabulary cannot spell the ending."""
        cdef int64_t link, found = self.witness_of.get(position)
        if found >= 0:
            return found
        cdef Vec[uint8_t] text
        cdef Vec[int] tokens
        cdef int length = ENDLESS, witness = NO_WITNESS
        if self._write_cheapest(self.start if self.is_opening(position) else position, &text):
            if self.is_opening(position):
                length = self._tokenize_opening(position, &text, &tokens)
            else:
                length = self.splits.completions.tokenize(&text, &tokens)
        while tokens.size:
            link = pair(tokens.pop(), witness)
            witness = self.witnesses.intern(&link, 1)
        self.witness_of.put(position, pair(length, witness))
        return pair(length, witness)

    # For Python

    def matches(self, bytes text not None):
        """Whether UTF-8 text is a sentence."""
        cdef const uint8_t* data = <const uint8_t*><char*>text
        cdef Py_ssize_t offset = 0, length = len(text)
        cdef int position = self.start
        self.gate.enter()
        try:
            with nogil:
                while offset < length and position != NOWHERE:
                    self.automata.meter.next_step()
                    position = self.advance(position, data + offset, <int>min(length - offset, BYTES_PER_CALL))
                    offset += BYTES_PER_CALL
            return self.endable[position] == 1
        finally:
            self.gate.leave()

    def example(self):
        """A short sentence, or "" if none is known."""
        cdef Vec[uint8_t] text
        self.gate.enter()
        try:
            self.prepare_prices()
            self._write_cheapest(self.start, &text)
            return (<char*>text.data)[:text.size].decode(errors="ignore")
        finally:
            self.gate.leave()
