# Sets of characters, and the partitions of Unicode that a few such sets make.
#
# A *class* is a set of characters, stored as an interned, ascending list of the bounds of half-open ranges: start,
# stop, start, stop... It holds no surrogate.
#
# The classes [a-z] and [x-z0-9] make a *partition* with four *blocks*: a to w, x to z, the digits, and all the rest.
# A regex state treats the characters of one block alike, so it needs only one transition for each block.

cdef extern from *:
    ctypedef int ClassId "ID(Class)"
    ctypedef int ClassListId "ID(ClassList)"

cdef enum:  # the fixed ClassIds of the empty class, and of the class of all characters
    NO_CHARS = 0
    ALL_CHARS = 1

# Two kinds of non-ASCII character. A block or a trie node has a kind's flag if it may hold some of that kind, and a
# state's uniform or safe characters have it only if they include all. So flags can show that one set is within another.
cdef enum:
    NON_ASCII_WORD = 1  # a non-ASCII word character (\w) whose bytes all appear together in some token
    # The flag for every non-ASCII character that is not a NON_ASCII_WORD. For a block it is an overestimate:
    # `CharClasses.non_ascii_kinds` sets it on any block that has a non-ASCII character, of either kind.
    NON_ASCII_OTHER = 2

# ASCII characters in order of preference. Where the core makes up a shortest text, and several characters would do, it
# takes the one that comes first here.
cdef const char* PREFERRED = (
    b"abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ .,;:)]}\"'-_/+*=<>([{!?@#$%&|^~`\\\n\t\r"
)


cdef struct CharPartition:
    # The number of blocks. Block 0 has the characters that are in no class. The others are sorted by their `samples`,
    # best first for a text that the core makes up: in the order of PREFERRED, with non-ASCII samples last.
    int blocks
    # For each block, the one character that is used to compute the whole block's transition: its first ASCII character
    # in the order of PREFERRED, or else its lowest character. Block 0 always leads to DEAD, so its entry is a dummy.
    int* samples
    AsciiSet* ascii_members  # for each block, its ASCII characters
    uint8_t block_of_ascii[128]
    # The number of *segments*. Cutting Unicode at every start and stop of the classes' ranges gives the segments, so
    # each is a range of characters that lies within one block.
    int segments
    int* starts  # the first character of each segment, ascending from 0, followed by one more entry, CODE_POINTS
    int* block_of_segment  # for each segment, the block that it lies in
    # For each block, the kinds of non-ASCII character that it may hold, as the flags NON_ASCII_WORD and
    # NON_ASCII_OTHER. It is NULL until `CharClasses.non_ascii_kinds` computes it.
    uint8_t* non_ascii_kinds
    ClassListId classes  # the classes that the partition was made from
    ByteSet first_bytes  # the first UTF-8 byte of every character that is in some class


cdef struct Refinement:
    # Scratch data for one label in `_label_segments`. That function gives two ranges of characters the same label if
    # they are in the same classes. It takes the classes in turn, and gives new labels to the ranges inside each.
    # `cut_by` is the latest class that held a range with this label, or NO_CHARS if none has. `label_inside` is the
    # label that the ranges inside that class got instead of this one.
    ClassId cut_by
    int label_inside


cdef inline int segment_of(const CharPartition* partition, int code) noexcept nogil:
    return span[int](partition.starts, partition.segments).index_from(code + 1) - 1


cdef inline int block_of(const CharPartition* partition, int code) noexcept nogil:
    if code < 128:
        return partition.block_of_ascii[code]
    return partition.block_of_segment[segment_of(partition, code)]


cdef inline Span[int] blocks_between(const CharPartition* partition, int start, int stop) noexcept nogil:
    """Returns the blocks that hold the characters from `start` up to, but not including, `stop`.

    The list has one entry for each of the partition's segments (ranges of characters) there, so a block may repeat.
    """
    if start >= stop:
        return span[int](partition.block_of_segment, 0)
    cdef int first = segment_of(partition, start), after = first + 1
    if partition.starts[after] < stop:
        after = segment_of(partition, stop - 1) + 1
    return span[int](partition.block_of_segment + first, after - first)


cdef void add_lead_bytes(ByteSet* leads, int start, int stop) noexcept nogil:
    cdef int byte
    for byte in range(lead_byte(start), lead_byte(stop - 1) + 1):
        if byte < 0x80 or byte >= 0xC2:
            add_byte(leads, byte)


