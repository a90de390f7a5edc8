# A shortcut for states that count characters. Under a limit such as `maxLength` or `minLength`, each count is a state
# of its own, and a trie walk for each would be slow.
#
# A *slice* is the set of tokens that consist only of some given uniform characters. The state after such a token
# follows from the token's length: in /[a-z]{0,5}!/, a token of lower-case letters is inside if it has at most five.
#
# The other tokens are grouped into *slice remainders*. A remainder is a subtree of the trie that begins at its tokens'
# first character outside the slice, such as the `!` of `ab!`. Only the remainders are walked, and only those whose
# first character could be read after some number of the slice's characters.

cdef extern from *:
    ctypedef int SliceId "ID(Slice)"

cdef enum:
    # `Slices.take` uses no slice for a state with fewer uniform ASCII characters, since few tokens would be in it.
    WORTH_A_SLICE = 26
    # A marker in place of a state id. It is the result of asking which state a set of characters leads to, if the
    # characters do not all lead to the same one.
    SEVERAL_STATES = -2


cdef struct SliceChars:
    AsciiSet ascii
    int non_ascii_kinds
    # Whether the slice includes tokens that end inside a UTF-8 character. That takes two conditions. All non-ASCII
    # characters must be among the slice's characters. And the mask must be one without costs, because such a token
    # costs more than others of its length.
    bint has_unfinished
    # ROOT for an ordinary slice. Otherwise a child of the trie's root, such as the node of a space: the slice then has
    # only the tokens that begin with that child's character and go on with the slice's characters, such as ` the`.
    TrieNodeId lead
    int padding  # always 0; it fills a gap in the struct, which is hashed and compared as raw bytes


cdef struct SliceRemainder:
    int first_byte  # the first byte of the first character in these tokens that is not one of the slice's characters
    # The length of the prefix that these tokens have before their first character outside the slice: `length` is in
    # characters, and `offset` in bytes. For `ab!` and a slice of letters, both are 2.
    int length, offset
    int padding  # always 0; it fills a gap in the struct, so that no byte is left unset
    # The remainder's tokens, as a subtree of the trie (see suffix_sets.pxi). The entry's own offset and next byte are
    # unused, and 0.
    Entry entry


cdef struct Slice:
    TokenSetId tokens  # the tokens that are in the slice; UNKNOWN until `_cut` has computed them
    # An upper bound on how many of the slice's characters in a row any token begins with. If the slice has a leading
    # character (`SliceChars.lead`), only the tokens that begin with it count, and it counts as one of the row.
    int longest
    Span[SliceRemainder] remainders  # the slice's remainders, sorted by `first_byte` and then by `length`


cdef struct SliceCut:
    SliceChars chars
    int longest
    Vec[TokenRange] ranges
    Vec[SliceRemainder] remainders


cdef struct SliceStep:
    # The result of reading any one of a slice's characters in a given regex state, as cached in `Slices.steps`.
    # `target` is the state that they all lead to, which may be DEAD. It is SEVERAL_STATES if they lead to different
    # states.
    StateId target
    ByteSet live_bytes  # a superset of the bytes that the given state (not `target`) can read next


cdef struct Chain:
    # `states[n]` is the regex state after the first n characters of a token that is in the slice. The list ends before
    # the first DEAD state, or at n = `Slice.longest`, since no token needs more.
    Vec[StateId] states
    # A superset of the bytes that the states in `states` can read next. In a slice with a leading character
    # (`SliceChars.lead`), it leaves out the first state, which only reads that character.
    ByteSet live_bytes
    bint matches  # whether any of `states` except the first one matches, so that the terminal could end there


