# A *token partition* is what a regex state does to a suffix set: it gives the tokens that end inside the terminal, and
# the suffix set of those that exit it (see walks.pxi). For the state /[a-z]*"/ and the whole vocabulary, `ab` and `"`
# are inside, and `",` and `"]` are exits at offset 1.
#
# A token partition does not depend on any grammar, so all the grammars of a shard share it. `TokenTables` computes and
# caches the partitions. It also owns the regex states, token sets and suffix sets that those grammars share.

cdef extern from *:
    ctypedef int InsideListId "ID(InsideList)"
    ctypedef int ExitGroupListId "ID(ExitGroupList)"

cdef enum:
    # If most of a partition's exits have the same offset, `_separate_odd_exits` sets the others apart, so that similar
    # states can share the large suffix set. That pays only if the exits make up at least this many subtrees of the
    # trie.
    WORTH_SEPARATING = 1024
    # The length that `TokenTables.__init__` assumes for the longest token, if all tokens are single bytes.
    USUAL_LONGEST_TOKEN = 128


cdef struct TokenPartition:
    # The tokens that end inside the terminal. If the partition was made WITH_COSTS, a token's cost here is that of
    # finishing the terminal after it. Otherwise it is 0.
    TokenSetId inside
    # The tokens that exit the terminal, as two suffix sets whose union is all of them. `odd_exits` is usually empty. If
    # there are many exits and a large majority has one offset, `exits` has that majority and `odd_exits` the rest.
    # Similar states then often get the very same `exits`, and share the work on it (see `_separate_odd_exits`).
    SuffixSetId exits, odd_exits


cdef struct InsideGroup:
    TokenSetId tokens
    Completion completion


cdef struct ExitGroup:
    # A group of a lexeme's exits that all leave the same context and the same indentation of the next line.
    SuffixSetId suffixes
    # The context that the lexeme hands to the next terminal at these exits. NO_CONTEXT marks another kind of group, in
    # an LALR part of a composed grammar: the whole part would end at these exits, and the rest of each token would
    # belong to the text after the part.
    ContextId context
    # The columns by which the line after the lexeme is indented, if the lexeme is the newline terminal of Lark's
    # Indenter, has read a line break, and no bracket is open. Otherwise it is NO_LINE_BREAK.
    int indentation


cdef struct LexemePartition:
    # The token partition of a lexeme, as the ids of two lists. `inside` lists `InsideGroup`s: with costs, there is one
    # for each cost and end state of a completion, and without costs there is one at most. `exit_groups` lists
    # `ExitGroup`s, one for each context and indentation, since those decide what may follow the lexeme.
    InsideListId inside
    ExitGroupListId exit_groups


cdef inline int64_t partition_key(SuffixSetId suffixes, int how, StateId state) noexcept nogil:
    return key_of(suffixes << HOW_BITS | how, state)