@cython.final
cdef class CharClasses:
    cdef Interner[int] bounds  # the bounds of each class, indexed by ClassId
    cdef Interner[ClassId] class_lists
    # The partition that each list of classes makes, indexed by ClassListId; NULL if it has not been computed. The
    # partitions themselves are allocated in `arena`.
    cdef Vec[CharPartition*] partitions
    cdef Arena arena
    cdef Vec[int] non_ascii_words  # the non-ASCII word characters (\w) that appear whole in some token, ascending
    cdef ClassId singles[128]  # for each ASCII character, the class that holds only that character
    # All ASCII characters, in the order in which made-up text prefers them (see PREFERRED)
    cdef uint8_t preference[128]
    # For each byte, its place in the order in which made-up text prefers bytes; lower is better. That is its index in
    # `preference` for an ASCII byte, and its own value for any other.
    cdef uint8_t ranks[256]

    @staticmethod
    cdef CharClasses new(Span[int] non_ascii_words):
        cdef CharClasses self = CharClasses()
        cdef int[4] scalars = [0, FIRST_SURROGATE, AFTER_SURROGATES, CODE_POINTS]
        cdef int code
        self.non_ascii_words.extend(non_ascii_words)
        self.bounds.intern(span(&scalars[0], 0))  # The empty class gets the id NO_CHARS.
        self.bounds.intern(span(&scalars[0], 4))  # The class of everything except surrogates gets the id ALL_CHARS.
        for code, preferred in enumerate(dict.fromkeys([*<bytes>PREFERRED, *range(128)])):
            self.singles[code] = self.between(code, code + 1)
            self.preference[code] = preferred
            self.ranks[preferred], self.ranks[128 + code] = code, 128 + code
        return self

    cdef bint prefers(self, Span[uint8_t] text, const uint8_t* other) noexcept nogil:
        """Returns whether `text` has the more preferred byte (see PREFERRED) where it first differs from `other`.

        Returns False if they are equal. Both must be UTF-8, with the same number of characters.
        """
        cdef int i
        for i in range(text.size):
            if text[i] != other[i]:
                return self.ranks[text[i]] < self.ranks[other[i]]
        return False

    cdef size_t bytes(self) noexcept nogil:
        return self.bounds.bytes() + self.class_lists.bytes() + self.partitions.bytes() + self.arena.bytes()

    # Making and querying classes

    cdef ClassId between(self, int start, int stop) except -1 nogil:
        cdef int[2] bounds = [start, stop]
        return self.bounds.intern(span(&bounds[0], 2))

    cdef inline ClassId single(self, int code) except -1 nogil:
        return self.singles[code] if code < 128 else self.between(code, code + 1)

    cdef inline bint holds(self, ClassId members, int code) noexcept nogil:
        return self.bounds[members].index_from(code + 1) & 1

    cdef ClassId intersection(self, Span[int] bounds, ClassId other) except -1 nogil:
        return self._covered(bounds, self.bounds[other], 2)

    cdef ClassId merge(self, ClassId one, ClassId other) except -1 nogil:
        return self._covered(self.bounds[one], self.bounds[other], 1)

    cdef ClassId _covered(self, Span[int] one, Span[int] other, int needed) except -1 nogil:
        """Returns the union (if `needed` is 1) or the intersection (if 2) of two lists of range bounds, as a class."""
        cdef Vec[int] result
        # The loop visits the bounds of both lists in ascending order, and `i` and `j` count those passed in `one` and
        # in `other`. Starts and stops alternate, so an odd count means that `code` is inside a range of that list.
        cdef int i = 0, j = 0, code
        while i < one.size or j < other.size:
            code = one[i] if j == other.size or i < one.size and one[i] < other[j] else other[j]
            while i < one.size and one[i] == code:
                i += 1
            while j < other.size and other[j] == code:
                j += 1
            if ((i & 1) + (j & 1) >= needed) != result.size & 1:
                result.push(code)
        return self.bounds.intern(result.view())

    cdef ClassId starting_with(self, const ByteSet* leads) except -1 nogil:
        """Returns the class of the characters whose first UTF-8 byte is in `leads`."""
        cdef Vec[int] bounds
        cdef PartialChar partial
        cdef int byte
        for byte in range(256):
            partial = open_char(byte)
            if has_byte(leads, byte) and (byte < 128 or partial):
                bounds.push(partial_start(partial) if partial else byte)
                bounds.push(partial_stop(partial) if partial else byte + 1)
        return self.intersection(bounds.view(), ALL_CHARS)

    cdef void add_first_bytes(self, ByteSet* leads, ClassId members) noexcept nogil:
        cdef Span[int] bounds = self.bounds[members]
        cdef int i
        for i in range(0, bounds.size, 2):
            add_lead_bytes(leads, bounds[i], bounds[i + 1])

    # Computing the partition that a list of classes makes

    cdef CharPartition* partition(self, Vec[ClassId]* classes) except NULL nogil:
        classes.sort_unique()
        cdef ClassListId listed = self.class_lists.intern(classes.view())
        self.partitions.pad(listed + 1, NULL)
        if not self.partitions[listed]:
            self.partitions[listed] = self._new_partition(listed)
        return self.partitions[listed]

    cdef CharPartition* _new_partition(self, ClassListId classes) except NULL nogil:
        cdef CharPartition* made = <CharPartition*>self.arena.take(sizeof(CharPartition))
        cdef Vec[int] starts
        cdef ClassId members
        memset(made, 0, sizeof(CharPartition))
        made.classes = classes
        starts.push(0)
        starts.push(CODE_POINTS)
        for members in self.class_lists[classes]:
            starts.extend(self.bounds[members])
            self.add_first_bytes(&made.first_bytes, members)
        starts.sort_unique()
        made.segments = starts.size - 1
        made.starts = copy_into(&self.arena, starts.view())
        made.block_of_segment = <int*>self.arena.take(made.segments * sizeof(int))
        self._number_blocks(made, self._label_segments(made))
        return made

    cdef int _label_segments(self, CharPartition* made) except -1 nogil:
        """Writes a label for each segment (range of characters) of the partition into `made.block_of_segment`.

        Two segments get the same label if they are in exactly the same classes. Returns the number of labels, some of
        which may be unused.
        """
        cdef Vec[Refinement] refinements  # indexed by label
        cdef Span[int] bounds
        cdef ClassId members
        cdef int i, segment, label
        memset(made.block_of_segment, 0, made.segments * sizeof(int))
        refinements.push(Refinement(NO_CHARS, 0))
        for members in self.class_lists[made.classes]:
            bounds = self.bounds[members]
            for i in range(0, bounds.size, 2):
                segment = segment_of(made, bounds[i])
                while made.starts[segment] < bounds[i + 1]:
                    label = made.block_of_segment[segment]
                    if refinements[label].cut_by != members:
                        refinements[label] = Refinement(members, refinements.size)
                        refinements.push(Refinement(NO_CHARS, 0))
                    made.block_of_segment[segment] = refinements[label].label_inside
                    segment += 1
        return refinements.size

    cdef int _number_blocks(self, CharPartition* made, int labels) except -1 nogil:
        """Replaces the labels that `_label_segments` left in `block_of_segment` with the numbers of blocks.

        It also fills in `blocks`, `samples`, `ascii_members` and `block_of_ascii`.
        """
        cdef Vec[int] block_of_label, samples
        cdef int[128] ascii_labels
        cdef int i, code, label, segment = 0
        block_of_label.pad(labels, 0)
        samples.push(0)
        for code in range(128):
            segment += made.starts[segment + 1] == code
            ascii_labels[code] = made.block_of_segment[segment]
        for i in range(128):
            code = self.preference[i]
            label = ascii_labels[code]
            if label and not block_of_label[label]:
                block_of_label[label] = samples.size
                samples.push(code)
            made.block_of_ascii[code] = block_of_label[label]
        for segment in range(made.segments):
            label = made.block_of_segment[segment]
            if label and not block_of_label[label]:
                block_of_label[label] = samples.size
                samples.push(made.starts[segment])
            made.block_of_segment[segment] = block_of_label[label]
        made.blocks = samples.size
        made.samples = copy_into(&self.arena, samples.view())
        made.ascii_members = <AsciiSet*>self.arena.take(made.blocks * sizeof(AsciiSet))
        memset(made.ascii_members, 0, made.blocks * sizeof(AsciiSet))
        for code in range(128):
            add_ascii(&made.ascii_members[made.block_of_ascii[code]], code)
        return 0

    cdef const uint8_t* non_ascii_kinds(self, CharPartition* partition) except NULL nogil:
        if partition.non_ascii_kinds:
            return partition.non_ascii_kinds
        cdef uint8_t* kinds = <uint8_t*>self.arena.take(partition.blocks)
        cdef Span[int] later_words = self.non_ascii_words.view()
        cdef int segment
        memset(kinds, 0, partition.blocks)
        for segment in range(segment_of(partition, 128), partition.segments):
            if partition.starts[segment] == FIRST_SURROGATE and partition.starts[segment + 1] == AFTER_SURROGATES:
                continue
            kinds[partition.block_of_segment[segment]] |= NON_ASCII_OTHER
            later_words = later_words.skip(later_words.index_from(partition.starts[segment]))
            if later_words.size and later_words[0] < partition.starts[segment + 1]:
                kinds[partition.block_of_segment[segment]] |= NON_ASCII_WORD
        partition.non_ascii_kinds = kinds
        return kinds
