# The positions of one grammar, and how a token leads from one to the next. They live as long as the binding.

@cython.final
cdef class Positions:
    cdef Parser parser
    cdef Regexes regexes
    cdef Interner[Reading] readings  # by PositionId
    cdef Vec[signed char] is_sentence  # of each position; UNKNOWN if a call failed before it knew
    cdef Vec[int] ceilings, prices  # of each position; UNKNOWN until it is asked for
    cdef PositionId start  # NOWHERE if the grammar has no sentence

    def __init__(self, Parser parser):
        self.parser, self.regexes = parser, parser.regexes
        self.intern(span(&parser.first_reading, 0))  # NOWHERE
        if not parser.is_empty:
            self.start = self.intern(span(&parser.first_reading, 1))

    cdef size_t bytes(self) noexcept nogil:
        return self.readings.bytes() + self.is_sentence.bytes() + self.ceilings.bytes() + self.prices.bytes()

    cdef PositionId intern(self, Span[Reading] readings) except -1 nogil:
        cdef PositionId position = self.readings.intern(readings)
        cdef Reading reading
        cdef bint may_end = False
        if position < self.is_sentence.size and self.is_sentence[position] != UNKNOWN:
            return position
        if position % 256 == 255:
            self.regexes.work.count_states()
        for reading in readings:
            if self.parser.may_end(self.parser.first_reading if reading.terminal == BEFORE_FIRST_SPACE else reading):
                may_end = True
        self.is_sentence.pad(position + 1, UNKNOWN)
        self.is_sentence[position] = may_end
        return position

    cdef PositionId after_text(self, PositionId position, Ledger* ledger, Span[uint8_t] text) except -1 nogil:
        """The ledger moves on too. It is NULL, here and elsewhere, for a parser without roles."""
        cdef Vec[Reading] one, other
        cdef Vec[Reading]* after = &one
        cdef Span[Reading] readings = self.readings[position]
        cdef Reading inside
        cdef Roles roles
        cdef uint8_t byte
        cdef int count
        if readings.size == 1 and readings[0].guard == DEAD:  # Most tokens lie inside one terminal, such as a string.
            inside = readings[0]
            count = self.parser.read_inside(&inside, text)
            self.regexes.work.spend(count)
            if ledger and not note_bytes_inside(ledger, text.between(0, count)):
                return NOWHERE
            if count == text.size and inside.lexer.state == readings[0].lexer.state:
                return position
            readings, text = span(&inside, 1), text.skip(count)
        for byte in text:
            if ledger and repeats_a_name(ledger, byte):
                return NOWHERE
            roles = Roles(ledger != NULL and ends_a_repeat(ledger, byte), 0)
            after.clear()
            self._read_byte(readings, byte, &roles, after)
            if ledger:
                note_byte(ledger, byte, roles.begun)
            readings, after = after.view(), &other if after == &one else &one
        return self.intern(readings)

    cdef PositionId after_byte(self, PositionId position, uint8_t byte, Roles* roles) except -1 nogil:
        cdef Vec[Reading] after
        self._read_byte(self.readings[position], byte, roles, &after)
        return self.intern(after.view())

    cdef inline int _read_byte(
        self, Span[Reading] readings, uint8_t byte, Roles* roles, Vec[Reading]* after
    ) except -1 nogil:
        cdef Reading reading
        for reading in readings:
            if reading.guard != DEAD:
                reading.guard = step_byte(self.regexes, reading.guard, byte)
                if self.regexes.nullable(reading.guard):
                    continue
            self.parser.read_byte(reading, byte, roles, after)
        self.regexes.work.spend(readings.size + after.size)
        return self._tidy(after)

    cdef PositionId read_forced(self, PositionId position, int most, Vec[uint8_t]* text) except -1 nogil:
        """Appends the bytes that every continuation begins with, up to `most`, and returns the position after them.
        It does not look for repeats."""
        cdef Vec[Reading] one, other
        cdef Vec[Reading]* after = &one
        cdef Span[Reading] readings = self.readings[position]
        cdef Roles roles
        cdef int byte, size = text.size
        while text.size - size < most:
            byte, roles = self._only_byte(readings), Roles(False, 0)
            if byte == NAMED_TOKEN:
                break
            after.clear()
            self._read_byte(readings, byte, &roles, after)
            if after.size == 0:
                break
            text.push(byte)
            readings, after = after.view(), &other if after == &one else &one
        return position if text.size == size else self.intern(readings)

    cdef int _only_byte(self, Span[Reading] readings) except -1 nogil:
        """No other can come next, and the text cannot end. NAMED_TOKEN if there is no such byte."""
        cdef ByteSet next_bytes = no_bytes()
        cdef Reading reading
        cdef uint64_t bits
        cdef int word, byte, only = NAMED_TOKEN
        for reading in readings:
            if self.parser.may_end(reading):
                return NAMED_TOKEN
            self.parser.add_next_bytes(reading, &next_bytes)
        if has_byte(&next_bytes, NAMED_TOKEN):
            return NAMED_TOKEN
        for word in range(4):
            word ^= 1  # The letters first, since a string tests control characters only to refuse them.
            bits = next_bytes.words[word]
            while bits:
                byte, bits = 64 * word + lowest_bit(bits), bits & bits - 1
                if self.can_read(readings, byte):
                    if only != NAMED_TOKEN:
                        return NAMED_TOKEN
                    only = byte
        return only

    cdef int can_read(self, Span[Reading] readings, uint8_t byte) except -1 nogil:
        cdef Reading reading
        self.regexes.work.spend(readings.size)
        for reading in readings:
            if reading.guard == DEAD or not self.regexes.nullable(step_byte(self.regexes, reading.guard, byte)):
                if self.parser.can_read(reading, byte):
                    return True
        return False

    cdef int add_next_bytes(self, PositionId position, ByteSet* found) except -1 nogil:
        cdef Reading reading
        for reading in self.readings[position]:
            self.parser.add_next_bytes(reading, found)
        return 0

    cdef PositionId between_terminals(self, PositionId position) except -1 nogil:
        """Only the readings in which the last terminal has ended, if there are any."""
        cdef Span[Reading] ended = self.readings[position].starting_with(BETWEEN)
        return self.intern(ended) if ended.size else position

    cdef PositionId with_named_token(self, PositionId as_text, PositionId before, TokenId token) except -1 nogil:
        """Adds to the position after a token's bytes the readings that take the token by id."""
        cdef Vec[Reading] after
        cdef Reading reading
        after.extend(self.readings[as_text])
        for reading in self.readings[before]:
            self.parser.read_named_token(reading, token, &after)
        self.regexes.work.spend(after.size)
        self._tidy(&after)
        return self.intern(after.view())

    cdef inline int _tidy(self, Vec[Reading]* readings) except -1 nogil:
        readings.sort_unique()
        return self.parser.merge(readings) if readings.size > 1 else 0

    cdef inline int ceiling(self, PositionId position) except -1 nogil:
        """No token that can follow has a higher price. For an LALR parser that is an estimate."""
        cdef Reading reading
        cdef int highest = 0
        if position >= self.ceilings.size or self.ceilings[position] == UNKNOWN:
            for reading in self.readings[position]:
                highest = max(highest, self.parser.ceiling(reading))
            self.ceilings.pad(position + 1, UNKNOWN)
            self.ceilings[position] = highest
        return self.ceilings[position]

    cdef int find_cheapest(self, PositionId position, Ranked* cheapest) except -1 nogil:
        """The lowest price, and the index of its reading. A guard could spoil an ending, so readings with one do not
        count. There is always another: the one that the guard came from."""
        cdef Span[Reading] readings = self.readings[position]
        cdef int i
        cheapest[0] = Ranked(ENDLESS, 0)
        for i in range(readings.size):
            if readings[i].guard == DEAD:
                keep_best(cheapest, self.parser.price(readings[i]), i)
        return 0

    cdef int price(self, PositionId position) except -1 nogil:
        cdef Ranked cheapest
        self.prices.pad(position + 1, UNKNOWN)
        if self.prices[position] == UNKNOWN:
            self.find_cheapest(position, &cheapest)
            self.prices[position] = cheapest.rank
        return self.prices[position]

    cdef int write_ending(self, PositionId position, Ending* ending) except -1 nogil:
        """Returns whether one is known."""
        cdef Ranked cheapest
        self.find_cheapest(position, &cheapest)
        if cheapest.rank < ENDLESS:
            self.parser.write_ending(self.readings[position][cheapest.index], ending)
        return cheapest.rank < ENDLESS