@cython.final
cdef class Slices:
    cdef Trie trie
    cdef Regexes regexes
    cdef Completions completions
    cdef TokenSets sets
    cdef Walker walker
    cdef Numbering[SliceChars] numbering
    cdef Vec[Slice] slices  # indexed by SliceId
    cdef Arena arena
    cdef Map[SliceStep] steps  # keyed by slice and regex state: what one of the slice's characters does to that state
    # Keyed by slice and a number n: those of the slice's tokens that have at most n characters.
    cdef Map[TokenSetId] up_to_length

    def __init__(self, Walker walker, TokenSets sets):
        self.trie, self.regexes, self.completions = walker.trie, walker.regexes, walker.completions
        self.sets, self.walker = sets, walker

    cdef size_t bytes(self) noexcept nogil:
        return (
            self.numbering.bytes() + self.slices.bytes() + self.arena.bytes() + self.steps.bytes()
            + self.up_to_length.bytes()
        )

    cdef void drop(self) noexcept nogil:
        self.numbering.release()
        self.slices.release()
        self.arena.release()
        self.steps.release()
        self.up_to_length.release()

    cdef int take(self, Walk* walk, StateId state, Vec[SetWithCost]* inside) except -1 nogil:
        """Runs the state over the whole vocabulary by means of a slice, and returns True. The inside tokens that a
        slice covers are appended to `inside`. The other inside tokens, and the exits, go to `walk`.

        Returns False, and records nothing, if no slice suits the state.
        """
        if count_bytes(first_bytes_of(self.regexes, state)) < WORTH_A_SLICE:
            return False
        cdef const UniformChars* uniform = uniform_chars_of(self.regexes, state)
        if count_ascii(uniform.ascii) < WORTH_A_SLICE or uniform.reach < 2 or not self._counts(state):
            return False
        cdef SliceId index = self.of_chars(ROOT, uniform.ascii, uniform.non_ascii_kinds, walk.how & WITH_COSTS)
        cdef Chain chain
        if not self._take_by_length(walk, index, state, &chain, inside):
            return False
        # About half of all tokens begin with a space. If a space is not uniform, as in a text that must not end with
        # one, they are all outside the slice and would be walked. Without costs, a stand-in usually serves such a state
        # before this is reached. With costs, a second slice covers the tokens that begin with a space.
        cdef TrieNodeId lead = ROOT
        if walk.how & WITH_COSTS and not has_ascii(uniform.ascii, c" "):
            lead = self._take_after_space(walk, self.numbering[index], state, inside)
        self._walk_remainders(walk, self.slices[index].remainders, &chain, lead)
        return True

    cdef TrieNodeId _take_after_space(
        self, Walk* walk, SliceChars chars, StateId state, Vec[SetWithCost]* inside
    ) except -1 nogil:
        """Runs the state over the tokens that begin with a space, by means of a second slice: a space followed by
        `chars`. The results go to `inside` and `walk`, as in `take`.

        Returns the trie node of the space, or ROOT if it recorded nothing and the caller has to walk those tokens.
        """
        cdef TrieNodeId lead = self.trie.child(ROOT, c" ")
        cdef StateId after = step_byte(self.regexes, state, c" ")
        cdef Chain chain
        if lead == ROOT or after == DEAD:
            return ROOT
        cdef SliceId index = self.of_chars(lead, chars.ascii, chars.non_ascii_kinds, True)
        # A token's length here includes its space, so the chain begins with the state before the space.
        chain.states.push(state)
        if not self._take_by_length(walk, index, after, &chain, inside):
            return ROOT
        self._walk_remainders(walk, self.slices[index].remainders, &chain, ROOT)
        return lead

    cdef int _take_by_length(
        self, Walk* walk, SliceId index, StateId state, Chain* chain, Vec[SetWithCost]* inside
    ) except -1 nogil:
        """Appends to `chain` the states that the slice's characters lead through from `state`. Then it appends to
        `inside` the slice's tokens that are short enough to stay on that chain, and returns True.

        Returns False, and leaves `inside` unchanged, if a token's length is not enough to tell what becomes of the
        token.
        """
        if not self._find_chain(index, state, chain):
            return False
        cdef bint has_exits = chain.matches and not walk.how & NO_EXITS_WANTED
        # Give up in two cases. If the terminal can end after some of the slice's characters, tokens may exit there, and
        # a slice cannot report exits. And a chain of over TALL (255) states would need token lengths that
        # `Trie.lengths` cannot tell apart, since it caps them at TALL.
        if has_exits or chain.states.size > TALL:
            return False
        self._add_by_length(index, chain.states.view(), walk.how & WITH_COSTS, inside)
        return True

    cdef SliceId of_chars(self, TrieNodeId lead, AsciiSet ascii, int non_ascii_kinds, bint with_costs) except -1 nogil:
        cdef bint has_unfinished = non_ascii_kinds == NON_ASCII_WORD | NON_ASCII_OTHER and not with_costs
        cdef SliceId index = self.numbering.intern(SliceChars(ascii, non_ascii_kinds, has_unfinished, lead, 0))
        self.slices.pad(index + 1, Slice(UNKNOWN, 0, span(<SliceRemainder*>NULL, 0)))
        if self.slices[index].tokens == UNKNOWN:
            self._cut(index)
        return index

    cdef int _counts(self, StateId state) except -1 nogil:
        """Guesses whether the state counts characters, as /[a-z]{0,30}/ does. Returns False if the state loops on its
        uniform characters, or reaches a live state that does within two uniform characters. Otherwise it returns True.

        A slice takes as long to compute as one walk, so it pays only if many states share it, as the states for the
        different counts do.
        """
        cdef StateId target
        cdef int _
        for _ in range(2):
            target = uniform_chars_of(self.regexes, state).target
            if target == state or target == DEAD:
                return target == DEAD
            state = target
        return uniform_chars_of(self.regexes, state).target != state

    cdef int _find_chain(self, SliceId index, StateId state, Chain* chain) except -1 nogil:
        """Appends to `chain.states` the states that 0, 1, 2... of the slice's characters lead to from `state`, and sets
        the chain's other fields. It stops before a DEAD state, or after `Slice.longest` characters.

        Returns False if the slice's characters lead from one of those states to several states, and otherwise True.
        """
        cdef SliceStep step
        chain.live_bytes, chain.matches = no_bytes(), False
        while state != DEAD and chain.states.size <= self.slices[index].longest:
            step = self.steps.get(key_of(index, state))
            if step.target == UNKNOWN:
                self._find_step(self.numbering[index], state, &step)
                self.steps.put(key_of(index, state), step)
            if step.target == SEVERAL_STATES:
                return False
            chain.matches |= chain.states.size > 0 and self.regexes.nullable(state)
            add_bytes(&chain.live_bytes, &step.live_bytes)
            chain.states.push(state)
            state = step.target
        return True

    cdef int _find_step(self, SliceChars chars, StateId state, SliceStep* step) except -1 nogil:
        cdef Transitions* moves = transitions_of(self.regexes, state)
        cdef const uint8_t* non_ascii_kinds = self.regexes.classes.non_ascii_kinds(moves.partition)
        cdef StateId target
        cdef int block
        step[0] = SliceStep(UNKNOWN, no_bytes())
        for block in range(moves.partition.blocks):
            target = live_successor(self.regexes, state, moves, block)
            if count_ascii(ascii_in_both(moves.partition.ascii_members[block], chars.ascii)) or (
                non_ascii_kinds[block] & chars.non_ascii_kinds
            ):
                step.target = target if step.target == UNKNOWN or step.target == target else SEVERAL_STATES
            if target != DEAD:
                step.live_bytes.words[0] |= moves.partition.ascii_members[block].low
                step.live_bytes.words[1] |= moves.partition.ascii_members[block].high
                step.live_bytes.words[3] |= moves.partition.first_bytes.words[3] if non_ascii_kinds[block] else 0
        return 0

    cdef int _walk_remainders(
        self, Walk* walk, Span[SliceRemainder] remainders, Chain* chain, TrieNodeId skipped
    ) except -1 nogil:
        """Walks each remainder from the state in `chain` that its tokens' prefix leads to, and records the results in
        `walk`. It leaves out those whose prefix is too long for the chain, or whose first byte is not in
        `chain.live_bytes`.

        It also leaves out the remainder at the trie node `skipped`, which another slice has covered (ROOT for none).
        """
        cdef SliceRemainder remainder
        cdef int byte
        for byte in range(256):
            if has_byte(&chain.live_bytes, byte):
                for remainder in remainders.starting_with(byte):
                    if remainder.length >= chain.states.size:
                        break
                    if entry_node(remainder.entry) == skipped:
                        continue
                    self.regexes.work.spend(2)
                    self.walker.resume(walk, remainder.entry, chain.states[remainder.length], remainder.offset)
        return 0

    cdef TokenSetId _up_to_length(self, SliceId index, int length) except -1 nogil:
        cdef TokenSetId tokens = self.up_to_length.get(key_of(index, length)) if length else NO_TOKENS
        if tokens == UNKNOWN:
            tokens = self.sets.up_to_length(self.slices[index].tokens, length)
            self.up_to_length.put(key_of(index, length), tokens)
        return tokens

    cdef TokenSetId between(self, SliceId index, int too_short, int longest) except -1 nogil:
        """Returns the slice's tokens that have more than `too_short` characters, and at most `longest`."""
        return self.sets.without(self._up_to_length(index, longest), self._up_to_length(index, too_short))

    cdef int _add_by_length(
        self, SliceId index, Span[StateId] states, bint with_costs, Vec[SetWithCost]* inside
    ) except -1 nogil:
        cdef int length, reach = states.size - 1
        if not with_costs:
            return inside.push(SetWithCost(self._up_to_length(index, reach), 0))
        for length in range(1, reach + 1):
            inside.push(SetWithCost(self.between(index, length - 1, length), self.completions.cost(states[length])))
        return 0

    cdef int _cut(self, SliceId index) except -1 nogil:
        cdef SliceCut cut
        cut.chars, cut.longest = self.numbering[index], 0
        cdef int depth = cut.chars.lead != ROOT
        self._cut_below(&cut, cut.chars.lead, SliceRemainder(0, depth, depth, 0, 0), depth, NO_PARTIAL)
        cut.remainders.sort()
        cdef Span[SliceRemainder] remainders = span(copy_into(&self.arena, cut.remainders.view()), cut.remainders.size)
        self.slices[index] = Slice(self.sets.of_ranges(cut.ranges.view(), True), cut.longest, remainders)
        return 0

    cdef int _cut_below(
        self, SliceCut* cut, TrieNodeId index, SliceRemainder place, int depth, PartialChar partial
    ) except -1 nogil:
        """Sorts the tokens at or below the node `index`: those in the slice go to `cut.ranges`, and the others go to
        `cut.remainders`, as whole subtrees where possible. It also updates `cut.longest`.

        `place.length` and `place.offset` count the whole characters from the root to the node, and their bytes. If the
        node is in the middle of a character, `partial` is that character so far, and `place.first_byte` its first byte.
        """
        cdef const TrieNode* node = &self.trie.nodes[index]
        cdef PartialChar after
        cdef int child, label
        cdef bint inside
        if not partial and node.height < TALL and not has_ascii_outside(node.ascii_below, cut.chars.ascii):
            if not node.flags & (
                HAS_MALFORMED | HAS_UNFINISHED | (NON_ASCII_WORD | NON_ASCII_OTHER) & ~cut.chars.non_ascii_kinds
            ):
                cut.longest = max(cut.longest, place.length + node.height)
                return add_range(&cut.ranges, TokenRange(Completion(0, DEAD), node.start, node.stop))
        cut.longest = max(cut.longest, place.length + (partial != NO_PARTIAL))
        if self.trie.is_token(index) and (not partial or cut.chars.has_unfinished):
            add_range(&cut.ranges, TokenRange(Completion(0, DEAD), node.start, self.trie.own_stop(node)))
        elif self.trie.is_token(index):
            place.entry = without_descendants(make_entry(0, index, 0, depth))
            cut.remainders.push(place)
        self.regexes.work.spend(node.children)
        for child in range(node.first_child, node.first_child + node.children):
            label, after = self.trie.labels[child], NO_PARTIAL
            if not partial:
                place.first_byte = label
            if label < 128 and not partial:
                inside = has_ascii(cut.chars.ascii, label)
            else:
                after = extend_char(partial, label) if partial else open_char(label)
                inside = after != NO_PARTIAL and cut.chars.non_ascii_kinds != 0
                if inside and not missing_bytes(after):
                    inside = (
                        cut.chars.non_ascii_kinds & NON_ASCII_OTHER
                        or self.trie.non_ascii_words.view().holds(bits_so_far(after))
                    )
                    after = NO_PARTIAL
            if not inside:
                place.entry = make_entry(0, child, 0, depth + 1)
                cut.remainders.push(place)
            elif after != NO_PARTIAL:
                self._cut_below(cut, child, place, depth + 1, after)
            else:
                self._cut_below(cut, child, SliceRemainder(0, place.length + 1, depth + 1, 0, 0), depth + 1, NO_PARTIAL)
        return 0
