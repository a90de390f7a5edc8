# The tokens of a vocabulary that have bytes, as a trie. The trie never changes once it is built.
#
# `order` lists the tokens sorted by their bytes. So each subtree is one range of `order`, and the range begins with the
# tokens that end at the subtree's root. If `order` is `a`, `an`, `at`, `b`, the node for "a" has the first three. A
# node's children are adjacent in `nodes`, sorted by their bytes.
#
# A *text token* has bytes and is not a stop token. A stop token may have bytes too, such as a line break. Each request
# to a server can name its own, so no new trie is built for them: `with_stop_tokens` borrows the arrays of the whole
# vocabulary's trie, and lists them in `text_stops`. They stay in `order`, so token sets may hold them, and each
# sequence removes them from its masks. Code that tokenizes a text avoids them by asking `is_token` or `is_text`.

cdef extern from *:
    ctypedef int TokenId "ID(Token)"
    ctypedef int TrieNodeId "ID(TrieNode)"

cdef enum:
    # A vocabulary with a token of more bytes than this is refused. Walks of the trie recurse once for each byte, so the
    # limit also bounds their use of the C stack.
    MAX_TOKEN_BYTES = 1024
    # The id of the root node; `Trie.child` also returns it for "no such child", since the root is nobody's child.
    ROOT = 0
    # The cap on `TrieNode.height` and on the entries of `Trie.lengths`, which are stored in one byte each. A stored
    # value of TALL means "255 or more".
    TALL = 255
    # While the trie is built, tokens are sorted by their byte at some depth. A token that ends before that byte gets
    # this value in its place, so that it sorts first.
    ENDS_HERE = -1

# Bits of `TrieNode.flags`, which also has NON_ASCII_WORD and NON_ASCII_OTHER (see regex/char_classes.pxi). The flags
# say what occurs below the node. They are meaningful only if the node is not in the middle of a UTF-8 character.
cdef enum:
    HAS_MALFORMED = 4  # Some token has bytes below the node that are not valid UTF-8.
    HAS_UNFINISHED = 8  # Some token below the node ends in the middle of a UTF-8 character.


cdef struct TrieNode:
    AsciiSet ascii_below  # the ASCII characters that occur anywhere below the node
    TrieNodeId first_child
    int start, stop  # The tokens that end at this node or below it are `Trie.order[start:stop]`.
    uint16_t children
    uint8_t height  # the number of bytes on the longest path from this node down to a leaf, capped at TALL (255)
    uint8_t flags


cdef struct UnfinishedToken:
    int place  # the token's index in `Trie.order`
    int missing_bytes  # how many bytes the token's last character lacks


cdef struct TokenByByte:
    int next_byte  # the token's byte at the depth that `_build` is sorting by, or ENDS_HERE if it is too short
    TokenId token


cdef ByteSet blank_bytes = no_bytes()  # the bytes that occur in the UTF-8 of the characters that \s matches
for each_byte in "".join(filter(str.isspace, map(chr, range(0x3001)))).encode():
    add_byte(&blank_bytes, each_byte)


cdef inline bint is_whitespace(int byte) noexcept nogil:
    return byte == c" " or c"\t" <= byte <= c"\r"


