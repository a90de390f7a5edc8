# Runs a regex state over the tokens of a suffix set, by walking their subtrees of the trie. This is the one expensive
# operation in making a mask, so the walk skips whatever it can.
#
# A token is *inside* if the state is still live at the token's end. A token on which the state dies is an *exit* if the
# state matched after one or more of its bytes, since the terminal can end there. Any other token is dropped. For the
# state /[a-z]*"/, the token `ab` is inside, `a",` is an exit at offset 2, and `a1` is dropped.
#
# A token that is inside is allowed already, so it is not also reported as an exit, even if the terminal could end
# within it. Its cost is then that of staying in the terminal, even where leaving would be cheaper.
#
# An `Entry` is a subtree of the trie with the offset up to which its tokens have been read (see suffix_sets.pxi).

cdef enum:
    # The walk computes a state's uniform characters, and tries to jump over letters (`_skim`), only at a trie node
    # whose subtree has at least this many tokens. Smaller subtrees do not repay that work.
    WORTH_LOOKING_AHEAD = 48
    # The walk computes a state's safe characters (those that keep it live in any order and number) only at a trie node
    # whose subtree has at least this many tokens.
    WORTH_FINDING_SAFE = 512
    # If a subtree's tokens exit at more offsets than this, and the walk may meet a token more than once
    # (`Walk.may_repeat`), `_exit` skips the exits that it has recorded before. Fewer do not repay the lookup.
    FEW_MATCHES = 4
    # A walk without costs does not use the shortcut `_skim`, which jumps between non-letter nodes, for a state whose
    # safe ASCII characters outnumber its uniform ones by at least this many. (Safe characters keep a state live in any
    # order and number.) The ordinary walk is quicker then, since it skips whole subtrees of safe characters.
    MANY_MORE = 16

cdef enum:  # the flags of `Walk.how`
    # With this flag, a token exits at every offset at which the state matched. Without it, the token exits only at the
    # last such offset. A walk with OF_LEXEME always takes every offset, and uses this bit for MAY_END_PART.
    EVERY_END = 1
    # A flag only for walks with OF_LEXEME, which is why it can share its bit with EVERY_END. It says that the lexeme
    # belongs to an LALR part of a composed grammar, and that other text can follow the part. `_exit_lexeme` then also
    # records exits at which the whole part would end.
    MAY_END_PART = 1
    # With this flag, each range of inside tokens gets the cost of finishing the terminal after one of them, in its
    # `completion`.
    WITH_COSTS = 2
    # With this flag, the state is a lexeme, and its exits go to `Walk.lexeme_exits`, each with the context after it.
    OF_LEXEME = 4
    # The context after a lexeme has a condition on the following text, such as "no letter next". Normally an exit drops
    # that condition once it is met (see `_exit_lexeme`). With this flag it is kept. A compact grammar allows a space
    # only where two terminals would otherwise run together, and the condition tells it where that is (see
    # grammar/required_separators.pxi).
    KEEPS_CONDITION = 8
    NO_EXITS_WANTED = 16  # With this flag no exits are recorded. It is for a terminal that nothing can follow.
    HOW_BITS = 5  # the number of bits that the flags of `Walk.how` take up in a cache key (see `partition_key`)


cdef struct Match:
    int offset
    StateId state


cdef struct LexemeExit:
    ContextId context
    int indentation
    Entry entry


cdef struct Walk:
    int how
    # The walk's results are `inside`, the tokens that end inside the terminal, and `exits` or `lexeme_exits`.
    Vec[TokenRange] inside
    Vec[Entry] exits
    Vec[LexemeExit] lexeme_exits  # the exits of a walk with the flag OF_LEXEME, which leaves `exits` empty
    # Lets `_exit_once` avoid recording an exit twice. The key is a trie node and `offset // 64`. Bit `offset % 64` of
    # the value is cleared once that method has recorded the node's subtree as an exit at that offset. A missing key
    # reads as all ones.
    Map[uint64_t] unreported
    # Whether `_exit` should skip duplicate exits where a subtree exits at more than FEW_MATCHES offsets. Duplicates
    # arise if the suffix set has the same token at several offsets. Skipping them only saves time, since making a
    # suffix set removes duplicates anyway.
    bint may_repeat
    # `path[i]` is byte i of the tokens at the trie node that is being visited. Only the bytes at which an exit may be
    # recorded or checked are sure to be filled in; the walk may leave the others stale.
    uint8_t path[MAX_TOKEN_BYTES]
    # The places on the path to the current trie node at which the state matched, in ascending order of offset. `_skim`
    # omits some that can give no exit. The argument `matched` of the `Walker`'s methods says how many are in use.
    Match matches[MAX_TOKEN_BYTES + 1]


