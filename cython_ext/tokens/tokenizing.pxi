# From a text to the fewest tokens that spell it. That number is the text's *price*.
#
# A *named token* is one that a grammar asks for by its id, whatever its bytes.

cdef enum:
    NAMED_TOKEN = 0xFF  # No UTF-8 holds this byte. In an ending or a set of first bytes, it stands for a named token.
    EXAMPLE = 0xFE  # Nor this one. In an ending, it stands for a key or an item that must not be a repeat.


cdef struct Examples:
    # Texts of values that all differ; see `ir.Examples`.
    Span[uint8_t]* texts
    int count
    bint are_names


cdef struct Ending:
    # A text that finishes the output.
    Vec[uint8_t] text
    Vec[TokenId] named_tokens  # what each NAMED_TOKEN in the text stands for
    Vec[Examples] examples  # what each EXAMPLE may be


cdef struct Tokenization:
    # The best way to spell a text from some offset on.
    int tokens
    TokenId first


cdef int price_of_text(Trie trie, Workspace work, Span[uint8_t] text) except -1 nogil:
    return tokenize(trie, work, text, span(<TokenId*>NULL, 0), NULL)


cdef int tokenize(
    Trie trie, Workspace work, Span[uint8_t] text, Span[TokenId] named_tokens, Vec[TokenId]* tokens
) except -1 nogil:
    """Returns the price, or ENDLESS if the text cannot be spelled. Appends to `tokens`, unless that is NULL."""
    cdef Vec[Tokenization] best
    cdef int start = 0
    tokenize_suffixes(trie, work, text, named_tokens, &best)
    while tokens and best[0].tokens < ENDLESS and start < text.size:
        tokens.push(best[start].first)
        start += 1 if text[start] == NAMED_TOKEN else trie.bytes_of(best[start].first).size
    return best[0].tokens


cdef int tokenize_suffixes(
    Trie trie, Workspace work, Span[uint8_t] text, Span[TokenId] named_tokens, Vec[Tokenization]* best
) except -1 nogil:
    """Fills an empty list, for each offset up to the text's length."""
    cdef TrieNodeId node
    cdef int start, stop, count, named_left = named_tokens.size
    best.pad(text.size, Tokenization(ENDLESS, 0))
    best.push(Tokenization(0, 0))
    for start in reversed(range(text.size)):
        node = ROOT
        if text[start] == NAMED_TOKEN and named_left:
            named_left -= 1
            best.data[start] = Tokenization(plus(best.data[start + 1].tokens, 1), named_tokens[named_left])
        for stop in range(start + 1, text.size + 1):
            node = trie.child(node, text[stop - 1])
            if node == ROOT or text[stop - 1] == NAMED_TOKEN:
                break
            work.spend(1)
            count = plus(best.data[stop].tokens, 1)
            if count <= best.data[start].tokens and trie.is_token(node):
                best.data[start] = Tokenization(count, trie.first_token(node))
    return 0
