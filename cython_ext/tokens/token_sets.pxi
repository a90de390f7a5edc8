# Sets of tokens, from which masks are written. A set is either a *leaf*, which holds bits, or a *union* of other sets.
#
# A set that has bits of its own is *flat*. A leaf is always flat, and a union is flattened on request or once it has
# been used a few times. The bits are at most one *dense mask*, which covers the whole vocabulary and is shared among
# sets, plus a short list of extra 32-bit words. For example, "the body of a string, or `",`" is the dense mask of a
# string's body plus one word. So most masks take one copy and a few ORs to write, and little memory to keep.
#
# Each member of a union has a cost. A token's cost in a set is the sum of the costs on the path down to its leaf, or
# the lowest such sum if there are several paths. It counts the tokens that are enough to finish something after that
# token, such as the terminal or the whole text. In sets that are made without a token budget, every cost is 0.

cdef extern from *:
    ctypedef int TokenSetId "ID(TokenSet)"
    ctypedef int DenseId "ID(Dense)"

cdef enum:
    NO_TOKENS = 0
    NO_DENSE = -1
    USES_TO_FLATTEN = 4  # Flattening takes time and memory, which a union that is seldom written does not repay.
    RECENT_UNIONS = 2048


cdef struct SetWithCost:
    TokenSetId tokens
    int cost


cdef struct Reached:
    # The number of token sets minus the id in `tokens`. Ids grow as sets are made, so a min-heap of these records gives
    # the most recently made set first.
    int newer
    TokenSetId tokens


cdef struct Word:
    uint32_t index, bits


cdef struct TokenSet:
    Span[SetWithCost] members  # the sets that this one is the union of, each with a cost; empty for a leaf
    int highest_cost  # an upper bound on the cost of any token in the set
    # How often `TokenSets.use` has been called for this union while it was not flat. At USES_TO_FLATTEN, `use` flattens
    # it.
    int uses
    DenseId dense  # the dense mask among a flat set's bits; NO_DENSE if it has none, or if the set is not flat
    int word_count  # the number of extra words in `words`; UNKNOWN until the set is flat
    Word* words


cdef struct RecentUnion:
    uint32_t hash  # the low 32 bits of the hash of the union's members and their costs
    TokenSetId tokens


cdef struct TokenRange:
    # The tokens `Trie.order[start:stop]`. With costs, `completion` holds the cost of finishing the terminal (in
    # masks/runs.pxi, the whole text) after any one of these tokens and, for a lexeme, the state in which it then ends.
    # Without costs it is (0, DEAD).
    Completion completion
    int start, stop


cdef struct Contents:
    # What `TokenSets._find_contents` collects for one token set: dense masks and lists of 32-bit words, whose bitwise
    # OR is the set's mask.
    Vec[DenseId] dense_masks  # without duplicates, and sorted by id
    Vec[Span[Word]] word_lists


