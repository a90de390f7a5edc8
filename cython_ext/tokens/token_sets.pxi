# Sets of tokens. A set is a *leaf*, which holds bits, or an interned *union* of other sets.
#
# A union gets bits of its own only when it is *flattened*. A flat set is a dense mask, which it shares with others,
# plus a short list of words. So most masks cost one copy and a few ORs to write, and little to keep.
#
# Each member of a union has a price. A token's price is the sum of those on the way down to its leaf, or the lowest
# such sum if it is in several. It is a number of tokens that is enough to end the text after that token. Without a
# token budget every price is 0.

cdef extern from *:
    ctypedef int TokenSetId "ID(TokenSet)"
    ctypedef int MemberListId "ID(MemberList)"
    ctypedef int DenseId "ID(Dense)"

cdef enum:
    NO_TOKENS = 0
    NO_DENSE = -1
    NO_MEMBERS = -1


cdef struct PricedSet:
    TokenSetId tokens
    int price


cdef struct Word:
    uint32_t index, bits


cdef struct TokenSet:
    MemberListId members  # NO_MEMBERS for a leaf
    int highest_price
    DenseId dense  # or NO_DENSE
    int word_count  # UNKNOWN until the set is flat
    Word* words


cdef struct TokenRange:
    # Neighbours in the trie's order, after each of which a regex state has this completion.
    Completion completion
    int start, stop


