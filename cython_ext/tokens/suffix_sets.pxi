# A *suffix set* is a set of tokens, each with the offset up to which it has been read.
#
# Inside a string, the tokens `",` and `"]` both leave the terminal after one byte. They form a suffix set at offset 1,
# and what may follow the string decides whether they are allowed. A mask is made by passing suffix sets from terminal
# to terminal.
#
# A suffix set is stored as a sorted list of *entries*. An entry is a subtree of the token trie, with one offset for all
# its tokens. The offset is less than the depth of the subtree's root, so those tokens all have the same next byte. (One
# entry of EVERY_TOKEN is only a placeholder; see `prepare`.)

cdef extern from *:
    ctypedef int SuffixSetId "ID(SuffixSet)"
    ctypedef int EntryListId "ID(EntryList)"

# An `Entry` is a subtree of the trie with an offset, packed into one integer. From the high bits down it holds: the
# byte that its tokens have at the offset (8 bits), so that entries sort by that byte; a flag that limits the entry to
# the tokens that end exactly at its node (1 bit); the trie node (31 bits); the offset (11 bits); and the node's depth
# (11 bits). Eleven bits are enough for MAX_TOKEN_BYTES.
ctypedef int64_t Entry

cdef enum:  # suffix sets with fixed ids
    NO_SUFFIXES = 0
    EVERY_TOKEN = 1  # all the tokens that have bytes, at offset 0

cdef enum:
    # From about this many entries on, a radix sort is quicker than a comparison sort.
    WORTH_RADIX_SORT = 512


cdef inline Entry make_entry(int next_byte, TrieNodeId node, int offset, int depth) noexcept nogil:
    """Packs an `Entry` for the tokens of the subtree at `node`, which lies `depth` bytes below the root. They have been
    read up to `offset`, and `next_byte` is their byte at that offset."""
    return <int64_t>next_byte << 54 | <int64_t>node << 22 | offset << 11 | depth


cdef inline Entry without_descendants(Entry entry) noexcept nogil:
    """Returns the entry restricted to the tokens that end exactly at its node."""
    return entry | <int64_t>1 << 53


cdef inline bint has_descendants(Entry entry) noexcept nogil:
    return not entry >> 53 & 1


cdef inline int entry_byte(Entry entry) noexcept nogil:
    return <int>(entry >> 54)


cdef inline TrieNodeId entry_node(Entry entry) noexcept nogil:
    return <int>(entry >> 22 & 0x7FFFFFFF)


cdef inline int entry_offset(Entry entry) noexcept nogil:
    return entry >> 11 & 0x7FF


cdef inline int entry_depth(Entry entry) noexcept nogil:
    return entry & 0x7FF


cdef int sort_entries(Vec[Entry]* entries) except -1 nogil:
    if entries.size < WORTH_RADIX_SORT:
        entries.sort()
    else:
        radix_sort(span(<int64_t*>entries.data, entries.size))
    entries.drop_repeats()
    return 0


cdef struct SuffixSet:
    EntryListId entries
    # In a grammar whose Earley parser carries contexts (see grammar/carried_contexts.pxi): the context that the
    # terminal before these suffixes left. Otherwise, and for a set that `in_context` has not marked, it is NO_CONTEXT.
    ContextId context


@cython.final
cdef class SuffixSets:
    cdef Trie trie
    cdef Workspace work
    cdef Interner[Entry] entry_lists
    cdef Numbering[SuffixSet] suffix_sets
    cdef Vec[ByteSet] next_bytes  # for each suffix set, the bytes that its suffixes begin with
    # Keyed by suffix set: another suffix set that has all its entries and more, if `note_if_subset` has recorded one.
    # The Earley parser uses this to skip a set of exits when it has already handled the larger set.
    cdef Map[SuffixSetId] supersets

    def __init__(self, Trie trie, Workspace work):
        self.trie, self.work = trie, work

    cdef size_t bytes(self) noexcept nogil:
        return self.entry_lists.bytes() + self.suffix_sets.bytes() + self.next_bytes.bytes() + self.supersets.bytes()

    cdef void drop(self) noexcept nogil:
        self.entry_lists.release()
        self.suffix_sets.release()
        self.next_bytes.release()
        self.supersets.release()

    cdef inline bint is_prepared(self) noexcept nogil:
        return self.next_bytes.size > EVERY_TOKEN

    cdef int prepare(self) except -1 nogil:
        cdef Vec[Entry] entries
        cdef int child
        self.of_entries(&entries)  # The empty set is made first, so it gets the id NO_SUFFIXES.
        for child in range(1, 1 + self.trie.nodes[ROOT].children):
            entries.push(make_entry(self.trie.labels[child], child, 0, 1))
        # This entry is a placeholder, which no walk follows. It only puts the marker byte NAMED_TOKEN into the
        # `next_bytes` of EVERY_TOKEN, so that a terminal that is a named token is tried at the start of a token.
        entries.push(make_entry(NAMED_TOKEN, ROOT, 0, 0))
        return self.of_entries(&entries)  # This second set gets the id EVERY_TOKEN.

    cdef inline Span[Entry] entries_of(self, SuffixSetId suffixes) noexcept nogil:
        return self.entry_lists[self.suffix_sets[suffixes].entries]

    cdef inline ContextId context_of(self, SuffixSetId suffixes) noexcept nogil:
        return self.suffix_sets[suffixes].context

    cdef SuffixSetId of_entries(self, Vec[Entry]* entries) except -1 nogil:
        cdef Entry entry
        self.work.spend(4 * entries.size)
        sort_entries(entries)
        # Reserve first, so that a failed allocation cannot leave a suffix set without its `next_bytes`.
        self.next_bytes.reserve(self.suffix_sets.count() + 1)
        cdef SuffixSetId suffixes = self.suffix_sets.intern(
            SuffixSet(self.entry_lists.intern(entries.view()), NO_CONTEXT)
        )
        if suffixes == self.next_bytes.size:
            self.next_bytes.push(no_bytes())
            for entry in entries.view():
                add_byte(&self.next_bytes[suffixes], entry_byte(entry))
        return suffixes

    cdef int note_if_subset(self, SuffixSetId part, SuffixSetId whole) except -1 nogil:
        """Sets `supersets[part]` to `whole` if the entries of `part` are a proper subset of those of `whole`. Otherwise
        it does nothing.

        Such subsets are common for a terminal that can end anywhere and follow itself, such as /[a-z]+/ in a list: the
        exits of each repetition are a subset of those of the one before.
        """
        cdef Span[Entry] entries = self.entries_of(whole)
        cdef Entry entry
        cdef int i = 0
        if self.entries_of(part).size >= entries.size:
            return 0
        for entry in self.entries_of(part):
            while i < entries.size and entries[i] < entry:
                i += 1
            if i == entries.size or entries[i] != entry:
                return 0
        return self.supersets.put(part, whole)

    cdef inline SuffixSetId in_context(self, SuffixSetId suffixes, ContextId context) except -1 nogil:
        if context == self.context_of(suffixes):
            return suffixes
        self.next_bytes.reserve(self.suffix_sets.count() + 1)
        cdef SuffixSetId result = self.suffix_sets.intern(SuffixSet(self.suffix_sets[suffixes].entries, context))
        if result == self.next_bytes.size:
            self.next_bytes.push(self.next_bytes[suffixes])
        return result
