# Searches for a way to continue a key or an item so that it is not a duplicate, and writes endings that have no
# duplicate.
#
# While the current key or item may be a duplicate (see seen_values.pxi), the grammar alone cannot say whether the text
# can go on. It can only if there is a *new value*: some more bytes that the grammar allows, after which the key or item
# is known to be new, or the output can end. Take a unique array whose items are "ab" or "ac". After `["ab", "a`, the
# byte `c` is a new value. After `["ab", "ac",` there is none, so that comma must be refused.
#
# An ending may have to write further keys or items that all differ. The parser leaves the byte EXAMPLE in place of
# each, with a list of *examples*: distinct values, one of which takes that place (see tokens/tokenizing.pxi). A list of
# JSON keys or items is so long that one is always unused. A list of names for a tool's parameters can be used up (see
# `unused_name`).

cdef enum Opening:  # Which kind of new value `write_ending` puts at the start of an ending, to avoid a duplicate.
    NO_NEW_VALUE  # The ending has no new value. It is just the parser's own ending for the matcher state.
    FIRST_NEW_VALUE  # The ending begins with the first new value that a depth-first search finds.
    SHORT_NEW_VALUE  # The ending begins with a short new value, found by trying one length after another.

cdef enum:
    # When `write_ending` searches for a SHORT_NEW_VALUE, it gives up after visiting this many texts, and returns False.
    FORKS_FOR_ENDING = 1 << 8
    # When `write_new_item` searches for a short new item, to add to a list of examples, it gives up after visiting this
    # many texts, and takes the first new item of any length instead.
    FORKS_FOR_EXAMPLE = 1 << 11
    ALL_DIGITS = (1 << 10) - 1  # the set of all ten digits, with one bit for each
    # If the grammar lets an integer in a unique array go on with any digits for this many more places, duplicates.pxi
    # takes it that the integer can be made new, and does not search (see `takes_any_digits`).
    SPARE_DIGITS = 14
    # What `NewValues.after_byte` counts towards the limit on work for scanning one byte: WORK_PER_DIGIT inside a
    # number, where the whole number is read again at each byte, and WORK_PER_BYTE elsewhere. Both were measured.
    WORK_PER_BYTE = 4
    WORK_PER_DIGIT = 12


cdef struct ByteMove:
    MatcherStateId matcher_state
    # The role bits of the terminals that begin with the byte. The seen values need them in order to scan the byte.
    int roles


cdef struct Fork:
    # One text on the current path of the depth-first search for a new value.

    MatcherStateId matcher_state
    SeenValuesMark mark
    # Indexes into `options`, the stack of bytes in `find_new_value`. The bytes to try after this text begin at
    # `first_option`, and `next_option` is the first of them that has not been tried.
    int first_option, next_option
    # Sets of digits, with one bit for each. Once a fraction has DIGITS_OF_A_DOUBLE significant digits, the search
    # follows only its least and its greatest continuation, such as 000 and 999 (see `keep_extreme_digits`). `lowest`
    # has the next digits that stay on the least one, and `highest` those that stay on the greatest. They have no effect
    # elsewhere.
    int lowest, highest


cdef struct NewValueSearch:
    # The most bytes that the new value may have, or ENDLESS for no limit. If there is a limit, the search also writes
    # only plain ASCII in strings, without escapes.
    int longest
    # Whether the limit `longest` has kept the search from trying some text since `longest` was last set. If False, a
    # higher limit would find nothing more.
    bint was_cut
    int forks_left  # how many more texts the search may visit before it gives up; ENDLESS for no limit
    # The texts after which a search with no limit on length has found no new value, as hashes from `key_of_text`. Later
    # searches with this struct skip them.
    Set dead_ends


cdef inline void lift_bounds(NewValueSearch* search) noexcept nogil:
    search.longest, search.was_cut, search.forks_left = ENDLESS, False, ENDLESS