@cython.final
cdef class TokenSets:
    cdef Trie trie
    cdef Workspace work
    cdef int width  # words in a dense mask
    cdef Vec[TokenSet] sets  # empty after a drop, until `prepare`
    cdef Vec[uint32_t*] dense_masks
    cdef Arena arena
    cdef Interner[PricedSet] member_lists
    cdef Interner[DenseId] dense_lists
    cdef Map[TokenSetId] unions  # by member list
    cdef Map[TokenSetId] affordable  # by set and the highest price that is kept
    cdef Map[TokenSetId] differences, dense_differences  # by both operands
    cdef Map[DenseId] dense_unions  # by dense list
    cdef Map[DenseId] dense_forms  # by set

    def __init__(self, Trie trie, Workspace work):
        self.trie, self.work, self.width = trie, work, trie.words
        work.reserve_mask(self.width)

    cdef size_t bytes(self) noexcept nogil:
        return (
            self.sets.bytes() + self.dense_masks.bytes() + self.arena.bytes() + self.member_lists.bytes()
            + self.dense_lists.bytes() + self.unions.bytes() + self.affordable.bytes() + self.differences.bytes()
            + self.dense_differences.bytes() + self.dense_unions.bytes() + self.dense_forms.bytes()
        )

    cdef void drop(self) noexcept nogil:
        self.sets.release()
        self.dense_masks.release()
        self.arena.release()
        self.member_lists.release()
        self.dense_lists.release()
        self.unions.release()
        self.affordable.release()
        self.differences.release()
        self.dense_differences.release()
        self.dense_unions.release()
        self.dense_forms.release()

    cdef int prepare(self) except -1 nogil:
        return self.sets.pad(1, TokenSet(NO_MEMBERS, 0, NO_DENSE, 0, NULL))  # NO_TOKENS

    # Leaves

    cdef TokenSetId of_ranges(self, Span[TokenRange] ranges, bint ascending) except -1 nogil:
        """`ascending` promises that the ranges are in order and do not overlap."""
        cdef Span[TokenId] order = self.trie.order.view()
        cdef TokenRange each
        cdef TokenId token
        cdef int64_t total = 0
        cdef int done = 0
        for each in ranges:
            total += each.stop - each.start
        self.work.spend(total // 4)
        self._begin()
        if total <= self.width // 2:
            for each in ranges:
                for token in order.between(each.start, each.stop):
                    self._add_token(token)
            return self._leaf(NO_DENSE)
        cdef DenseId dense = self._new_dense()
        cdef uint32_t* bits = self.dense_masks[dense]
        if ascending and 2 * total > order.size:  # It is quicker to clear the gaps.
            memcpy(bits, self.trie.text_tokens.data, 4 * self.width)
            for each in ranges:
                for token in order.between(done, each.start):
                    clear_bit(bits, token)
                done = each.stop
            for token in order.skip(done):
                clear_bit(bits, token)
        else:
            memset(bits, 0, 4 * self.width)
            for each in ranges:
                for token in order.between(each.start, each.stop):
                    set_bit(bits, token)
        return self._leaf(dense)

    cdef TokenSetId of_lengths(self, const uint8_t* lengths, int most) except -1 nogil:
        """The tokens whose entry in `lengths` is at most `most`."""
        cdef DenseId dense = self._new_dense()
        cdef int i
        words_at_most(self.dense_masks[dense], lengths, most, self.width)
        self._begin()
        for i in range(self.width):
            if self.dense_masks[dense][i]:
                return self._leaf(dense)
        return NO_TOKENS

    cdef TokenSetId of_ids(self, Span[TokenId] tokens) except -1 nogil:
        cdef TokenId token
        self._begin()
        for token in tokens:
            self._add_token(token)
        return self._leaf(NO_DENSE)

    # Sets from sets

    cdef TokenSetId unite(self, Vec[PricedSet]* members) except -1 nogil:
        """It leaves `members` in disorder."""
        cdef PricedSet member
        cdef TokenSetId previous = NO_TOKENS
        cdef int kept = 0, highest = 0
        members.sort_unique()
        for member in members.view():
            if member.tokens != previous:  # A set that comes again has a higher price there.
                members.data[kept], previous = member, member.tokens
                highest = max(highest, plus(member.price, self.sets[member.tokens].highest_price))
                kept += 1
        if kept == 0 or kept == 1 and members.data[0].price == 0:
            return previous
        cdef MemberListId listed = self.member_lists.intern(members.view().between(0, kept))
        cdef TokenSetId united = self.unions.get(listed)
        if united == UNKNOWN:
            united = self.sets.size
            self.sets.push(TokenSet(listed, highest, NO_DENSE, UNKNOWN, NULL))
            self.unions.put(listed, united)
        return united

    cdef TokenSetId within(self, TokenSetId tokens, int slack) except -1 nogil:
        """The tokens whose price is at most `slack`."""
        cdef TokenSet whole = self.sets[tokens]
        cdef Vec[PricedSet] kept
        cdef PricedSet member
        if slack < 0 or whole.highest_price <= slack:
            return NO_TOKENS if slack < 0 else tokens
        cdef TokenSetId result = self.affordable.get(key_of(tokens, slack))
        if result == UNKNOWN:
            self.work.spend(self.member_lists[whole.members].size)
            for member in self.member_lists[whole.members]:
                kept.push(PricedSet(self.within(member.tokens, slack - member.price), 0))
            result = self.unite(&kept)
            self.affordable.put(key_of(tokens, slack), result)
        return result

    cdef TokenSetId without(self, TokenSetId tokens, TokenSetId unwanted) except -1 nogil:
        """It loses the prices, so apply `within` first."""
        if tokens == NO_TOKENS or unwanted == NO_TOKENS:
            return tokens
        cdef TokenSetId result = self.differences.get(key_of(tokens, unwanted))
        if result == UNKNOWN:
            result = self._without(tokens, self._dense_form(unwanted))
            self.differences.put(key_of(tokens, unwanted), result)
        return result

    cdef TokenSetId _without(self, TokenSetId tokens, DenseId unwanted) except -1 nogil:
        cdef const uint32_t* unwanted_bits = self.dense_masks[unwanted]
        cdef TokenSet whole, dense_rest = self.sets[NO_TOKENS]
        cdef uint32_t removed = 0
        cdef Word word
        self.flatten(tokens)
        whole = self.sets[tokens]
        if whole.dense != NO_DENSE:
            dense_rest = self.sets[self._dense_without(whole.dense, unwanted)]
        for word in span(whole.words, whole.word_count):
            removed |= word.bits & unwanted_bits[word.index]
        if not removed and dense_rest.dense == whole.dense:
            return tokens
        self._begin()
        self._add_words(&dense_rest)
        for word in span(whole.words, whole.word_count):
            self._add_word(word.index, word.bits & ~unwanted_bits[word.index])
        return self._leaf(dense_rest.dense)

    cdef TokenSetId _dense_without(self, DenseId dense, DenseId unwanted) except -1 nogil:
        cdef TokenSetId result = self.dense_differences.get(key_of(dense, unwanted))
        if result != UNKNOWN:
            return result
        cdef const uint32_t* bits = self.dense_masks[dense]
        cdef const uint32_t* unwanted_bits = self.dense_masks[unwanted]
        cdef uint32_t removed = 0
        cdef int i
        for i in range(self.width):
            removed |= bits[i] & unwanted_bits[i]
        self._begin()
        if removed:
            for i in range(self.width):
                self._add_word(i, bits[i] & ~unwanted_bits[i])
        result = self._leaf(NO_DENSE if removed else dense)
        self.dense_differences.put(key_of(dense, unwanted), result)
        return result

    cdef DenseId _dense_form(self, TokenSetId tokens) except -1 nogil:
        cdef DenseId dense = self.dense_forms.get(tokens)
        if dense == UNKNOWN:
            self.flatten(tokens)
            dense = self._new_dense()
            self.write(tokens, self.dense_masks[dense])
            self.dense_forms.put(tokens, dense)
        return dense

    # Flat sets

    cdef int flatten(self, TokenSetId tokens) except -1 nogil:
        cdef Vec[TokenSetId] todo
        cdef Vec[DenseId] dense_masks
        cdef const TokenSet* inner
        cdef TokenSetId next_set
        cdef PricedSet member
        if self.sets[tokens].word_count != UNKNOWN:
            return 0
        self._begin()
        self.work.visited.reset(self.sets.size)
        todo.push(tokens)
        while todo.size:
            next_set = todo.pop()
            if not self.work.visited.mark(next_set):
                continue
            inner = &self.sets[next_set]
            self.work.spend(1 + max(inner.word_count, 0) // 8)
            if inner.word_count == UNKNOWN:
                for member in self.member_lists[inner.members]:
                    todo.push(member.tokens)
            else:
                self._add_words(inner)
                if inner.dense != NO_DENSE:
                    dense_masks.push(inner.dense)
        return self._store(self._dense_union(&dense_masks), &self.sets[tokens])

    cdef DenseId _dense_union(self, Vec[DenseId]* masks) except -2 nogil:
        masks.sort_unique()
        if masks.size < 2:
            return masks.data[0] if masks.size else NO_DENSE
        cdef int listed = self.dense_lists.intern(masks.view())
        cdef DenseId other, united = self.dense_unions.get(listed)
        if united == UNKNOWN:
            united = self._new_dense()
            memcpy(self.dense_masks[united], self.dense_masks[masks.data[0]], 4 * self.width)
            for other in masks.view().skip(1):
                add_words(self.dense_masks[united], self.dense_masks[other], self.width)
            self.dense_unions.put(listed, united)
        return united

    cdef inline void write(self, TokenSetId flat, uint32_t* out) noexcept nogil:
        cdef TokenSet tokens = self.sets[flat]
        cdef Word word
        if tokens.dense == NO_DENSE:
            memset(out, 0, 4 * self.width)
        else:
            memcpy(out, self.dense_masks[tokens.dense], 4 * self.width)
        for word in span(tokens.words, tokens.word_count):
            out[word.index] |= word.bits

    cdef bint holds(self, TokenSetId flat, TokenId token) noexcept nogil:
        cdef TokenSet tokens = self.sets[flat]
        cdef Word word
        for word in span(tokens.words, tokens.word_count):
            if word.index == <uint32_t>token >> 5 and word.bits >> (token & 31) & 1:
                return True
        return tokens.dense != NO_DENSE and has_bit(self.dense_masks[tokens.dense], token)

    # The set under construction, which is in the workspace

    cdef inline void _begin(self) noexcept nogil:
        while self.work.touched_words.size:
            self.work.mask_words[self.work.touched_words.pop()] = 0

    cdef inline void _add_token(self, TokenId token) noexcept nogil:
        self._add_word(token >> 5, <uint32_t>1 << (token & 31))

    cdef inline void _add_word(self, int index, uint32_t bits) noexcept nogil:
        # Without a branch: the index is always written, and it counts only if the word was zero.
        cdef Vec[int]* touched = &self.work.touched_words
        cdef uint32_t* word = &self.work.mask_words[index]
        touched.data[touched.size] = index
        touched.size += (word[0] == 0) & (bits != 0)
        word[0] |= bits

    cdef inline void _add_words(self, const TokenSet* flat) noexcept nogil:
        cdef uint32_t* words = self.work.mask_words.data
        cdef int* touched = self.work.touched_words.data + self.work.touched_words.size
        cdef Word word
        for word in span[Word](flat.words, flat.word_count):
            touched[0] = word.index
            touched += words[word.index] == 0
            words[word.index] |= word.bits
        self.work.touched_words.size = touched - self.work.touched_words.data

    cdef int _store(self, DenseId dense, TokenSet* flat) except -1 nogil:
        """Gives `flat` the bits of the set under construction and of `dense`."""
        cdef Span[int] touched = self.work.touched_words.view()
        cdef DenseId both
        cdef int i
        if touched.size > self.width // 4:
            both = self._new_dense()
            memcpy(self.dense_masks[both], self.work.mask_words.data, 4 * self.width)
            if dense != NO_DENSE:
                add_words(self.dense_masks[both], self.dense_masks[dense], self.width)
            flat.dense, flat.word_count = both, 0
            return 0
        if touched.size:
            flat.words = <Word*>self.arena.take(touched.size * sizeof(Word))
            for i in range(touched.size):
                flat.words[i] = Word(touched[i], self.work.mask_words[touched[i]])
        flat.dense, flat.word_count = dense, touched.size
        return 0

    cdef TokenSetId _leaf(self, DenseId dense) except -1 nogil:
        cdef TokenSet leaf = self.sets[NO_TOKENS]
        if dense == NO_DENSE and self.work.touched_words.size == 0:
            return NO_TOKENS
        self._store(dense, &leaf)
        self.sets.push(leaf)
        return self.sets.size - 1

    cdef DenseId _new_dense(self) except -1 nogil:
        self.work.spend(self.width // 16)
        self.dense_masks.push(<uint32_t*>self.arena.take(4 * self.width))
        return self.dense_masks.size - 1
