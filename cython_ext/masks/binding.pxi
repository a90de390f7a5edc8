# A *binding* is a grammar bound to a vocabulary: all that its matchers share.

cdef enum:
    BYTES_PER_STEP = 8  # `matches` may do the work of one step for so many bytes.


@cython.final
cdef class Binding(TableOwner):
    cdef Gate gate
    cdef Splits splits
    cdef Parser parser
    cdef Positions positions
    cdef FirstSpace first_space
    cdef Escapes escapes
    cdef Witnesses witnesses
    cdef Forcing forcing
    cdef Skipping skipping
    cdef Plans plans, priced_plans  # for matchers without a token budget, and with one

    def __init__(self, Gate gate, Parser parser, encode):
        self.gate, self.splits, self.parser = gate, parser.splits, parser
        self.positions = Positions(parser)
        self.first_space, self.escapes = FirstSpace(self.positions), Escapes(self.positions)
        self.witnesses = Witnesses(self.first_space, self.escapes)
        self.forcing, self.skipping = Forcing(self.witnesses, encode), Skipping(self.positions)
        self.plans, self.priced_plans = Plans(self.splits.sets), Plans(self.splits.sets)

    cdef size_t state_bytes(self) noexcept nogil:
        return (
            self.parser.state_bytes() + self.positions.bytes() + self.first_space.bytes() + self.witnesses.bytes()
            + self.forcing.bytes()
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

    cdef int trim_caches(self) except -1:
        """The last thing that a call does inside the gate, if it may have filled a cache."""
        self.gate.charge(self)
        self.gate.charge(self.splits)
        return self.gate.trim_caches()

    cdef inline Ledger* begin(self, Ledger* ledger) noexcept nogil:
        """The ledger for an empty text, or NULL if the grammar needs none."""
        begin_ledger(ledger)
        return ledger if self.parser.has_roles else NULL

    cdef PositionId after_token(self, PositionId position, Ledger* ledger, TokenId token) except -1 nogil:
        """NOWHERE if the grammar does not allow the token. It knows nothing of stop tokens, budgets or doubt."""
        cdef Span[uint8_t] text = self.splits.trie.bytes_of(token)
        cdef bint is_text = text.size > 0, may_be_named = True
        if self.first_space.is_ahead(position):
            if self.first_space.never_first(position).holds(token):
                return NOWHERE
            position = self.positions.start
            if is_text and text[0] == c" ":
                text, may_be_named = text.skip(1), False
        cdef PositionId as_text = self.positions.after_text(position, ledger, text) if is_text else NOWHERE
        if may_be_named and self.parser.named_tokens.view().holds(token):
            if ledger and as_text == NOWHERE:
                leave_json(ledger)
            return self.positions.with_named_token(as_text, position, token)
        return as_text

    cdef int make_plan(self, PositionId position, bint priced) except -1 nogil:
        """Afterwards `plans` or `priced_plans` has one for the position."""
        cdef Vec[PlanTerm] plan
        cdef Vec[PricedSet] allowed
        cdef Reading reading
        if self.priced_plans.has_plan(position) if priced else self.plans.has_plan(position):
            return 0
        self.splits.prepare()
        for reading in self.positions.readings[position]:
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

    # For Python

    @property
    def is_empty(self):
        return self.parser.is_empty

    @property
    def inseparable(self):
        return self.parser.inseparable

    @property
    def usable_terminals(self):
        return self.parser.usable_terminals

    def matches(self, bytes text not None):
        """Whether UTF-8 text is a sentence."""
        cdef uint8_t* data = <uint8_t*><char*>text
        cdef Py_ssize_t offset = 0, length = len(text)
        cdef PositionId position = self.positions.start
        cdef Ledger own
        cdef Ledger* ledger = self.begin(&own)
        cdef int size
        self.gate.enter()
        try:
            with nogil:
                while offset < length and position != NOWHERE:
                    self.gate.work.next_step()
                    size = <int>min(length - offset, BYTES_PER_STEP)
                    position = self.positions.after_text(position, ledger, span(data + offset, size))
                    offset += size
            return self.positions.is_sentence[position] == 1
        finally:
            self.gate.leave()

    def sentence_lengths(self, bytes text not None, Py_ssize_t start):
        """The characters of each sentence that UTF-8 text has at an offset, ascending."""
        cdef uint8_t* data = <uint8_t*><char*>text
        cdef Py_ssize_t offset = max(start, 0), characters = 0
        cdef PositionId position = self.positions.start
        cdef Ledger own
        cdef Ledger* ledger = self.begin(&own)
        lengths = []
        self.gate.enter()
        try:
            while position != NOWHERE:
                if self.positions.is_sentence[position]:
                    lengths.append(characters)
                if offset >= len(text):
                    break
                self.gate.work.next_step()
                position = self.positions.after_text(position, ledger, span(data + offset, 1))
                characters += data[offset] & 0xC0 != 0x80
                offset += 1
            return lengths
        finally:
            self.gate.leave()

    def example(self):
        """A short sentence, or "" if none is known."""
        cdef Ending ending
        cdef Ledger own
        self.gate.enter()
        try:
            self.parser.prepare_prices()
            self.escapes.write_ending(self.positions.start, self.begin(&own), NO_ESCAPE, &ending)
            return (<char*>ending.text.data)[:ending.text.size].decode(errors="ignore")
        finally:
            self.gate.leave()

    def distinct_items(self, int count):
        """For the grammar of a unique array of one item or more, without whitespace: so many items, or all of them."""
        cdef PositionId position = self.positions.start
        cdef Ending ending
        cdef Ledger own
        cdef Ledger* ledger = self.begin(&own)
        cdef bytes item, before = b"["
        cdef int shortest = 1
        items = []
        self.gate.enter()
        try:
            self.parser.prepare_prices()
            while len(items) < count and not self.parser.is_empty:
                self.gate.work.next_step()
                position = self.positions.after_text(position, ledger, span(<uint8_t*><char*>before, len(before)))
                ending.text.clear()
                ending.examples.clear()
                if not self.escapes.write_new_item(position, ledger, &shortest, &ending):
                    break
                item = (<char*>ending.text.data)[:ending.text.size - 1]  # The ending closes the array.
                items.append(item.decode())
                before = item + b","
            return items
        finally:
            self.gate.leave()