@cython.final
cdef class Trie:
    cdef int size, words  # `size` is the number of token ids, and `words` that of the 32-bit words in a mask.
    cdef int longest  # the length of the longest token, in bytes
    # Whether each byte that occurs in a text token is also a text token by itself. Bytes from 0xF5 up are not checked,
    # since UTF-8 never uses them. If True, a text that tokens can write can also be written one byte at a time.
    cdef bint has_every_byte
    # The token that is a single backslash, or UNKNOWN if some printable ASCII character is not a token by itself. Masks
    # remove needless JSON escapes only if this is not UNKNOWN, since otherwise an escape may be the only way to write a
    # character (see masks/skipping.pxi).
    cdef TokenId backslash
    cdef Vec[uint8_t] text  # the bytes of all tokens, in the order of their ids
    # The bytes of token t are `text[offsets[t]:offsets[t + 1]]`. That range is empty for a special token.
    cdef Vec[int] offsets
    cdef Vec[TokenId] order
    cdef Vec[TrieNode] nodes
    cdef Vec[uint8_t] labels  # for each node, the byte that leads to it
    cdef Vec[uint32_t] with_bytes  # a bitmask over token ids, with a bit set for each token that has bytes
    # Indexed by token id: the number of characters that begin in the token, capped at TALL (255). Zeros pad the list to
    # one entry for each bit of a mask.
    cdef Vec[uint8_t] lengths
    # A bit set in which bit `256 * a + b` is set if some token has the byte a directly before the byte b.
    cdef Vec[uint32_t] pairs
    # The characters that text tokens can write, alone or together, and perhaps more (see `_find_alphabet`). They are
    # ascending ranges of code points: start, stop, start, stop and so on. Each stop is exclusive.
    cdef Vec[int] alphabet
    cdef Vec[int] non_ascii_words  # the non-ASCII \w characters that occur whole in some token, ascending
    cdef Vec[UnfinishedToken] unfinished  # the tokens that end inside a character, sorted by index in `order`
    cdef Vec[TokenId] blank_tokens  # the tokens whose bytes all occur in the UTF-8 of whitespace (`blank_bytes`)
    cdef Vec[TokenId] text_stops  # the stop tokens that have bytes, ascending
    # For a trie made by `with_stop_tokens`: the trie whose arrays it borrows, which this keeps alive. Otherwise None.
    cdef Trie lender

    def __init__(self, tokens):
        cdef Vec[uint8_t] kinds
        cdef Vec[TokenByByte] sorting
        cdef TrieNode root
        self._read(tokens)
        self._survey(&kinds, &self.non_ascii_words)
        memset(&root, 0, sizeof(root))
        root.stop = self.order.size
        self.nodes.push(root)
        self.labels.push(0)
        sorting.pad(self.order.size, TokenByByte(0, 0))
        with nogil:
            self._build(ROOT, 0, sorting.view(), kinds.data)
            self._list_unfinished(kinds.data)
            self._count_characters()
            self._list_pairs()
        self._check_single_bytes()

    cdef Trie with_stop_tokens(self, Span[TokenId] stops):
        """Returns a trie that borrows this one's nodes and token lists, and in which `is_text` is False for `stops`. It
        has its own `alphabet`, `has_every_byte` and `backslash` where the loss of those tokens may change them.

        This trie must not itself come from `with_stop_tokens`, and each of `stops` must have bytes.
        """
        cdef Trie other = Trie.__new__(Trie)
        cdef Vec[uint8_t] kinds
        cdef Vec[int] non_ascii_words
        other.lender, other.size, other.words, other.longest = self, self.size, self.words, self.longest
        other.text.borrow(self.text.view())
        other.offsets.borrow(self.offsets.view())
        other.order.borrow(self.order.view())
        other.nodes.borrow(self.nodes.view())
        other.labels.borrow(self.labels.view())
        other.with_bytes.borrow(self.with_bytes.view())
        other.lengths.borrow(self.lengths.view())
        other.pairs.borrow(self.pairs.view())
        other.non_ascii_words.borrow(self.non_ascii_words.view())
        other.unfinished.borrow(self.unfinished.view())
        other.blank_tokens.borrow(self.blank_tokens.view())
        other.text_stops.extend(stops)
        other.text_stops.sort_unique()
        if other._stop_bytes_are_tokens():
            other.alphabet.borrow(self.alphabet.view())
            other.has_every_byte, other.backslash = self.has_every_byte, other._find_backslash()
        else:
            with nogil:
                other._survey(&kinds, &non_ascii_words)
            other._check_single_bytes()
        return other

    cdef inline Span[uint8_t] bytes_of(self, TokenId token) noexcept nogil:
        return self.text.view().between(self.offsets[token], self.offsets[token + 1])

    cdef inline bint is_text(self, TokenId token) noexcept nogil:
        return self.offsets[token + 1] > self.offsets[token] and not self.text_stops.view().holds(token)

    cdef inline bint is_blank(self, TokenId token) noexcept nogil:
        cdef uint8_t byte
        for byte in self.bytes_of(token):
            if not has_byte(&blank_bytes, byte):
                return False
        return self.bytes_of(token).size > 0

    cdef inline bint has_pair(self, uint8_t first, uint8_t second) noexcept nogil:
        return has_bit(self.pairs.data, first << 8 | second)

    cdef inline int own_stop(self, const TrieNode* node) noexcept nogil:
        """Returns the index in `order` just past the tokens that end exactly at the node."""
        return self.nodes[node.first_child].start if node.children else node.stop

    cdef inline int _own_start(self, TrieNodeId node) noexcept nogil:
        """Returns the index in `order` of the first token that ends at the node and is not a stop token. If there is
        none, it returns the node's `own_stop`."""
        cdef int place = self.nodes[node].start
        if self.text_stops.size:
            while place < self.own_stop(&self.nodes[node]) and not self.is_text(self.order[place]):
                place += 1
        return place

    cdef inline bint is_token(self, TrieNodeId node) noexcept nogil:
        return self.own_stop(&self.nodes[node]) > self._own_start(node)

    cdef inline TokenId first_token(self, TrieNodeId node) noexcept nogil:
        """Returns the first token in `order` that ends at the node and is not a stop token. If there is none, it
        returns the first token of the node's subtree, which may be longer, or a stop token."""
        if self.text_stops.size and self.is_token(node):
            return self.order[self._own_start(node)]
        return self.order[self.nodes[node].start]

    cdef inline uint8_t first_byte_of(self, TrieNodeId node) noexcept nogil:
        return self.bytes_of(self.order[self.nodes[node].start])[0]

    cdef inline TrieNodeId child(self, TrieNodeId node, uint8_t byte) noexcept nogil:
        cdef const TrieNode* parent = &self.nodes[node]
        cdef Span[uint8_t] labels = span(self.labels.data + parent.first_child, parent.children)
        cdef int index = labels.index_from(byte)
        return parent.first_child + index if index < labels.size and labels[index] == byte else ROOT

    cdef TokenId token_of(self, bytes text) noexcept:
        """Returns the lowest id of a token that has exactly these bytes and is not a stop token, or UNKNOWN if none
        has."""
        cdef TrieNodeId node = ROOT
        cdef uint8_t byte
        for byte in text:
            node = self.child(node, byte)
            if node == ROOT:
                break
        return self.first_token(node) if self.is_token(node) else UNKNOWN

    # The methods below build the trie and its tables.

    cdef int _read(self, tokens) except -1:
        cdef int length
        self.offsets.push(0)
        for token in tokens:
            length = 0
            if token is not None:
                if not isinstance(token, bytes):
                    raise ArgumentTypeError(f"token {self.size} must be bytes or None; got {type(token).__name__}")
                if len(<bytes>token) > MAX_TOKEN_BYTES:
                    raise LimitExceeded(f"token {self.size} is past the limit on a token's bytes ({MAX_TOKEN_BYTES:,})")
                length = len(<bytes>token)
                self.text.extend(span(<uint8_t*><char*>token, length))
            self.offsets.push(self.text.size)
            self.words = self.size // 32 + 1
            self.with_bytes.pad(self.words, 0)
            if length:
                self.order.push(self.size)
                set_bit(self.with_bytes.data, self.size)
                self.longest = max(self.longest, length)
                if self.is_blank(self.size):
                    self.blank_tokens.push(self.size)
            self.size += 1
        return 0

    cdef int _survey(self, Vec[uint8_t]* kinds, Vec[int]* non_ascii_words) except -1 nogil:
        """Fills `alphabet` with the characters that text tokens can write, and `non_ascii_words` with the non-ASCII
        word characters that occur whole in some text token.

        It also fills `kinds`, which is indexed like `text`. Each byte of a text token gets the `TrieNode.flags` bits
        that its character gives rise to, such as NON_ASCII_WORD or HAS_MALFORMED. An ASCII byte gets 0.
        """
        cdef Vec[uint32_t] whole  # a bit for each code point, set if the character occurs whole in some text token
        # The bytes that some text token has outside any whole character: in a fragment of one, or in malformed UTF-8.
        cdef ByteSet loose = no_bytes()
        cdef const uint8_t* text = self.text.data
        cdef PartialChar partial
        cdef int token, end, start, code, kind, i, stop = 0
        whole.pad(CODE_POINTS // 32, 0)
        for token in range(self.size):
            end = self.offsets[token + 1]
            if not self.is_text(token):
                stop = end
            while stop < end:
                start, stop = stop, stop + 1
                partial = open_char(text[start])
                while missing_bytes(partial) and stop < end and extend_char(partial, text[stop]):
                    partial, stop = extend_char(partial, text[stop]), stop + 1
                if text[start] < 128 or partial and not missing_bytes(partial):
                    code = bits_so_far(partial) if partial else text[start]
                    set_bit(whole.data, code)
                    kind = 0 if code < 128 else NON_ASCII_WORD if is_word(code) else NON_ASCII_OTHER
                else:
                    kind = NON_ASCII_OTHER | (HAS_UNFINISHED if partial and stop == end else HAS_MALFORMED)
                    for i in range(start, stop):
                        add_byte(&loose, text[i])
                kinds.pad(stop, kind)
        for start in range(128, CODE_POINTS, 32):
            if whole[start // 32]:
                for code in range(start, start + 32):
                    if has_bit(whole.data, code) and is_word(code):
                        non_ascii_words.push(code)
        return self._find_alphabet(whole.data, &loose)

    cdef int _find_alphabet(self, const uint32_t* whole, const ByteSet* loose) except -1 nogil:
        """Fills `alphabet` with the characters that occur whole in a token (`whole`), and those whose bytes all occur
        in fragments of characters (`loose`). It does not check that those fragments fit together."""
        cdef uint64_t writable  # Bit i is set if tokens can write the code point `first + i`, for i from 0 to 63.
        cdef int first, bit, shift
        cdef bint can_be_pieced
        for first in range(0, CODE_POINTS, 64):
            can_be_pieced = first >= 128 and has_byte(loose, lead_byte(first))
            for shift in range(1, continuations_of(first)):
                can_be_pieced &= has_byte(loose, 0x80 | first >> 6 * shift & 0x3F)
            writable = whole[first // 32] | <uint64_t>whole[first // 32 + 1] << 32
            if can_be_pieced:
                writable |= loose.words[CONTINUATION_WORD]
            # `alphabet` alternates starts and stops, so an odd size means that the previous character is writable.
            # These 64 add no start or stop if they and that character are all writable, or all unwritable.
            if writable != (~<uint64_t>0 if self.alphabet.size & 1 else 0):
                for bit in range(64):
                    if <int>(writable >> bit & 1) != self.alphabet.size & 1:
                        self.alphabet.push(first + bit)
        return self.alphabet.push(CODE_POINTS) if self.alphabet.size & 1 else 0

    cdef bint _stop_bytes_are_tokens(self) noexcept nogil:
        """Whether each byte of each token in `text_stops` is also a one-byte token that is not a stop token. If so,
        whatever a stop token could write can be written without it."""
        cdef TokenId token
        cdef uint8_t byte
        for token in self.text_stops.view():
            for byte in self.bytes_of(token):
                if not self.is_token(self.child(ROOT, byte)):
                    return False
        return True

    cdef void _check_single_bytes(self) noexcept nogil:
        """Sets `has_every_byte` and `backslash`."""
        cdef ByteSet used = no_bytes()
        cdef uint8_t byte
        cdef int token
        for token in range(self.size):
            if self.is_text(token):
                for byte in self.bytes_of(token):
                    add_byte(&used, byte)
        self.has_every_byte, self.backslash = True, self._find_backslash()
        for byte in range(0xF5):
            self.has_every_byte &= self.is_token(self.child(ROOT, byte)) or not has_byte(&used, byte)

    cdef TokenId _find_backslash(self) noexcept nogil:
        cdef uint8_t byte
        for byte in range(32, 127):
            if not self.is_token(self.child(ROOT, byte)):
                return UNKNOWN
        return self.first_token(self.child(ROOT, c"\\"))

    cdef int _build(self, TrieNodeId index, int depth, Span[TokenByByte] sorting, const uint8_t* kinds) except -1 nogil:
        """Builds the subtree below the node `index`, which lies `depth` bytes below the root, and fills in the node's
        remaining fields. On the way it sorts the node's range of `order`, with `sorting` as scratch memory."""
        cdef TrieNode node = self.nodes[index], child
        cdef Span[uint8_t] text
        cdef int i
        for i in range(node.start, node.stop):
            text = self.bytes_of(self.order[i])
            sorting[i] = TokenByByte(<int>text[depth] if text.size > depth else <int>ENDS_HERE, self.order[i])
        sorting.between(node.start, node.stop).sort()
        memset(&child, 0, sizeof(child))
        node.first_child = self.nodes.size
        for i in range(node.start, node.stop):
            self.order[i] = sorting[i].token
            if sorting[i].next_byte == ENDS_HERE:
                continue
            if i == node.start or sorting[i].next_byte != sorting[i - 1].next_byte:
                child.start = i
                self.nodes.push(child)
                self.labels.push(sorting[i].next_byte)
            self.nodes.last().stop = i + 1
            node.flags |= kinds[self.offsets[sorting[i].token] + depth]
        node.children = self.nodes.size - node.first_child
        for i in range(node.first_child, node.first_child + node.children):
            self._build(i, depth + 1, sorting, kinds)
            child = self.nodes[i]
            node.ascii_below = ascii_in_either(node.ascii_below, child.ascii_below)
            node.height = max(node.height, min(child.height + 1, <int>TALL))
            node.flags |= child.flags
            if self.labels[i] < 128:
                add_ascii(&node.ascii_below, self.labels[i])
        self.nodes[index] = node
        return 0

    cdef int _count_characters(self) except -1 nogil:
        cdef TokenId token
        cdef uint8_t byte
        cdef int count
        self.lengths.pad(32 * self.words, 0)
        for token in range(self.size):
            count = 0
            for byte in self.bytes_of(token):
                count += byte & 0xC0 != 0x80
            self.lengths[token] = min(count, <int>TALL)
        return 0

    cdef int _list_pairs(self) except -1 nogil:
        cdef int token, i
        self.pairs.pad(256 * 256 // 32, 0)
        for token in range(self.size):
            for i in range(self.offsets[token] + 1, self.offsets[token + 1]):
                set_bit(self.pairs.data, self.text[i - 1] << 8 | self.text[i])
        return 0

    cdef int _list_unfinished(self, const uint8_t* kinds) except -1 nogil:
        cdef int place, last, lead
        for place in range(self.order.size):
            lead = last = self.offsets[self.order[place] + 1] - 1
            if kinds[last] & HAS_UNFINISHED:
                while self.text[lead] & 0xC0 == 0x80:
                    lead -= 1
                self.unfinished.push(UnfinishedToken(place, missing_bytes(open_char(self.text[lead])) - (last - lead)))
        return 0
