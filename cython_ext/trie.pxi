# The text tokens of a vocabulary as a trie. It never changes once built.
#
# `order` lists the tokens by their bytes, so each subtree is one range of it, which begins with the tokens that
# end at its node. A node's children are adjacent, in the order of their bytes.

cdef enum:  # What lies below a node that is between characters, beside WIDE_WORD and WIDE_OTHER characters
    HAS_MALFORMED = 4  # bytes that no UTF-8 text continues with
    HAS_RAGGED = 8  # a token that ends inside a character


cdef struct TrieNode:
    uint64_t below[2]  # the ASCII bytes below it
    int first_child
    int start, stop  # its range of `order`
    uint16_t children
    uint8_t height  # the longest path down; 255 for any from there up
    uint8_t flags


@cython.final
cdef class Trie:
    cdef int size, words  # token ids, and the 32-bit words that hold a bit for each
    cdef int longest
    cdef Vec[uint8_t] text
    cdef Vec[int] offsets  # [size + 1] into `text`; a token that is not text has no bytes
    cdef Vec[int] order
    cdef Vec[TrieNode] nodes  # the root is 0
    cdef Vec[uint8_t] labels  # parallel to `nodes`: the byte that leads there
    cdef Vec[uint32_t] text_tokens  # [words] the mask of all of `order`
    cdef Vec[int] alphabet  # the bounds of the characters that tokens can spell
    cdef Vec[int] words_beyond_ascii  # the WIDE_WORD characters, ascending
    cdef Vec[int64_t] ragged  # ascending: (a place in `order`, the bytes that its token's last character lacks)

    def __init__(self, tokens):
        cdef Vec[uint8_t] kinds
        cdef Vec[int64_t] keys
        cdef TrieNode root
        self._read(tokens)
        self._survey(&kinds)
        memset(&root, 0, sizeof(root))
        root.stop = self.order.size
        self.nodes.push(root)
        self.labels.push(0)
        keys.pad(self.order.size, 0)
        with nogil:
            self._build(0, 0, keys.data, kinds.data)
            self._list_ragged(kinds.data)

    cdef inline const uint8_t* bytes_of(self, int token) noexcept nogil:
        return self.text.data + self.offsets[token]

    cdef inline int length_of(self, int token) noexcept nogil:
        return self.offsets[token + 1] - self.offsets[token]

    cdef inline int own_stop(self, const TrieNode* node) noexcept nogil:
        """Where the tokens that end at the node stop in `order`."""
        return self.nodes[node.first_child].start if node.children else node.stop

    cdef inline bint is_token(self, int node) noexcept nogil:
        return self.own_stop(&self.nodes[node]) > self.nodes[node].start

    cdef inline int child(self, int node, uint8_t byte) noexcept nogil:
        """The child along `byte`, or 0."""
        cdef const TrieNode* parent = &self.nodes[node]
        cdef int index = first_byte_from(self.labels.data + parent.first_child, parent.children, byte)
        if index < parent.children and self.labels[parent.first_child + index] == byte:
            return parent.first_child + index
        return 0

    cdef int token_of(self, bytes text) noexcept:
        """The first token with just these bytes, or -1."""
        cdef int node = 0
        cdef uint8_t byte
        for byte in text:
            node = self.child(node, byte)
            if node == 0:
                break
        return self.order[self.nodes[node].start] if self.is_token(node) else -1

    cdef int _read(self, tokens) except -1:
        self.offsets.push(0)
        for token in tokens:
            if token is not None:
                if not isinstance(token, bytes):
                    raise ArgumentTypeError(f"token {self.size} must be bytes or None; got {type(token).__name__}")
                if len(<bytes>token) > MAX_TOKEN_BYTES:
                    raise LimitExceeded(f"token {self.size} is past the limit on a token's bytes ({MAX_TOKEN_BYTES:,})")
                self.text.extend(<const uint8_t*><char*>token, len(<bytes>token))
            self.offsets.push(self.text.size)
            self.words = self.size // 32 + 1
            self.text_tokens.pad(self.words, 0)
            if self.length_of(self.size):
                self.order.push(self.size)
                self.text_tokens[self.words - 1] |= <uint32_t>1 << (self.size & 31)
                self.longest = max(self.longest, self.length_of(self.size))
            self.size += 1
        return 0

    cdef int _survey(self, Vec[uint8_t]* kinds) except -1 nogil:
        """Finds the alphabet, and for each byte of `text` the flags of the character that it is part of."""
        cdef Vec[uint32_t] whole  # characters that stand whole in some token
        cdef ByteSet loose = no_bytes()  # bytes that stand outside whole characters
        cdef const uint8_t* text = self.text.data
        cdef int token, end, start, partial, code, kind, stop = 0
        whole.pad(CODE_POINTS // 32, 0)
        for token in range(self.size):
            end = self.offsets[token + 1]
            while stop < end:
                start, stop = stop, stop + 1
                partial = text[start] << 4 | 4 if text[start] < 128 else open_char(text[start])
                while partial & 3 and stop < end and extend_char(partial, text[stop]):
                    partial, stop = extend_char(partial, text[stop]), stop + 1
                if partial and not partial & 3:
                    code = partial >> 4
                    whole[code >> 5] |= <uint32_t>1 << (code & 31)
                    kind = 0 if code < 128 else WIDE_WORD if is_word(code) else WIDE_OTHER
                else:
                    kind = WIDE_OTHER | (HAS_RAGGED if partial and stop == end else HAS_MALFORMED)
                    for code in range(start, stop):
                        add_byte(&loose, text[code])
                kinds.pad(stop, kind)
        for start in range(128, CODE_POINTS, 32):
            for code in range(start, start + 32 if whole[start >> 5] else 0):
                if whole[code >> 5] >> (code & 31) & 1 and is_word(code):
                    self.words_beyond_ascii.push(code)
        return self._find_alphabet(whole.data, &loose)

    cdef int _find_alphabet(self, const uint32_t* whole, const ByteSet* loose) except -1 nogil:
        # The characters of one block of 64 differ only in their last byte.
        cdef uint64_t spelled
        cdef int block, bit, shift
        cdef bint pieced
        for block in range(CODE_POINTS // 64):
            pieced = block >= 2 and has_byte(loose, lead_byte(64 * block))
            for shift in range(continuations_of(64 * block) - 1):
                pieced &= has_byte(loose, 0x80 | block >> 6 * shift & 0x3F)
            spelled = whole[2 * block] | <uint64_t>whole[2 * block + 1] << 32 | (loose.words[2] if pieced else 0)
            if spelled != (~<uint64_t>0 if self.alphabet.size & 1 else 0):
                for bit in range(64):
                    if <int>(spelled >> bit & 1) != self.alphabet.size & 1:
                        self.alphabet.push(64 * block + bit)
        return self.alphabet.push(CODE_POINTS) if self.alphabet.size & 1 else 0

    cdef int _build(self, int index, int depth, int64_t* keys, const uint8_t* kinds) except -1 nogil:
        """Sorts the node's range by the byte at `depth` and builds what is below."""
        cdef TrieNode node = self.nodes[index], child
        cdef int i, token, label
        for i in range(node.start, node.stop):
            token = self.order[i]
            keys[i] = pair(self.bytes_of(token)[depth] + 1 if self.length_of(token) > depth else 0, token)
        sort(keys + node.start, keys + node.stop)
        memset(&child, 0, sizeof(child))
        node.first_child = self.nodes.size
        for i in range(node.start, node.stop):
            self.order[i] = tail(keys[i])
            if head(keys[i]) == 0:
                continue
            if i == node.start or head(keys[i]) != head(keys[i - 1]):
                child.start = i
                self.nodes.push(child)
                self.labels.push(head(keys[i]) - 1)
            self.nodes[self.nodes.size - 1].stop = i + 1
            node.flags |= kinds[self.offsets[tail(keys[i])] + depth]
        node.children = self.nodes.size - node.first_child
        for i in range(node.first_child, node.first_child + node.children):
            self._build(i, depth + 1, keys, kinds)
            child, label = self.nodes[i], self.labels[i]
            node.below[0] |= child.below[0]
            node.below[1] |= child.below[1]
            node.height = max(node.height, min(child.height + 1, 255))
            node.flags |= child.flags
            if label < 128:
                node.below[label >> 6] |= <uint64_t>1 << (label & 63)
        self.nodes[index] = node
        return 0

    cdef int _list_ragged(self, const uint8_t* kinds) except -1 nogil:
        cdef int i, last, lead
        for i in range(self.order.size):
            lead = last = self.offsets[self.order[i] + 1] - 1
            if kinds[last] & HAS_RAGGED:
                while self.text[lead] & 0xC0 == 0x80:
                    lead -= 1
                self.ragged.push(pair(i, (open_char(self.text[lead]) & 3) - (last - lead)))
        return 0
