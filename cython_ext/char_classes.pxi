# Sets of characters, and the partitions that a few such sets make of Unicode.
#
# A class is an interned, ascending list of bounds: start, stop, start, stop... It holds no surrogate.

cdef enum:
    NO_CHARS = 0
    ALL_CHARS = 1

cdef enum:  # The kinds of character beyond ASCII
    WIDE_WORD = 1  # word characters that stand whole in some token
    WIDE_OTHER = 2  # any character at all

# Examples and forced endings are written with the earliest character that will do.
cdef const char* PREFERRED = (
    b"abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ .,;:)]}\"'-_/+*=<>([{!?@#$%&|^~`\\\n\t\r"
)


cdef struct Partition:
    # Two characters are in one block if each class holds both or neither. Block 0 is in no class;
    # the others are numbered in the order in which their samples are preferred.
    int blocks
    int* samples  # [blocks] the most preferred character of each
    uint64_t* members  # [2 * blocks] the ASCII characters of each
    uint8_t ascii[128]  # the block of each ASCII character
    int segments
    int* starts  # [segments + 1] ascending, from 0 to CODE_POINTS
    int* owners  # [segments] the block of each
    uint8_t* wide  # [blocks] which WIDE kinds of character each holds; NULL until asked for
    int classes  # the list that it was made from
    ByteSet first  # the first bytes of the characters in any class


cdef inline int segment_of(const Partition* partition, int code) noexcept nogil:
    return first_from(partition.starts, partition.segments, code + 1) - 1


cdef inline int block_of(const Partition* partition, int code) noexcept nogil:
    if code < 128:
        return partition.ascii[code]
    return partition.owners[segment_of(partition, code)]


cdef void add_lead_bytes(ByteSet* leads, int start, int stop) noexcept nogil:
    cdef int byte
    for byte in range(lead_byte(start), lead_byte(stop - 1) + 1):
        if byte < 0x80 or byte >= 0xC2:
            add_byte(leads, byte)