@cython.final
cdef class TokenSets:
    cdef Trie trie
    cdef Workspace work
    cdef int width  # the number of 32-bit words in a dense mask
    cdef Vec[TokenSet] sets  # indexed by TokenSetId; it has no entries, not even NO_TOKENS, until `prepare` is called
    cdef Interner[uint32_t] dense_masks
    cdef Arena arena
    # A small cache of the latest unions, indexed by the hash of their members, so that `unite` can return an existing
    # set. Most unions are made only once, so a table of all of them would cost a CPU cache miss for each lookup, and
    # seldom find anything.
    cdef RecentUnion recent[RECENT_UNIONS]
    # A second cache for `unite`, keyed by the hash of a union's members. It holds only the unions whose members were
    # all made more than RECENT_UNIONS sets before the union itself. Such a union may be asked for again long after
    # `recent` has lost it.
    cdef Map[TokenSetId] old_unions
    # The results of `without`, keyed by the set and the set that was subtracted from it.
    cdef Map[TokenSetId] differences
    cdef Map[TokenSetId] dense_leaves  # keyed by dense mask: the leaf that `_dense_leaf` made with exactly those bits
    # Keyed by token set: the dense mask with all the set's bits, if `dense_form` made one.
    cdef Map[DenseId] dense_forms

    def __init__(self, Trie trie, Workspace work):
        self.trie, self.work, self.width = trie, work, trie.words
        work.reserve_mask(self.width)

    cdef size_t bytes(self) noexcept nogil:
        return (
            self.sets.bytes() + self.dense_masks.bytes() + self.arena.bytes() + self.differences.bytes()
            + self.dense_leaves.bytes() + self.dense_forms.bytes() + self.old_unions.bytes()
        )

    cdef void drop(self) noexcept nogil:
        self.sets.release()
        self.dense_masks.release()
        self.arena.release()
        memset(self.recent, 0, sizeof(self.recent))
        self.old_unions.release()
        self.differences.release()
        self.dense_leaves.release()
        self.dense_forms.release()

    cdef int prepare(self) except -1 nogil:
        # The set with the id 0 is the empty set, NO_TOKENS.
        return self.sets.pad(1, TokenSet(span(<SetWithCost*>NULL, 0), 0, 0, NO_DENSE, 0, NULL))

    cdef inline bint is_flat(self, TokenSetId tokens) noexcept nogil:
        return self.sets[tokens].word_count != UNKNOWN

    cdef inline bint _is_sparse(self, TokenSetId tokens) noexcept nogil:
        return self.is_flat(tokens) and self.sets[tokens].dense == NO_DENSE

    # The methods below make leaves: sets that hold bits, and have no members.

    cdef TokenSetId of_ranges(self, Span[TokenRange] ranges, bint ascending) except -1 nogil:
        """Returns a leaf with the tokens of these ranges of `Trie.order`, and ignores their costs. The caller may pass
        True for `ascending` only if the ranges are sorted and disjoint."""
        cdef Span[TokenId] order = self.trie.order.view()
        cdef uint32_t* bits = self.work.dense_words.data
        cdef TokenRange each
        cdef TokenId token
        cdef int64_t total = 0
        cdef int done = 0
        for each in ranges:
            total += each.stop - each.start
        self.work.spend(total // 4)
        if total <= self.width // 2:  # So few tokens are quicker to collect without touching a whole mask.
            self._begin()
            for each in ranges:
                for token in order.between(each.start, each.stop):
                    self._add_token(token)
            return self._leaf()
        if ascending and 2 * total > order.size:  # For most of the vocabulary, clearing the gaps is quicker.
            memcpy(bits, self.trie.with_bytes.data, 4 * self.width)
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
        return self._dense_leaf()

    cdef TokenSetId of_ids(self, Span[TokenId] tokens) except -1 nogil:
        cdef TokenId token
        self._begin()
        for token in tokens:
            self._add_token(token)
        return self._leaf()

    cdef TokenSetId up_to_length(self, TokenSetId tokens, int most) except -1 nogil:
        """Returns a leaf with those of `tokens` that have at most `most` characters (by `Trie.lengths`), without
        costs."""
        cdef const uint32_t* bits = self.dense_form(tokens)
        words_at_most(self.work.dense_words.data, self.trie.lengths.data, most, self.width)
        keep_words(self.work.dense_words.data, bits, self.width)
        return self._dense_leaf()

    # Making sets from other sets

    cdef TokenSetId unite(self, Vec[SetWithCost]* members) except -1 nogil:
        """Returns the union of the sets in `members`. A token's cost in it is a member's cost plus the token's cost in
        that member, or the lowest such sum. The vector `members` is reordered and overwritten."""
        cdef SetWithCost member
        cdef TokenSetId previous = NO_TOKENS
        cdef int kept = 0, highest = 0
        members.sort_unique()
        for member in members.view():
            # The members are sorted by set and then by cost, so this keeps each set once, with its lowest cost.
            if member.tokens != previous:
                members.data[kept], previous = member, member.tokens
                kept += 1
        if kept == 0 or kept == 1 and members.data[0].cost == 0:
            return previous
        cdef uint64_t hash = hash_of[SetWithCost](members.data, kept)
        cdef RecentUnion* recent = &self.recent[(hash >> 32) % RECENT_UNIONS]
        cdef Span[SetWithCost] listed = members.view().between(0, kept)
        if recent.hash == <uint32_t>hash and self._has_members(recent.tokens, listed):
            return recent.tokens
        # `previous` is now the newest member. If even that was made over RECENT_UNIONS sets ago, this same union may
        # have been made so long ago that the small cache `recent` has lost it. Only such unions use the table
        # `old_unions`, where a lookup is slow.
        cdef bint is_old = self.sets.size - previous > RECENT_UNIONS
        cdef TokenSetId known = self.old_unions.get(hash >> 1) if is_old else UNKNOWN
        if known != UNKNOWN and self._has_members(known, listed):
            recent[0] = RecentUnion(<uint32_t>hash, known)
            return known
        listed = span(copy_into(&self.arena, listed), kept)
        for member in listed:
            highest = max(highest, plus(member.cost, self.sets[member.tokens].highest_cost))
        self.sets.push(TokenSet(listed, highest, 0, NO_DENSE, UNKNOWN, NULL))
        recent[0] = RecentUnion(<uint32_t>hash, self.sets.size - 1)
        if is_old:
            self.old_unions.put(hash >> 1, recent.tokens)
        return recent.tokens

    cdef inline bint _has_members(self, TokenSetId tokens, Span[SetWithCost] members) noexcept nogil:
        cdef Span[SetWithCost] own = self.sets[tokens].members
        return own.size == members.size and memcmp(own.data, members.data, own.size * sizeof(SetWithCost)) == 0

    cdef TokenSetId within(self, Span[SetWithCost] members, int slack) except -1 nogil:
        """Returns the set of the members' tokens whose cost, including the member's own `cost`, is at most `slack`. The
        result is meant for a mask, and does not keep those costs.

        The search goes down through the unions, the newest set first. A union is always newer than its members, so each
        set is expanded only once, when the cheapest path to it is already known.
        """
        cdef Vec[Reached] todo
        cdef Vec[SetWithCost] kept
        cdef Map[int] lowest  # keyed by token set: the lowest sum of costs on a path to it that was found so far
        cdef SetWithCost opened = SetWithCost(NO_TOKENS, 0), member
        cdef int cost, known
        while True:
            self.work.spend(members.size)
            for member in members:
                cost, known = plus(opened.cost, member.cost), lowest.get(member.tokens)
                if cost <= slack and (known == UNKNOWN or cost < known):
                    lowest.put(member.tokens, cost)
                    if known == UNKNOWN:
                        todo.heap_push(Reached(self.sets.size - member.tokens, member.tokens))
            if todo.size == 0:
                return self.unite(&kept)
            opened.tokens = todo.heap_pop().tokens
            opened.cost = lowest.get(opened.tokens)
            if self.sets[opened.tokens].highest_cost <= slack - opened.cost:
                kept.push(SetWithCost(opened.tokens, 0))
                members.size = 0
            else:
                members = self.sets[opened.tokens].members

    cdef TokenSetId without(self, TokenSetId tokens, TokenSetId unwanted) except -1 nogil:
        """Returns `tokens` minus `unwanted`. All costs in the result are 0, unless `unwanted` is NO_TOKENS. So under a
        budget, apply `within` before this, while the costs are still there."""
        if tokens == NO_TOKENS or unwanted == NO_TOKENS:
            return tokens
        cdef TokenSetId result = self.differences.get(key_of(tokens, unwanted))
        cdef const uint32_t* unwanted_bits
        cdef uint32_t* bits = self.work.dense_words.data
        cdef Word word
        if result == UNKNOWN:
            unwanted_bits = self.dense_form(unwanted) if not self._is_sparse(unwanted) else NULL
            self.write(tokens, self.work.dense_words.data, False)
            if unwanted_bits:
                remove_words(bits, unwanted_bits, self.width)
            else:
                for word in span[Word](self.sets[unwanted].words, self.sets[unwanted].word_count):
                    bits[word.index] &= ~word.bits
            result = self._dense_leaf()
            self.differences.put(key_of(tokens, unwanted), result)
        return result

    cdef int add_without(self, SetWithCost whole, TokenSetId unwanted, Vec[SetWithCost]* members) except -1 nogil:
        """Appends to `members` some sets, each with a cost, whose union is the tokens of `whole` minus `unwanted`.
        Unlike `without`, this keeps the costs: each token costs `whole.cost` plus its cost in `whole.tokens`."""
        cdef SetWithCost member
        if self.sets[whole.tokens].highest_cost == 0:
            return members.push(SetWithCost(self.without(whole.tokens, unwanted), whole.cost))
        for member in self.sets[whole.tokens].members:
            self.add_without(SetWithCost(member.tokens, plus(whole.cost, member.cost)), unwanted, members)
        return 0

    cdef const uint32_t* dense_form(self, TokenSetId tokens) except NULL nogil:
        cdef DenseId dense = self.dense_forms.get(tokens)
        if dense == UNKNOWN:
            self.write(tokens, self.work.dense_words.data, False)
            dense = self._intern_dense()
            self.dense_forms.put(tokens, dense)
        return self.dense_masks[dense].data

    # Writing and reading bits

    cdef inline void write_flat(self, TokenSetId flat, uint32_t* out) noexcept nogil:
        cdef TokenSet tokens = self.sets[flat]
        cdef Word word
        if tokens.dense == NO_DENSE:
            memset(out, 0, 4 * self.width)
        else:
            memcpy(out, self.dense_masks[tokens.dense].data, 4 * self.width)
        for word in span(tokens.words, tokens.word_count):
            out[word.index] |= word.bits

    cdef int write(self, TokenSetId tokens, uint32_t* out, bint adds) except -1 nogil:
        """Writes the set's mask to `out`. With `adds`, the bits that are already set in `out` are kept."""
        cdef Contents contents
        cdef Span[Word] words
        cdef Word word
        if self.is_flat(tokens) and not adds:
            self.write_flat(tokens, out)
            return 0
        self._find_contents(tokens, &contents)
        self._write_dense(contents.dense_masks.view(), out, adds)
        for words in contents.word_lists.view():
            for word in words:
                out[word.index] |= word.bits
        return 0

    cdef void _write_dense(self, Span[DenseId] masks, uint32_t* out, bint adds) noexcept nogil:
        cdef DenseId dense
        if not adds and masks.size:
            memcpy(out, self.dense_masks[masks[0]].data, 4 * self.width)
            masks = masks.skip(1)
        elif not adds:
            memset(out, 0, 4 * self.width)
        for dense in masks:
            add_words(out, self.dense_masks[dense].data, self.width)

    cdef int _find_contents(self, TokenSetId tokens, Contents* contents) except -1 nogil:
        cdef Vec[TokenSetId] todo
        cdef const TokenSet* inner
        cdef SetWithCost member
        self.work.visited.reset(self.sets.size)
        todo.push(tokens)
        while todo.size:
            inner = &self.sets[todo.pop()]
            self.work.spend(1 + max(inner.word_count, 0) // 8)
            if inner.word_count == UNKNOWN:
                for member in inner.members:
                    if self.work.visited.mark(member.tokens):
                        todo.push(member.tokens)
            if inner.word_count > 0:
                contents.word_lists.push(span[Word](inner.words, inner.word_count))
            if inner.dense != NO_DENSE:
                contents.dense_masks.push(inner.dense)
        contents.dense_masks.sort_unique()
        return self.work.spend(contents.dense_masks.size * self.width // 64)

    cdef inline int use(self, TokenSetId tokens) except -1 nogil:
        """Counts one use of a union that is not flat yet, and flattens it at USES_TO_FLATTEN uses, so that it is
        quicker to write from then on. It does nothing for a flat set."""
        cdef TokenSet* used = &self.sets[tokens]
        if used.word_count == UNKNOWN:
            used.uses += 1
            if used.uses >= USES_TO_FLATTEN:
                self.flatten(tokens)
        return 0

    cdef int flatten(self, TokenSetId tokens) except -1 nogil:
        cdef Contents contents
        cdef Span[Word] words
        cdef Word word
        cdef DenseId dense = NO_DENSE
        cdef const uint32_t* covered
        if self.is_flat(tokens):
            return 0
        self._find_contents(tokens, &contents)
        if contents.dense_masks.size == 1:
            dense = contents.dense_masks[0]
        elif contents.dense_masks.size:
            self._write_dense(contents.dense_masks.view(), self.work.dense_words.data, False)
            dense = self._intern_dense()
        covered = self.dense_masks[dense].data if dense != NO_DENSE else self.work.mask_words.data
        self._begin()
        for words in contents.word_lists.view():
            for word in words:
                self._add_word(word.index, word.bits & ~covered[word.index])
        return self._store(dense, &self.sets[tokens])

    cdef bint holds(self, TokenSetId flat, TokenId token) noexcept nogil:
        cdef TokenSet tokens = self.sets[flat]
        cdef Word word
        for word in span(tokens.words, tokens.word_count):
            if word.index == <uint32_t>token >> 5 and word.bits >> (token & 31) & 1:
                return True
        return tokens.dense != NO_DENSE and has_bit(self.dense_masks[tokens.dense].data, token)

    # The methods below build a set's bits in the workspace's scratch memory. Bits are either collected word by word in
    # `work.mask_words`, which `_begin` clears, or written as a whole mask to `work.dense_words`. The first way is
    # quicker if most words stay zero.

    cdef inline void _begin(self) noexcept nogil:
        while self.work.touched_words.size:
            self.work.mask_words[self.work.touched_words.pop()] = 0

    cdef inline void _add_token(self, TokenId token) noexcept nogil:
        self._add_word(token >> 5, <uint32_t>1 << (token & 31))

    cdef inline void _add_word(self, int index, uint32_t bits) noexcept nogil:
        # `touched` lists the indexes of the nonzero words in `mask_words`. To avoid a branch, `index` is always written
        # just past the list's end, but the list grows to include it only if the word goes from zero to nonzero.
        cdef Vec[int]* touched = &self.work.touched_words
        cdef uint32_t* word = &self.work.mask_words[index]
        touched.data[touched.size] = index
        touched.size += (word[0] == 0) & (bits != 0)
        word[0] |= bits

    cdef int _store(self, DenseId dense, TokenSet* flat) except -1 nogil:
        """Gives `flat` its bits: the mask `dense` (unless that is NO_DENSE), plus the words that `_add_word` has
        collected since `_begin`. If those are over a quarter of a mask's words, both are merged into one dense mask."""
        cdef Span[int] touched = self.work.touched_words.view()
        cdef int i
        if touched.size > self.width // 4:
            memcpy(self.work.dense_words.data, self.work.mask_words.data, 4 * self.width)
            if dense != NO_DENSE:
                add_words(self.work.dense_words.data, self.dense_masks[dense].data, self.width)
            flat.dense, flat.word_count = self._intern_dense(), 0
            return 0
        if touched.size:
            flat.words = <Word*>self.arena.take(touched.size * sizeof(Word))
            for i in range(touched.size):
                flat.words[i] = Word(touched[i], self.work.mask_words[touched[i]])
        flat.dense, flat.word_count = dense, touched.size
        return 0

    cdef TokenSetId _leaf(self) except -1 nogil:
        """Returns a leaf with the bits that `_add_word` has collected since `_begin`, or NO_TOKENS for no bits."""
        cdef TokenSet leaf = self.sets[NO_TOKENS]
        if self.work.touched_words.size == 0:
            return NO_TOKENS
        self._store(NO_DENSE, &leaf)
        self.sets.push(leaf)
        return self.sets.size - 1

    cdef TokenSetId _dense_leaf(self) except -1 nogil:
        """Returns a leaf with the bits that are in the scratch mask `work.dense_words`, or NO_TOKENS if none is set."""
        cdef const uint32_t* bits = self.work.dense_words.data
        cdef int i, count = 0
        for i in range(self.width):
            count += bits[i] != 0
        if count <= self.width // 8:  # So few words take less memory as a list.
            self._begin()
            for i in range(self.width):
                self._add_word(i, bits[i])
            return self._leaf()
        cdef DenseId dense = self._intern_dense()
        if not self.dense_leaves.has(dense):
            self.sets.push(TokenSet(span(<SetWithCost*>NULL, 0), 0, 0, dense, 0, NULL))
            self.dense_leaves.put(dense, self.sets.size - 1)
        return self.dense_leaves.get(dense)

    cdef DenseId _intern_dense(self) except -1 nogil:
        self.work.spend(self.width // 16)
        return self.dense_masks.intern(self.work.dense_words.view())