cdef struct SteadyStretch:
    # What `Walker._keeps_its_completion` has proved so far about one regex state, its key in `steady_stretches`. Any
    # run of up to `length` uniform characters leads that state to one with the same `Completion` (cost and end state).
    # `length` is ENDLESS if that holds for every run. `last` is the state after the longest run that passed the check,
    # and a later call resumes from there.
    int length
    StateId last


@cython.final
cdef class Walker:
    cdef Trie trie
    cdef Regexes regexes
    cdef Completions completions
    cdef TrieIndexes indexes
    # Whether the shortcuts that avoid walking the trie are on. Tests turn them off, to compare the masks.
    cdef bint shortcuts
    # Keyed by regex state: for how many uniform characters its cost and end state are known to stay the same.
    cdef Map[SteadyStretch] steady_stretches

    def __init__(self, Completions completions, TrieIndexes indexes, bint shortcuts):
        self.trie, self.regexes, self.completions = completions.trie, completions.regexes, completions
        self.indexes, self.shortcuts = indexes, shortcuts

    cdef size_t bytes(self) noexcept nogil:
        return self.steady_stretches.bytes()

    cdef void drop(self) noexcept nogil:
        self.steady_stretches.release()

    cdef int run(self, Walk* walk, Span[Entry] entries, const ByteSet* next_bytes, StateId state) except -1 nogil:
        cdef MidChar place = as_mid_char(self.regexes, state)
        cdef ByteSet wanted = no_bytes()
        cdef uint64_t bits
        cdef int i = 0, word, byte
        if place.partial:
            wanted.words[CONTINUATION_WORD] = ~<uint64_t>0
        else:
            wanted = first_bytes_of(self.regexes, state)[0]
        for word in range(4):
            bits = wanted.words[word] & next_bytes.words[word]
            while bits:
                byte, bits = 64 * word + lowest_bit(bits), bits & bits - 1
                if entry_byte(entries[i]) != byte:
                    i += entries.skip(i).index_from(make_entry(byte, ROOT, 0, 0))
                while i < entries.size and entry_byte(entries[i]) == byte:
                    self.follow(walk, entries[i], place)
                    i += 1
        return 0

    cdef int follow(self, Walk* walk, Entry entry, MidChar place) except -1 nogil:
        """Runs the state in `place` over the tokens of `entry`, starting at the entry's offset. Records in `walk` which
        of those tokens are inside and which are exits."""
        cdef TrieNodeId node = entry_node(entry)
        cdef int i, offset = entry_offset(entry), depth = entry_depth(entry), matched = 0
        walk.path[offset] = entry_byte(entry)
        if depth > offset + 1:
            memcpy(walk.path, self.trie.bytes_of(self.trie.first_token(node)).data, depth)
        self.regexes.work.spend(depth - offset)
        for i in range(offset, depth):
            if i > offset and not place.partial and self.regexes.nullable(place.state):
                walk.matches[matched] = Match(i, place.state)
                matched += 1
            place.state = self.read(place.state, &place.partial, walk.path[i])
            if place.state == DEAD:
                return self._exit(walk, node, depth, matched)
        return self._visit(walk, node, depth, place, matched, has_descendants(entry))

    cdef int resume(self, Walk* walk, Entry entry, StateId state, int offset) except -1 nogil:
        """Runs `state` over the tokens of `entry`, starting at byte `offset` and not at the entry's own offset. Records
        in `walk` which of those tokens are inside and which are exits.

        The caller must know that the bytes before `offset` lead to `state`. No match above the entry's node is
        recorded, so the caller must also know that there is no exit at `offset` or before it, and the node may lie at
        most one character past `offset`.
        """
        cdef TrieNodeId node = entry_node(entry)
        cdef int i, depth = entry_depth(entry)
        cdef MidChar place = MidChar(state, NO_PARTIAL)
        cdef const uint8_t* text = &self.trie.labels[node]
        if depth > offset + 1:
            text = self.trie.bytes_of(self.trie.first_token(node)).data + offset
        for i in range(offset, depth):
            walk.path[i] = text[i - offset]
            place.state = self.read(place.state, &place.partial, walk.path[i])
            if place.state == DEAD:
                return 0
        return self._visit(walk, node, depth, place, 0, has_descendants(entry))

    cdef inline StateId read(self, StateId state, PartialChar* partial, int byte) except -1 nogil:
        """Returns the state after a byte, or DEAD. Within a multi-byte UTF-8 character, the bytes collect in `partial`,
        and `state` is returned unchanged until the last one. That avoids a new state for each byte.

        So within a character, a result other than DEAD does not prove that the state accepts some way to finish it.
        """
        if self.regexes.nodes[state].only_byte:
            return step_byte(self.regexes, state, byte)
        cdef Transitions* moves = transitions_of(self.regexes, state)
        cdef int code = byte
        if partial[0]:
            partial[0] = extend_char(partial[0], byte)
            if partial[0] == NO_PARTIAL or missing_bytes(partial[0]):
                return state if partial[0] else DEAD
            code, partial[0] = bits_so_far(partial[0]), NO_PARTIAL
        elif byte >= 128:
            partial[0] = open_char(byte)
            return state if has_byte(&moves.partition.first_bytes, byte) else DEAD
        return live_successor(self.regexes, state, moves, block_of(moves.partition, code))

    cdef int _visit(
        self, Walk* walk, TrieNodeId index, int depth, MidChar place, int matched, bint descend
    ) except -1 nogil:
        cdef const TrieNode* node = &self.trie.nodes[index]
        cdef MidChar after
        cdef int child, label, own_stop
        if self.regexes.nodes[place.state].only_byte and not matched:
            return self._visit_literal(walk, index, depth, place.state, descend)
        cdef Transitions* moves = transitions_of(self.regexes, place.state)
        own_stop = self.trie.own_stop(node)
        if not place.partial:
            if node.children == 0 or descend and self._holds_subtree(walk, node, place.state, moves):
                if walk.how & WITH_COSTS and node.flags & HAS_UNFINISHED:
                    return self._keep_with_unfinished(walk, node.start, node.stop, place.state)
                return self._keep(walk, node.start, node.stop, place)
            if self.regexes.nullable(place.state):
                walk.matches[matched] = Match(depth, place.state)
                matched += 1
            if (
                descend and node.stop - node.start >= WORTH_LOOKING_AHEAD and self._loops(walk, place.state, moves)
                # The indexes list nothing below a first byte that continues a character of the previous token.
                and self.trie.first_byte_of(index) & 0xC0 != 0x80
            ):
                if self.indexes.among_text.serves(moves.uniform):
                    return self._skim(walk, self.indexes.among_text, node, depth, place.state, matched)
                if self.indexes.among_lower_case.serves(moves.uniform):
                    return self._skim(walk, self.indexes.among_lower_case, node, depth, place.state, matched)
        if own_stop > node.start:
            if place.partial and not can_finish_char(self.regexes, place):
                return self._exit(walk, index, depth, matched)
            self._keep(walk, node.start, own_stop, place)
        if not descend:
            return 0
        self.regexes.work.spend(node.children)
        for child in range(node.first_child, node.first_child + node.children):
            label, after.partial = self.trie.labels[child], place.partial
            walk.path[depth] = label
            if label < 128 and not place.partial:
                after.state = live_successor(self.regexes, place.state, moves, moves.partition.block_of_ascii[label])
            else:
                after.state = self.read(place.state, &after.partial, label)
            if after.state != DEAD:
                self._visit(walk, child, depth + 1, after, matched, True)
            elif matched:
                self._exit(walk, child, depth + 1, matched)
        return 0

    cdef int _visit_literal(self, Walk* walk, TrieNodeId index, int depth, StateId state, bint descend) except -1 nogil:
        """Does the work of `_visit` for a state that accepts only one next byte, when no earlier state on the path has
        matched. The tokens that end at the node are inside. With `descend`, the child for that byte is visited too."""
        cdef const TrieNode* node = &self.trie.nodes[index]
        cdef uint8_t byte = self.regexes.nodes[state].only_byte
        if self.trie.own_stop(node) > node.start:
            self._keep(walk, node.start, self.trie.own_stop(node), MidChar(state, NO_PARTIAL))
        if not descend or not has_ascii(node.ascii_below, byte):
            return 0
        self.regexes.work.spend(1)
        index, walk.path[depth] = self.trie.child(index, byte), byte
        state = step_in_literal(self.regexes, state) if index != ROOT else DEAD
        return self._visit(walk, index, depth + 1, MidChar(state, NO_PARTIAL), 0, True) if state != DEAD else 0

    # A shortcut: where letters leave a state unchanged, only the trie nodes of other characters are visited (see
    # non_letter_nodes.pxi).

    cdef inline bint _loops(self, Walk* walk, StateId state, Transitions* moves) noexcept nogil:
        """Whether the shortcut `_skim` may be tried: shortcuts are on, and the state's uniform characters have been
        computed and lead back to the state itself.

        For a walk with costs, the result is also False unless every UTF-8 continuation byte is a token, because `_skim`
        charges one token for each byte that an unfinished character lacks. For a walk without costs, it is also False
        where the ordinary walk is quicker (see MANY_MORE).
        """
        if not moves.uniform or moves.uniform.target != state or not self.shortcuts:
            return False
        if walk.how & WITH_COSTS:
            return self.completions.has_continuations
        # Safe characters are those that keep the state live in any order and number. If many more are safe than
        # uniform, the ordinary walk is faster than `_skim`, because it skips whole subtrees of safe characters.
        return not moves.safe or count_ascii(moves.safe.ascii) < count_ascii(moves.uniform.ascii) + MANY_MORE

    cdef int _skim(
        self, Walk* walk, NonLetterNodes non_letters, const TrieNode* node, int depth, StateId state, int matched
    ) except -1 nogil:
        """Records the inside tokens and the exits of the subtree at `node`, for a state that loops on all that
        `non_letters` counts as letters. It jumps straight to each listed node whose byte is not a uniform ASCII
        character of the state, and walks on from there as usual. A token that passes through no such node is inside.

        If the state matches at `node` itself, the caller must have put that match in `walk.matches` already.
        """
        cdef AsciiSet uniform = transitions_of(self.regexes, state).uniform.ascii
        cdef int i = non_letters.first_from(node.start, depth + 1), stop = non_letters.first_from(node.stop, 0)
        cdef int label, offset, done = node.start, now_matched
        cdef bint matches = self.regexes.nullable(state)
        cdef bint needs_path = matches and walk.how & (EVERY_END | OF_LEXEME)
        cdef const NonLetterNode* mark
        cdef MidChar after
        self.regexes.work.spend((stop - i) // 2)
        while i < stop:
            label = non_letters.labels[i]
            if label < 128 and has_ascii(uniform, label):
                i += 1
                continue
            mark, now_matched = &non_letters.marks[i], matched
            if done < mark.start:
                self._keep_whole(walk, done, mark.start, state)
            i, done = mark.after, mark.stop
            if needs_path or walk.how & OF_LEXEME:
                memcpy(walk.path, self.trie.bytes_of(self.trie.order[mark.start]).data, mark.depth)
            walk.path[mark.depth - 1] = label
            for offset in range(depth + 1 if needs_path else max(depth + 1, mark.depth - 1), mark.depth):
                if matches and (offset == mark.depth - 1 or walk.path[offset] & 0xC0 != 0x80):
                    walk.matches[now_matched] = Match(offset, state)
                    now_matched += 1
            after.partial = NO_PARTIAL
            after.state = self.read(state, &after.partial, label)
            if after.state != DEAD:
                self._visit(walk, mark.node, mark.depth, after, now_matched, True)
            elif now_matched:
                self._exit(walk, mark.node, mark.depth, now_matched)
        return self._keep_whole(walk, done, node.stop, state) if done < node.stop else 0

    cdef inline int _keep_whole(self, Walk* walk, int start, int stop, StateId state) except -1 nogil:
        if walk.how & WITH_COSTS:
            return self._keep_with_unfinished(walk, start, stop, state)
        return self._keep(walk, start, stop, MidChar(state, NO_PARTIAL))

    # Recording the tokens that are inside, as ranges of `Trie.order`

    cdef inline int _keep(self, Walk* walk, int start, int stop, MidChar place) except -1 nogil:
        cdef Completion completion = Completion(0, DEAD)
        if walk.how & WITH_COSTS and place.partial:
            self.completions.find_mid_char(place, &completion)
        elif walk.how & WITH_COSTS:
            self.completions.find(place.state, &completion)
        return add_range(&walk.inside, TokenRange(completion, start, stop))

    cdef int _keep_with_unfinished(self, Walk* walk, int start, int stop, StateId state) except -1 nogil:
        """Records the tokens `Trie.order[start:stop]` as inside, at the cost of the state's completion. A token that
        ends in the middle of a UTF-8 character gets that cost plus the number of bytes that the character lacks."""
        cdef Span[UnfinishedToken] unfinished = self.trie.unfinished.view()
        cdef UnfinishedToken token
        cdef Completion usual, costlier
        self.completions.find(state, &usual)
        for token in unfinished.skip(unfinished.index_from(UnfinishedToken(start, 0))):
            if token.place >= stop:
                break
            if start < token.place:
                add_range(&walk.inside, TokenRange(usual, start, token.place))
            costlier = Completion(plus(usual.cost, token.missing_bytes), usual.end)
            add_range(&walk.inside, TokenRange(costlier, token.place, token.place + 1))
            start = token.place + 1
        return add_range(&walk.inside, TokenRange(usual, start, stop)) if start < stop else 0

    # The methods below record the tokens that exit the terminal.

    cdef inline int _exit(self, Walk* walk, TrieNodeId node, int depth, int matched) except -1 nogil:
        """Records the tokens of the node's subtree as exits, once the state cannot stay live through `node`.

        The first `matched` entries of `walk.matches` say where the state matched on the way. The tokens exit at the
        last of those offsets, or at each of them with EVERY_END or OF_LEXEME. Nothing is recorded if `matched` is 0, or
        with NO_EXITS_WANTED.
        """
        cdef int first = 0 if walk.how & (EVERY_END | OF_LEXEME) else max(matched - 1, 0)
        cdef Entry entry
        cdef Match match
        if walk.how & NO_EXITS_WANTED:
            return 0
        if walk.may_repeat and matched - first > FEW_MATCHES:
            return self._exit_once(walk, node, depth, matched)
        for match in span(&walk.matches[first], matched - first):
            entry = make_entry(walk.path[match.offset], node, match.offset, depth)
            if walk.how & OF_LEXEME:
                self._exit_lexeme(walk, entry, match.state)
            else:
                walk.exits.push(entry)
        return 0

    cdef int _exit_once(self, Walk* walk, TrieNodeId node, int depth, int matched) except -1 nogil:
        """Records the node's subtree as an exit at the offset of each of the first `matched` entries of `walk.matches`.
        It skips an offset at which this method has already recorded that node during this walk.

        For example, under /[a-z]+/ with EVERY_END, a token of n letters and a comma may be walked from n offsets. Each
        of those finds up to n exits, though there are only n different ones.
        """
        cdef uint64_t unreported
        cdef int64_t key
        cdef int i = 0, offset, block
        while i < matched:
            block = walk.matches[i].offset // 64
            key = key_of(node, block)
            unreported = walk.unreported.get(key)
            while i < matched and walk.matches[i].offset // 64 == block:
                offset, i = walk.matches[i].offset, i + 1
                if unreported >> offset % 64 & 1:
                    unreported ^= <uint64_t>1 << offset % 64
                    walk.exits.push(make_entry(walk.path[offset], node, offset, depth))
            walk.unreported.put(key, unreported)
        return 0

    cdef int _exit_lexeme(self, Walk* walk, Entry entry, StateId lexeme) except -1 nogil:
        """Appends the exit `entry` to `walk.lexeme_exits`, with the context and the indentation that the lexeme leaves.

        That context has a condition on the following text, such as "no letter next". The bytes from the entry's offset
        down to its node are checked against it. If they break it, the exit is not appended. If they meet it for good,
        the condition is removed (except with KEEPS_CONDITION), so that more exits share one context.

        With MAY_END_PART, the lexeme is in an LALR part of a composed grammar, and the condition does not apply after
        the part. So if the condition lets the part end here, a second exit is appended, with NO_CONTEXT. And for the
        usual exit only the next character is checked, since the part might end right after that character.
        """
        cdef ContextId context = context_after_lexeme(self.regexes, lexeme)
        cdef StateId condition = condition_of(self.regexes, context)
        cdef int offset = entry_offset(entry), stop = entry_depth(entry)
        if walk.how & MAY_END_PART:
            if lets_text_end(self.regexes, context):
                walk.lexeme_exits.push(LexemeExit(NO_CONTEXT, indentation_of(self.regexes, lexeme), entry))
            stop = offset + 1
            while stop < entry_depth(entry) and walk.path[stop] & 0xC0 == 0x80:
                stop += 1
        while offset < stop and condition != ANY_TEXT:
            condition, offset = step_byte(self.regexes, condition, walk.path[offset]), offset + 1
            if condition == DEAD:
                return 0
        if condition == ANY_TEXT and not walk.how & KEEPS_CONDITION:
            context = with_condition(self.regexes, context, ANY_TEXT)
        return walk.lexeme_exits.push(LexemeExit(context, indentation_of(self.regexes, lexeme), entry))

    # A shortcut: a subtree is inside as a whole if it has only the state's *safe* characters, which keep the state live
    # in any order and number (see regex/safe_chars.pxi), or only as many uniform characters as the state is known to
    # accept. A walk with costs uses only the second test, and also needs the cost to stay the same throughout.

    cdef inline int _holds_subtree(
        self, Walk* walk, const TrieNode* node, StateId state, Transitions* moves
    ) except -1 nogil:
        cdef const UniformChars* uniform = moves.uniform
        if moves.safe and not walk.how & WITH_COSTS and has_only(node, moves.safe.ascii, moves.safe.non_ascii_kinds):
            return True
        if not uniform:
            if node.stop - node.start < WORTH_LOOKING_AHEAD or not self.shortcuts:
                return False
            uniform = uniform_chars_of(self.regexes, state)
        cdef int height = node.height if node.height < TALL else self.trie.longest
        if height > uniform.reach or not has_only(node, uniform.ascii, uniform.non_ascii_kinds):
            # The uniform characters do not cover this subtree, so consider computing the state's safe characters. They
            # keep the state live but may change its cost, so a walk with costs cannot use them.
            if walk.how & WITH_COSTS or moves.safe or node.stop - node.start < WORTH_FINDING_SAFE:
                return False
            find_safe_chars(self.regexes, state)
            return has_only(node, moves.safe.ascii, moves.safe.non_ascii_kinds)
        if not walk.how & WITH_COSTS:
            return True
        if node.flags & HAS_UNFINISHED and not self.completions.has_continuations:
            return False
        return self._keeps_its_completion(state, height)

    cdef int _keeps_its_completion(self, StateId state, int characters) except -1 nogil:
        """Whether every state that up to `characters` uniform characters lead to has the same `Completion` (cost and
        end state) as `state` itself."""
        cdef SteadyStretch steady = self.steady_stretches.get(state)
        cdef Completion own, later
        cdef StateId target
        if steady.length == UNKNOWN:
            steady = SteadyStretch(0, state)
        while steady.length < characters:
            target = uniform_chars_of(self.regexes, steady.last).target
            if target == steady.last:
                steady.length = ENDLESS
            else:
                self.completions.find(target, &later)
                self.completions.find(state, &own)
                if not same_completion(own, later):
                    return False
                steady = SteadyStretch(steady.length + 1, target)
            self.steady_stretches.put(state, steady)
        return True


cdef inline bint has_only(const TrieNode* node, AsciiSet ascii, int non_ascii_kinds) noexcept nogil:
    """Whether every character below the node in the trie is in `ascii`, or is of one of the `non_ascii_kinds`.
    Malformed UTF-8 gives False. A character that a token leaves unfinished counts as NON_ASCII_OTHER."""
    return not has_ascii_outside(node.ascii_below, ascii) and not (
        node.flags & (HAS_MALFORMED | (NON_ASCII_WORD | NON_ASCII_OTHER) & ~non_ascii_kinds)
    )


cdef inline bint same_completion(Completion one, Completion other) noexcept nogil:
    return one.cost == other.cost and one.end == other.end


cdef inline int add_range(Vec[TokenRange]* ranges, TokenRange added) except -1 nogil:
    cdef TokenRange* last = ranges.data + ranges.size - 1
    if ranges.size and last.stop == added.start and same_completion(last.completion, added.completion):
        last.stop = added.stop
        return 0
    return ranges.push(added)