cdef inline int64_t key_of_text(MatcherStateId matcher_state, SeenValues* seen_values) noexcept nogil:
    """Returns a hash of the matcher state and of the open containers and unfinished value (`hash_of_seen_values`).
    It is the key for caching what can follow a text."""
    return chain(hash_of_seen_values(seen_values), matcher_state) >> 1


cdef list _with_the_rest(bytes order, list preferred):
    """Returns all 256 bytes in the order in which the search tries them.

    The "*" in `order` stands for the bytes that are not listed there, in the order of `preferred`.
    """
    first, last = order.split(b"*")
    return [*first, *[byte for byte in preferred if byte not in first + last], *last]


cdef inline bint is_comma_after_new_item(
    int byte, const SeenValuesMark* before, const SeenValues* after
) noexcept nogil:
    """Whether the byte is a comma that ends a new item, in the outermost array whose item could still have been a
    duplicate. `before` and `after` are the seen values before and after the byte.

    `find_new_value` counts such a comma as the end of a new value, although the next item may be a duplicate again. It
    tries the closing bracket first, so it gets to the comma only if the array needs more items. An ending can then take
    those from the array's examples.
    """
    cdef const Container* container = &before.scanner.container
    return (
        byte == c"," and not container.is_object and before.scanner.duplicate_depth == container.depth
        and after.now.entries > before.entries
    )


cdef void keep_extreme_digits(Fork* fork, const MatcherStateId* after_digit, Vec[uint8_t]* options) noexcept nogil:
    """Removes from the fork's options the digits that need not be tried late in a long fraction. It first narrows
    `fork.lowest` and `fork.highest`, and then keeps only the digits that are in one of them.

    After DIGITS_OF_A_DOUBLE significant digits, all continuations round to at most two doubles, and the least and the
    greatest continuation, such as 000 and 999, give both. So among the digits that lead to the same matcher state, a
    path of the search takes either always the lowest or always the highest. Trying them all would take ten times as
    long for each digit that the grammar still allows.

    `after_digit` holds the matcher state after each digit.
    """
    cdef int digit, other, i, kept = fork.first_option
    for digit in range(10):
        for other in range(digit):
            if after_digit[other] == after_digit[digit]:
                fork.lowest &= ~(1 << digit)
                fork.highest &= ~(1 << other)
    for i in range(fork.first_option, options.size):
        digit = options.data[i] - c"0"
        if not 0 <= digit <= 9 or (fork.lowest | fork.highest) >> digit & 1:
            options.data[kept] = options.data[i]
            kept += 1
    options.size = kept


cdef inline int digits_after(int digits, int byte) noexcept nogil:
    """Given a fork's set of digits `lowest` or `highest` (see `Fork`), and the byte that `find_new_value` takes next,
    returns the same field for the next fork.

    It is empty if the byte is a digit outside the set, since the path has then left the least (or the greatest)
    continuation. Otherwise it is all ten digits, which `keep_extreme_digits` may narrow.
    """
    return ALL_DIGITS if not c"0" <= byte <= c"9" or digits >> (byte - c"0") & 1 else 0


cdef inline bint is_late_in_fraction(SeenValues* seen_values, const SeenValuesMark* mark) noexcept nogil:
    return (
        mark.scanner.expects == MORE_NUMBER and mark.scanner.container.keeps_values
        and mark.second_scanner == NOTHING_LOGGED
        and is_in_long_fraction(seen_values.numerals.view().between(mark.scanner.number_start, mark.numerals))
    )


cdef ByteSet whitespace = no_bytes(), not_plain = no_bytes()
for each_byte in map(ord, " \t\n\r"):
    add_byte(&whitespace, each_byte)
for each_byte in ord("\\"), *range(0x7F, 0x100):
    add_byte(&not_plain, each_byte)