@cython.final
cdef class CharClasses:
    cdef Interner[int] bounds
    cdef Interner[int] lists  # of classes; the index into `partitions`
    cdef Vec[Partition*] partitions
    cdef Arena arena
    cdef Vec[int] words  # the WIDE_WORD characters, ascending
    cdef int singles[128]  # the class of one ASCII character
    cdef uint8_t preference[128]  # ASCII, most preferred first
    cdef uint8_t ranks[256]  # of each byte: its place in `preference`, or itself

    def __cinit__(self):
        cdef int[4] scalars = [0, FIRST_SURROGATE, AFTER_SURROGATES, CODE_POINTS]
        cdef int code
        self.bounds.intern(scalars, 0)
        self.bounds.intern(scalars, 4)
        for code, preferred in enumerate(dict.fromkeys([*<bytes>PREFERRED, *range(128)])):
            self.singles[code] = self.span(code, code + 1)
            self.preference[code] = preferred
            self.ranks[preferred], self.ranks[128 + code] = code, 128 + code

    cdef bint prefers(self, const uint8_t* text, const uint8_t* other, int size) noexcept nogil:
        """Between two UTF-8 texts with as many characters; `size` is the first one's bytes."""
        cdef int i
        for i in range(size):
            if text[i] != other[i]:
                return self.ranks[text[i]] < self.ranks[other[i]]
        return False

    cdef size_t bytes(self) noexcept nogil:
        return self.bounds.bytes() + self.lists.bytes() + self.partitions.bytes() + self.arena.bytes()

    cdef int span(self, int start, int stop) except -1 nogil:
        cdef int[2] bounds = [start, stop]
        return self.bounds.intern(bounds, 2)

    cdef inline int single(self, int code) except -1 nogil:
        return self.singles[code] if code < 128 else self.span(code, code + 1)

    cdef inline bint holds(self, int members, int code) noexcept nogil:
        return first_from(self.bounds.items(members), self.bounds.length(members), code + 1) & 1

    cdef int combine(self, const int* a, int a_length, int other, int needed) except -1 nogil:
        """The class of the characters that are in `needed` or more of the bounds `a` and the class `other`."""
        cdef Vec[int] result
        cdef const int* b = self.bounds.items(other)
        cdef int i = 0, j = 0, code, b_length = self.bounds.length(other)
        while i < a_length or j < b_length:
            code = a[i] if j == b_length or i < a_length and a[i] < b[j] else b[j]
            while i < a_length and a[i] == code:
                i += 1
            while j < b_length and b[j] == code:
                j += 1
            if ((i & 1) + (j & 1) >= needed) != result.size & 1:
                result.push(code)
        return self.bounds.intern(result.data, result.size)

    cdef int merge(self, int a, int b) except -1 nogil:
        return self.combine(self.bounds.items(a), self.bounds.length(a), b, 1)

    cdef int starting_with(self, const ByteSet* leads) except -1 nogil:
        cdef Vec[int] bounds
        cdef int byte, partial
        for byte in range(256):
            partial = open_char(byte)
            if has_byte(leads, byte) and (byte < 128 or partial):
                bounds.push(partial_start(partial) if partial else byte)
                bounds.push(partial_stop(partial) if partial else byte + 1)
        return self.combine(bounds.data, bounds.size, ALL_CHARS, 2)

    cdef void add_leads(self, ByteSet* leads, int members) noexcept nogil:
        cdef const int* bounds = self.bounds.items(members)
        cdef int i
        for i in range(0, self.bounds.length(members), 2):
            add_lead_bytes(leads, bounds[i], bounds[i + 1])

    cdef Partition* partition(self, Vec[int]* classes) except NULL nogil:
        classes.sort_unique()
        cdef int key = self.lists.intern(classes.data, classes.size)
        cdef Partition* made
        self.partitions.pad(key + 1, NULL)
        if not self.partitions[key]:
            made = self._partition(key)
            self.partitions[key] = made
        return self.partitions[key]

    cdef Partition* _partition(self, int key) except NULL nogil:
        cdef Partition* made = <Partition*>self.arena.take(sizeof(Partition))
        cdef const int* classes = self.lists.items(key)
        cdef Vec[int] starts
        cdef int i
        memset(made, 0, sizeof(Partition))
        made.classes = key
        starts.push(0)
        starts.push(CODE_POINTS)
        for i in range(self.lists.length(key)):
            starts.extend(self.bounds.items(classes[i]), self.bounds.length(classes[i]))
            self.add_leads(&made.first, classes[i])
        starts.sort_unique()
        made.segments = starts.size - 1
        made.starts = <int*>self.arena.take(2 * starts.size * sizeof(int))
        made.owners = made.starts + starts.size
        memcpy(made.starts, starts.data, starts.size * sizeof(int))
        self._number_blocks(made, self._refine(made))
        return made

    cdef const uint8_t* wide_kinds(self, Partition* partition) except NULL nogil:
        if partition.wide:
            return partition.wide
        cdef uint8_t* wide = <uint8_t*>self.arena.take(partition.blocks)
        cdef int segment, word = 0
        memset(wide, 0, partition.blocks)
        for segment in range(segment_of(partition, 128), partition.segments):
            if partition.starts[segment] == FIRST_SURROGATE and partition.starts[segment + 1] == AFTER_SURROGATES:
                continue
            wide[partition.owners[segment]] |= WIDE_OTHER
            word += first_from(self.words.data + word, self.words.size - word, partition.starts[segment])
            if word < self.words.size and self.words[word] < partition.starts[segment + 1]:
                wide[partition.owners[segment]] |= WIDE_WORD
        partition.wide = wide
        return wide

    cdef int _refine(self, Partition* made) except -1 nogil:
        """Labels the segments so that equal labels mean the same classes. Returns a bound on the labels."""
        cdef Vec[int64_t] successor  # of each label: the class that last split it, and its part inside that class
        cdef const int* classes = self.lists.items(made.classes)
        cdef const int* bounds
        cdef int members, i, j, segment, label
        memset(made.owners, 0, made.segments * sizeof(int))
        successor.push(0)
        for i in range(self.lists.length(made.classes)):
            members = classes[i]
            bounds = self.bounds.items(members)
            for j in range(0, self.bounds.length(members), 2):
                segment = segment_of(made, bounds[j])
                while made.starts[segment] < bounds[j + 1]:
                    label = made.owners[segment]
                    if head(successor[label]) != members:
                        successor[label] = pair(members, successor.size)
                        successor.push(0)
                    made.owners[segment] = tail(successor[label])
                    segment += 1
        return successor.size

    cdef int _number_blocks(self, Partition* made, int labels) except -1 nogil:
        cdef Vec[int] block, samples
        cdef int[128] ascii_labels
        cdef int i, code, label, segment = 0
        block.pad(labels, 0)
        samples.push(0)
        for code in range(128):
            segment += made.starts[segment + 1] == code
            ascii_labels[code] = made.owners[segment]
        for i in range(128):
            code = self.preference[i]
            label = ascii_labels[code]
            if label and not block[label]:
                block[label] = samples.size
                samples.push(code)
            made.ascii[code] = block[label]
        for segment in range(made.segments):
            label = made.owners[segment]
            if label and not block[label]:
                block[label] = samples.size
                samples.push(made.starts[segment])
            made.owners[segment] = block[label]
        made.blocks = samples.size
        made.samples = <int*>self.arena.take(samples.size * sizeof(int))
        memcpy(made.samples, samples.data, samples.size * sizeof(int))
        made.members = <uint64_t*>self.arena.take(2 * made.blocks * sizeof(uint64_t))
        memset(made.members, 0, 2 * made.blocks * sizeof(uint64_t))
        for code in range(128):
            made.members[2 * made.ascii[code] + (code >> 6)] |= <uint64_t>1 << (code & 63)
        return 0