@cython.final
cdef class TokenTables(TableOwner):
    cdef Trie trie
    cdef CommaTokens commas
    # The token prefixes after which the name of a tool's parameter might begin (see name_starts.pxi). The list is
    # filled when the first grammar that needs it is bound.
    cdef Vec[NameStart] name_starts
    cdef bint has_name_starts
    # Whether partitions without costs treat a JSON string that is "any string except these words" as "any string" (see
    # `without_exclusions`). It applies only to words that end in an ASCII letter or digit. If no token has such a
    # character just before a quote, no single token can both finish a word and close the string, and the result is
    # exact. So this is True if shortcuts are on and the vocabulary has no such token, as most do not.
    cdef bint ignores_exclusions
    cdef Regexes regexes
    cdef ClassId alphabet  # the characters that the vocabulary's tokens can write
    cdef TokenSets sets
    cdef SuffixSets suffix_sets
    cdef Completions completions
    cdef Walker walker
    cdef Slices slices
    cdef Interner[InsideGroup] inside_lists
    cdef Interner[ExitGroup] exit_group_lists
    cdef Map[TokenPartition] known  # the cached results of `partition`, keyed by suffix set, walk flags and state
    cdef Map[LexemePartition] known_of_lexemes
    # Keyed by guard: the tokens within which the guard matches again, or at whose end it still could (`caught_by`).
    cdef Map[TokenSetId] caught

    def __init__(self, Trie trie, TrieIndexes indexes, Workspace work, bint shortcuts):
        self.trie, self.commas = trie, indexes.commas
        # A limit on a count is far if it is above the longest token's length (see regex/counters.pxi). With tokens of
        # single bytes, as when a grammar is checked, even `{2}` would be far, and `make_closing` (regex/extensions.pxi)
        # skips a pattern with a far limit. So a usual length is assumed, to lex the grammar as under a real vocabulary.
        cdef int longest_token = trie.longest if trie.longest > 1 else USUAL_LONGEST_TOKEN
        self.regexes = Regexes(
            work, CharClasses.new(trie.non_ascii_words.view()), longest_token if shortcuts else ENDLESS
        )
        self.alphabet = self.regexes.classes.intersection(trie.alphabet.view(), ALL_CHARS)
        self.ignores_exclusions = shortcuts and not any(
            [is_letter_or_digit(code) and trie.has_pair(code, c'"') for code in range(128)]
        )
        self.sets = TokenSets(trie, work)
        self.suffix_sets = SuffixSets(trie, work)
        self.completions = Completions(self.regexes, trie)
        self.walker = Walker(self.completions, indexes, shortcuts)
        self.slices = Slices(self.walker, self.sets)

    cdef size_t state_bytes(self) noexcept nogil:
        return self.regexes.bytes()

    cdef int state_count(self) noexcept nogil:
        return self.regexes.nodes.size

    cdef size_t cached_bytes(self) noexcept nogil:
        return (
            self.sets.bytes() + self.suffix_sets.bytes() + self.completions.bytes() + self.walker.bytes()
            + self.slices.bytes() + self.inside_lists.bytes() + self.exit_group_lists.bytes() + self.known.bytes()
            + self.known_of_lexemes.bytes() + self.caught.bytes()
        )

    cdef void drop_caches(self) noexcept nogil:
        self.sets.drop()
        self.suffix_sets.drop()
        self.completions.drop()
        self.walker.drop()
        self.slices.drop()
        self.inside_lists.release()
        self.exit_group_lists.release()
        self.known.release()
        self.known_of_lexemes.release()
        self.caught.release()

    cdef inline int prepare(self) except -1 nogil:
        """Makes the sets that have fixed ids (NO_TOKENS, NO_SUFFIXES and EVERY_TOKEN), unless they exist already.

        It must be called before the first token partition is computed, and again after `drop_caches`, which removes
        them.
        """
        if not self.suffix_sets.is_prepared():
            self.sets.prepare()
            self.suffix_sets.prepare()
        return 0

    cdef Lowering new_lowering(self):
        return Lowering.within(self.regexes, self.alphabet)

    cdef int partition(self, SuffixSetId suffixes, StateId state, int how, TokenPartition* result) except -1 nogil:
        if self.regexes.nodes[state].flags & EXCLUDES_WORDS and self.ignores_exclusions and not how & WITH_COSTS:
            state = without_exclusions(self.regexes, state)
        state = without_far_limits(self.regexes, state, how & WITH_COSTS != 0)
        result[0] = self.known.get(partition_key(suffixes, how, state))
        if result.inside != UNKNOWN:
            return 0
        if suffixes != EVERY_TOKEN or not self.walker.shortcuts or not self._partition_by_stand_in(state, how, result):
            self._partition_anew(suffixes, state, how, result)
        return self.known.put(partition_key(suffixes, how, state), result[0])

    cdef int _partition_by_stand_in(self, StateId state, int how, TokenPartition* result) except -1 nogil:
        """Sets `result` to the state's partition of the whole vocabulary, by correcting the partition of a similar
        state, its stand-in (see stand_ins.pxi). Returns True, or False with `result` unchanged if no stand-in is
        found."""
        cdef Mismatch mismatch
        if self.regexes.nodes[state].only_byte:
            return False
        cdef StateId stand_in = find_unlimited(self.walker, state, how & WITH_COSTS, &mismatch)
        if stand_in == DEAD and not how & WITH_COSTS:
            stand_in = find_other_minimum(self.walker, state, &mismatch)
        if stand_in == DEAD:
            stand_in = find_loop(self.completions, state, how & WITH_COSTS, &mismatch)
        if stand_in == DEAD:
            return False
        result[0] = self.known.get(partition_key(EVERY_TOKEN, how, stand_in))
        if result.inside == UNKNOWN:
            self._partition_anew(EVERY_TOKEN, stand_in, how, result)
            self.known.put(partition_key(EVERY_TOKEN, how, stand_in), result[0])
        if mismatch.entries.size:
            self._amend(state, how, mismatch.entries.view(), result)
        return True

    cdef int _amend(self, StateId state, int how, Span[Entry] differing, TokenPartition* result) except -1 nogil:
        """Turns `result`, the partition of a stand-in, into the partition of `state`. The tokens in the `differing`
        subtrees are walked with `state`, and all other tokens keep the stand-in's results."""
        cdef Walk walk
        cdef Vec[TokenRange] ranges
        cdef Vec[SetWithCost] members
        cdef Vec[InsideGroup] groups
        cdef const TrieNode* node
        cdef Vec[Entry] exits
        cdef InsideGroup group
        cdef Entry entry
        cdef int before
        walk.how, walk.may_repeat = how, False
        for entry in differing:
            node = &self.trie.nodes[entry_node(entry)]
            ranges.push(TokenRange(Completion(0, DEAD), node.start, node.stop))
            self.walker.follow(&walk, entry, MidChar(state, NO_PARTIAL))
        exits.extend(self.suffix_sets.entries_of(result.exits))
        exits.extend(self.suffix_sets.entries_of(result.odd_exits))
        for entry in exits.view():
            node = &self.trie.nodes[entry_node(entry)]
            before = ranges.view().index_from(TokenRange(Completion(0, DEAD), node.start + 1, 0))
            if before == 0 or ranges[before - 1].stop <= node.start:
                walk.exits.push(entry)
        self.sets.add_without(SetWithCost(result.inside, 0), self.sets.of_ranges(ranges.view(), True), &members)
        self.group(&walk, True, &groups)
        for group in groups.view():
            members.push(SetWithCost(group.tokens, group.completion.cost))
        result.inside = self.sets.unite(&members)
        return self._separate_odd_exits(&walk.exits, result)

    cdef int _partition_anew(
        self, SuffixSetId suffixes, StateId state, int how, TokenPartition* result
    ) except -1 nogil:
        cdef Walk walk
        cdef Vec[SetWithCost] members
        cdef Vec[InsideGroup] groups
        cdef InsideGroup group
        cdef bint is_whole = suffixes == EVERY_TOKEN
        walk.how, walk.may_repeat = how, not is_whole
        if is_whole and self.walker.shortcuts and self.regexes.nodes[state].kind != MID_CHAR and (
            self.slices.take(&walk, state, &members)
        ):
            self.group(&walk, False, &groups)
        else:
            self._walk(&walk, suffixes, state, &groups)
        for group in groups.view():
            members.push(SetWithCost(group.tokens, group.completion.cost))
        result.inside = self.sets.unite(&members)
        self._separate_odd_exits(&walk.exits, result)
        return self.suffix_sets.note_if_subset(result.exits, suffixes) if how & EVERY_END and walk.exits.size > 1 else 0

    cdef int _separate_odd_exits(self, Vec[Entry]* exits, TokenPartition* result) except -1 nogil:
        """Makes the suffix set `result.exits` from `exits`, and leaves `result.odd_exits` empty. But if the exits are
        many, and a large majority has one offset, those at the other offsets go to `result.odd_exits` instead.

        Under /[a-z]/, a great many tokens exit at offset 1. Under /-?[a-z]/ the same ones do, and a few more at offset
        2. With those few set apart, both give the same large suffix set, and all later work on it is shared.
        """
        cdef Vec[Entry] odd
        cdef Entry entry
        cdef int usual = 0, lead = 0, kept = 0
        if exits.size >= WORTH_SEPARATING:
            # The Boyer-Moore majority vote finds the offset that most exits have, if there is such an offset.
            for entry in exits.view():
                usual = entry_offset(entry) if lead == 0 else usual
                lead += 1 if entry_offset(entry) == usual else -1
        if 2 * lead > exits.size:
            for entry in exits.view():
                if entry_offset(entry) == usual:
                    exits.data[kept] = entry
                    kept += 1
                else:
                    odd.push(entry)
            exits.size = kept
        result.exits = self.suffix_sets.of_entries(exits) if exits.size else NO_SUFFIXES
        result.odd_exits = self.suffix_sets.of_entries(&odd) if odd.size else NO_SUFFIXES
        return 0

    cdef int partition_lexeme(
        self, SuffixSetId suffixes, StateId lexeme, int how, LexemePartition* result
    ) except -1 nogil:
        how |= OF_LEXEME
        result[0] = self.known_of_lexemes.get(partition_key(suffixes, how, lexeme))
        if result.inside == UNKNOWN:
            self._partition_lexeme_anew(suffixes, lexeme, how, result)
            self.known_of_lexemes.put(partition_key(suffixes, how, lexeme), result[0])
        return 0

    cdef int _partition_lexeme_anew(
        self, SuffixSetId suffixes, StateId lexeme, int how, LexemePartition* result
    ) except -1 nogil:
        cdef Walk walk
        cdef Vec[InsideGroup] groups
        cdef Vec[ExitGroup] exit_groups
        cdef Vec[Entry] entries
        cdef LexemeExit first
        cdef int i = 0
        walk.how, walk.may_repeat = how, False
        self._walk(&walk, suffixes, lexeme, &groups)
        walk.lexeme_exits.sort()
        while i < walk.lexeme_exits.size:
            first = walk.lexeme_exits[i]
            entries.clear()
            while i < walk.lexeme_exits.size and end_alike(walk.lexeme_exits[i], first):
                entries.push(walk.lexeme_exits[i].entry)
                i += 1
            exit_groups.push(ExitGroup(self.suffix_sets.of_entries(&entries), first.context, first.indentation))
        result.inside = self.inside_lists.intern(groups.view())
        result.exit_groups = self.exit_group_lists.intern(exit_groups.view())
        return 0

    cdef int _walk(self, Walk* walk, SuffixSetId suffixes, StateId state, Vec[InsideGroup]* groups) except -1 nogil:
        """Runs the state over the suffix set, and appends the inside tokens to `groups`, one group for each
        `Completion` (cost and end state). The exits stay in `walk`."""
        self.walker.run(walk, self.suffix_sets.entries_of(suffixes), &self.suffix_sets.next_bytes[suffixes], state)
        return self.group(walk, suffixes == EVERY_TOKEN, groups)

    cdef int group(self, Walk* walk, bint ascending, Vec[InsideGroup]* groups) except -1 nogil:
        cdef TokenSetId tokens
        cdef int stop, start = 0
        if walk.how & WITH_COSTS:
            walk.inside.sort()
        cdef Span[TokenRange] ranges = walk.inside.view()
        for stop in range(1, ranges.size + 1):
            if stop == ranges.size or not same_completion(ranges[stop].completion, ranges[start].completion):
                tokens = self.sets.of_ranges(ranges.between(start, stop), ascending)
                groups.push(InsideGroup(tokens, ranges[start].completion))
                start = stop
        return 0

    cdef TokenSetId caught_by(self, StateId guard) except -1 nogil:
        """Returns the tokens to remove from the mask of a configuration that has this guard. There are two kinds.

        Say that /[0-9]+(,[0-9]+)?/ has matched `1`. The guard matches again within the token `2`, so its terminal
        should have been longer. After the token `,` the guard is only still live. Removing such a token loses nothing:
        the configuration that stayed inside the guard's terminal allows it, though perhaps at a higher cost.
        """
        cdef TokenSetId tokens = self.caught.get(guard)
        if tokens != UNKNOWN:
            return tokens
        cdef MidChar place = as_mid_char(self.regexes, guard)
        cdef TokenPartition partition
        place.state = self.regexes.cat(self.regexes.without(place.state, EMPTY), ANY_TEXT)
        self.partition(EVERY_TOKEN, mid_char_state(self.regexes, place), 0, &partition)
        self.caught.put(guard, partition.inside)
        return partition.inside


cdef inline bint end_alike(LexemeExit one, LexemeExit other) noexcept nogil:
    return one.context == other.context and one.indentation == other.indentation