cdef uint8_t[256] order_outside_strings, order_in_depth, order_in_strings
preferred_bytes = list(dict.fromkeys([*<bytes>PREFERRED, *range(256)]))
order_outside_strings = _with_the_rest(b']},:0123456789"*\n\t ', preferred_bytes)
# The order in which bytes are tried outside strings, by a search with no limit on length. It has 0 after the other
# digits, because zeros seldom make a number new (1.0 and 1.00 equal 1), and the search would follow them to the last
# decimal place. It also has "." before "e", since 0e1, 0e2 and so on all equal 0.
order_in_depth = _with_the_rest(b']},:1234567890."*\n\t ', preferred_bytes)
order_in_strings = _with_the_rest(b'*"\\', preferred_bytes)


@cython.final
cdef class NewValues:
    cdef MatcherStates matcher_states
    cdef Workspace work
    # The cached results of `find_move`: where one byte leads. They are keyed by matcher state, byte, and whether the
    # byte comes directly after a duplicate key or item, since the parser refuses some terminals there.
    cdef Map[ByteMove] moves
    # The cached results of `takes_any_digits` (whether many more arbitrary digits can follow), keyed by matcher state.
    cdef Map[int] takes_digits

    def __init__(self, MatcherStates matcher_states):
        self.matcher_states, self.work = matcher_states, matcher_states.regexes.work

    cdef size_t bytes(self) noexcept nogil:
        return self.moves.bytes() + self.takes_digits.bytes()

    cdef void drop(self) noexcept nogil:
        self.moves.release()
        self.takes_digits.release()

    cdef MatcherStateId after_byte(
        self, MatcherStateId matcher_state, SeenValues* seen_values, uint8_t byte
    ) except -1 nogil:
        """Returns the matcher state after the byte, and advances the seen values over it. Returns NOWHERE if the
        grammar refuses the byte, or if it is the delimiter after a forbidden duplicate. Unlike
        `MatcherStates.after_text`, it caches the move, and `seen_values` must not be NULL."""
        if duplicates_a_name(seen_values, byte):
            return NOWHERE
        cdef ByteMove move
        self.work.spend(WORK_PER_DIGIT if seen_values.now.scanner.expects == MORE_NUMBER else WORK_PER_BYTE)
        self.find_move(matcher_state, byte, ends_a_duplicate(seen_values, byte), &move)
        if move.matcher_state != NOWHERE:
            note_byte(seen_values, byte, move.roles)
        return move.matcher_state

    cdef inline int find_move(
        self, MatcherStateId matcher_state, uint8_t byte, bint after_duplicate, ByteMove* move
    ) except -1 nogil:
        cdef Roles roles = Roles(after_duplicate, 0)
        cdef int64_t key = key_of(matcher_state, ~byte if after_duplicate else byte)
        move[0] = self.moves.get(key)
        self.work.spend(4)
        if move.matcher_state == UNKNOWN:
            move.matcher_state = self.matcher_states.after_byte(matcher_state, byte, &roles)
            move.roles = roles.begun
            self.moves.put(key, move[0])
        return 0

    cdef int takes_any_digits(self, MatcherStateId origin) except -1 nogil:
        """Whether every string of SPARE_DIGITS digits can follow the matcher state `origin`.

        The test is simple, so it can return False where the answer is True. At each position in the string, it requires
        that all ten digits lead to the same matcher state, and that a terminal can end after the digit.
        """
        cdef int _, digit, verdict = self.takes_digits.get(origin)
        cdef MatcherStateId matcher_state = origin
        cdef ByteMove first, move
        if verdict == UNKNOWN:
            verdict = True
            for _ in range(SPARE_DIGITS):
                self.find_move(matcher_state, c"0", False, &first)
                verdict &= (
                    first.matcher_state != NOWHERE
                    and self.matcher_states.configs[first.matcher_state][0].terminal == BETWEEN
                )
                for digit in range(1, 10 * verdict):
                    self.find_move(matcher_state, c"0" + digit, False, &move)
                    verdict &= move.matcher_state == first.matcher_state
                matcher_state = first.matcher_state
            self.takes_digits.put(origin, verdict)
        return verdict

    cdef inline int needs_new_value(self, MatcherStateId matcher_state, SeenValues* seen_values) except -1 nogil:
        """Whether the current key, item or parameter name may be a duplicate, so that only a search for a new value can
        tell whether the text can go on.

        There are three exceptions, in which it returns False because the text can surely go on: the item is a number
        whose digits so far are known to be new (see `Scanner.is_new_so_far`), the output can end here, or a named token
        can come next. A named token does not count if it would end a duplicate name of a tool's parameter (see
        parameter_names.pxi).
        """
        cdef ByteSet next_bytes = no_bytes()
        if is_new_if_it_ends(seen_values) or self.matcher_states.is_sentence[matcher_state]:
            return False
        if self.matcher_states.parser.named_tokens.size and not duplicates_a_name(seen_values, NAMED_TOKEN):
            self.matcher_states.add_next_bytes(matcher_state, &next_bytes)
        return not has_byte(&next_bytes, NAMED_TOKEN)

    cdef MatcherStateId find_new_value(
        self, MatcherStateId matcher_state, SeenValues* seen_values, NewValueSearch* search, Vec[uint8_t]* text
    ) except -1 nogil:
        """Appends a new value to `text`, and returns the matcher state after it. Returns NOWHERE if it finds none
        within the limits in `search`.

        A value that it finds is never empty. The search is depth-first, except that it tries every single byte after a
        text before it goes deeper. The seen values are left as they were.
        """
        cdef SeenValuesMark before = mark_of(seen_values)[0]
        cdef Vec[Fork] path
        cdef Vec[uint8_t] options
        cdef Set entered
        # The same hashes as in `entered`, one for each partial value that this call has visited. They are listed so
        # that they can be added to `search.dead_ends` if a search with no limit on length finds nothing.
        cdef Vec[int64_t] keys
        cdef Fork* fork
        cdef MatcherStateId after_value = NOWHERE
        cdef int64_t key
        cdef int i, byte, lowest = ALL_DIGITS, highest = ALL_DIGITS
        while search.forks_left:
            key = key_of_text(matcher_state, seen_values)
            if not search.dead_ends.has(key) and entered.add(key):
                search.forks_left = one_less(search.forks_left)
                keys.push(key)
                path.push(Fork(matcher_state, mark_of(seen_values)[0], options.size, options.size, lowest, highest))
                after_value = self._try_each_byte(&path.last(), seen_values, search.longest < ENDLESS, &options)
                if after_value != NOWHERE:
                    for i in range(path.size - 1):
                        text.push(options[path[i].next_option - 1])
                    text.push(options.last())
                    break
            while path.size and (path.last().next_option == options.size or path.size == search.longest):
                search.was_cut |= path.last().next_option < options.size
                options.size = path.pop().first_option
            if path.size == 0:
                if search.longest == ENDLESS:
                    for key in keys.view():
                        search.dead_ends.add(key)
                break
            fork = &path.last()
            go_back(seen_values, &fork.mark)
            byte = options[fork.next_option]
            fork.next_option += 1
            lowest, highest = digits_after(fork.lowest, byte), digits_after(fork.highest, byte)
            matcher_state = self.after_byte(fork.matcher_state, seen_values, byte)
        go_back(seen_values, &before)
        return after_value

    cdef MatcherStateId find_short_new_value(
        self, MatcherStateId matcher_state, SeenValues* seen_values, int shortest, int forks, Vec[uint8_t]* text
    ) except -1 nogil:
        """Does what `find_new_value` does, first with a limit of `shortest` bytes on the new value, and then with one
        byte more each time.

        It writes only plain ASCII in strings. It returns NOWHERE if it finds no new value within `forks` visited texts.
        """
        cdef NewValueSearch search
        cdef MatcherStateId after_value = NOWHERE
        search.longest, search.was_cut, search.forks_left = shortest, True, forks
        while after_value == NOWHERE and search.forks_left and search.was_cut:
            search.was_cut = False
            after_value = self.find_new_value(matcher_state, seen_values, &search, text)
            search.longest += 1
        return after_value

    cdef MatcherStateId _try_each_byte(
        self, Fork* fork, SeenValues* seen_values, bint keeps_plain, Vec[uint8_t]* options
    ) except -1 nogil:
        """Tries each byte after the fork's text, and returns the matcher state after the first that completes a new
        value, or NOWHERE if none does.

        It appends to `options` the bytes that are worth a deeper search, and last the completing byte, if there is one.
        With `keeps_plain`, it tries no backslash and no byte from 0x7F up in a string. The caller must restore the seen
        values.
        """
        cdef const uint8_t* order = &order_outside_strings[0] if keeps_plain else &order_in_depth[0]
        cdef MatcherStateId[10] after_digit
        cdef ByteSet next_bytes = no_bytes()
        cdef MatcherStateId after
        cdef int i
        self.matcher_states.add_next_bytes(fork.matcher_state, &next_bytes)
        cdef bint has_more_than_whitespace = has_byte_outside(&next_bytes, &whitespace)
        if is_in_string(&fork.mark.scanner):
            order, has_more_than_whitespace = order_in_strings, False
            if keeps_plain:
                remove_bytes(&next_bytes, &not_plain)
        for i in range(10):
            after_digit[i] = NOWHERE
        for i in range(256):
            if has_byte(&next_bytes, order[i]):
                go_back(seen_values, &fork.mark)
                after = self.after_byte(fork.matcher_state, seen_values, order[i])
                if after == NOWHERE:
                    continue
                if c"0" <= order[i] <= c"9":
                    after_digit[order[i] - c"0"] = after
                if (
                    not self.needs_new_value(after, seen_values)
                    or is_comma_after_new_item(order[i], &fork.mark, seen_values)
                ):
                    options.push(order[i])
                    return after
                # Whitespace outside a string makes no value new, so search on after it only where nothing else can
                # come.
                if not (is_whitespace(order[i]) and has_more_than_whitespace):
                    options.push(order[i])
        if is_late_in_fraction(seen_values, &fork.mark):
            keep_extreme_digits(fork, after_digit, options)
        return NOWHERE

    # Writing endings that have no duplicate

    cdef int write_examples(self, SeenValues* seen_values, Ending* ending) except -1 nogil:
        """Replaces each placeholder byte EXAMPLE in the ending by one of its examples that is unused at that place, and
        advances the seen values over the ending.

        Returns False if the key, item or parameter name that was unfinished where the ending begins turns out a
        duplicate, and otherwise True. It does not ask the parser, so it assumes that every container forbids
        duplicates, and it neither checks nor records a parameter name that begins in the ending.
        """
        cdef Vec[uint8_t] text
        cdef bint is_clean = True, might_have_been_duplicate = may_be_duplicate(seen_values)
        cdef int i, done = 0, last_choice = -1
        for i in range(ending.text.size):
            if ending.text[i] == EXAMPLE and ending.examples[done].are_names:
                text.extend(unused_name(seen_values, ending.examples[done]))
                done += 1
                continue
            # The byte after the placeholder is the delimiter of its key or item. There always is one, so `i + 1` is in
            # range.
            if ending.text[i] == EXAMPLE:
                if done and ending.examples[done].texts != ending.examples[done - 1].texts:
                    last_choice = -1
                last_choice = self._write_example(
                    seen_values, ending.examples[done], ending.text[i + 1], last_choice, &text
                )
                done += 1
                continue
            is_clean &= not duplicates_a_name(seen_values, ending.text[i])
            is_clean &= not (ends_a_duplicate(seen_values, ending.text[i]) and might_have_been_duplicate)
            note_byte(seen_values, ending.text[i], ANY_ROLE)
            might_have_been_duplicate &= may_be_duplicate(seen_values)
            text.push(ending.text[i])
        ending.text.clear()
        ending.text.extend(text.view())
        return is_clean

    cdef int _write_example(
        self, SeenValues* seen_values, Examples examples, int delimiter, int last_choice, Vec[uint8_t]* text
    ) except -1 nogil:
        """Appends to `text` one of the `examples` that is not a duplicate here, or the last one tried if all are. It
        advances the seen values over that example, and returns its index. `delimiter` is the byte that will follow it.

        It begins after the index `last_choice`, the previous choice or -1, since the earlier examples are likely used.
        """
        cdef SeenValuesMark before = mark_of(seen_values)[0]
        cdef uint8_t byte
        cdef int i, choice = 0
        for i in range(examples.count):
            choice = (last_choice + 1 + i) % examples.count
            go_back(seen_values, &before)
            self.work.spend(4 * examples.texts[choice].size)
            for byte in examples.texts[choice]:
                ends_a_duplicate(seen_values, byte)
                note_byte(seen_values, byte, ANY_ROLE)
            if not ends_a_duplicate(seen_values, delimiter):
                break
        text.extend(examples.texts[choice])
        return choice

    cdef int write_ending(
        self, MatcherStateId matcher_state, SeenValues* seen_values, Opening opening, Ending* ending
    ) except -1 nogil:
        """Writes an ending into `ending`, with its examples filled in, and returns whether one was found. The seen
        values are left as they were.

        `opening` says which kind of new value the ending begins with, if any. With NO_NEW_VALUE, it also returns False
        if the parser's own ending would complete a duplicate.
        """
        cdef SeenValues empty
        # Without seen values, duplicates do not matter. But each placeholder byte EXAMPLE in the ending must still be
        # replaced by a sample key or item, and that needs a `SeenValues`, so use an empty one.
        if seen_values == NULL:
            seen_values = &empty
            begin_seen_values(seen_values)
        cdef SeenValuesMark before = mark_of(seen_values)[0]
        cdef NewValueSearch search
        if opening == FIRST_NEW_VALUE:
            lift_bounds(&search)
            matcher_state = self.find_new_value(matcher_state, seen_values, &search, &ending.text)
        elif opening == SHORT_NEW_VALUE:
            matcher_state = self.find_short_new_value(matcher_state, seen_values, 1, FORKS_FOR_ENDING, &ending.text)
        cdef bint is_found = matcher_state != NOWHERE and self.matcher_states.write_ending(matcher_state, ending)
        cdef bint may_duplicate = opening == NO_NEW_VALUE and (
            seen_values.now.names.may_be_duplicate or self.needs_new_value(matcher_state, seen_values)
        )
        if is_found and (ending.examples.size or may_duplicate):
            is_found = self.write_examples(seen_values, ending) or opening != NO_NEW_VALUE
            go_back(seen_values, &before)
        return is_found

    cdef int write_new_item(
        self, MatcherStateId matcher_state, SeenValues* seen_values, int* shortest, Ending* ending
    ) except -1 nogil:
        """At the start of an array's item, writes an ending in which that item is new. Returns whether one was found.

        It looks for a short new value first, and takes one of any length if that fails. `shortest` holds the length of
        the last short new value, and is updated. The search for a short one begins with that limit on length, since the
        shorter values are used up.
        """
        cdef SeenValuesMark before = mark_of(seen_values)[0]
        if not self.needs_new_value(matcher_state, seen_values):
            return self.write_ending(matcher_state, seen_values, NO_NEW_VALUE, ending)
        cdef MatcherStateId after_value = self.find_short_new_value(
            matcher_state, seen_values, shortest[0], FORKS_FOR_EXAMPLE, &ending.text
        )
        if after_value == NOWHERE:
            return self.write_ending(matcher_state, seen_values, FIRST_NEW_VALUE, ending)
        shortest[0] = ending.text.size
        self.matcher_states.write_ending(after_value, ending)
        self.write_examples(seen_values, ending)
        go_back(seen_values, &before)
        return True
