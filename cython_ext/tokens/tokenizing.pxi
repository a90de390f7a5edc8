# Tokenizes a text into the fewest possible tokens. That number of tokens is the text's *cost*.
#
# A *named token* is one that a grammar asks for by its id, whatever its bytes.

cdef enum:
    # Neither of these bytes occurs in UTF-8, so they can serve as placeholders.
    NAMED_TOKEN = 0xFF  # In an ending or a set of first bytes, this stands for a named token.
    EXAMPLE = 0xFE  # In an ending, this stands for a key or an item that must not be a duplicate; see `Examples`.


cdef struct Examples:
    # Texts of values that all differ. Where an ending needs a new key or item, it uses one of them; see `ir.Examples`.
    Span[uint8_t]* texts
    int count
    int needed  # This many texts are enough. Once costs are known, only that many are kept, the cheapest first.
    bint are_names  # whether the texts are names of parameters, and not JSON values


cdef struct Ending:
    # A text that finishes the output.
    Vec[uint8_t] text
    Vec[TokenId] named_tokens  # what each NAMED_TOKEN in the text stands for
    Vec[Examples] examples  # for each EXAMPLE in the text, the values that may replace it


cdef struct Tokenization:
    # The best tokenization of one suffix of a text.
    int tokens  # how many tokens it takes, or ENDLESS
    TokenId first


cdef int cost_of_text(Trie trie, Workspace work, Span[uint8_t] text) except -1 nogil:
    return tokenize(trie, work, text, span(<TokenId*>NULL, 0), NULL)


cdef int tokenize(
    Trie trie, Workspace work, Span[uint8_t] text, Span[TokenId] named_tokens, Vec[TokenId]* tokens
) except -1 nogil:
    """Returns the text's cost, or ENDLESS if it cannot be tokenized. Appends the tokens unless `tokens` is NULL."""
    cdef Vec[Tokenization] best
    tokenize_suffixes(trie, work, text, named_tokens, &best)
    return list_tokens(trie, text, best.view(), tokens)


cdef int list_tokens(Trie trie, Span[uint8_t] text, Span[Tokenization] best, Vec[TokenId]* tokens) except -1 nogil:
    """Like `tokenize`, but reads the result from `best`, which `tokenize_suffixes` has filled."""
    cdef int start = 0
    while tokens and best[text.size].tokens < ENDLESS and start < text.size:
        tokens.push(best[text.size - start].first)
        start += 1 if text[start] == NAMED_TOKEN else trie.bytes_of(tokens.last()).size
    return best[text.size].tokens


cdef int tokenize_suffixes(
    Trie trie, Workspace work, Span[uint8_t] text, Span[TokenId] named_tokens, Vec[Tokenization]* best
) except -1 nogil:
    """Extends `best` until `best[n]` holds the best tokenization of the last n bytes, for every n up to the whole text.

    If there are named tokens, `best` must be empty.
    """
    cdef Tokenization found
    cdef TrieNodeId node
    cdef int start, stop, count, named_left = named_tokens.size
    best.pad(1, Tokenization(0, 0))
    best.reserve(text.size + 1)
    for start in reversed(range(text.size + 1 - best.size)):
        node, found = ROOT, Tokenization(ENDLESS, 0)
        if text[start] == NAMED_TOKEN and named_left:
            named_left -= 1
            found = Tokenization(plus(best.last().tokens, 1), named_tokens[named_left])
        for stop in range(start + 1, text.size + 1):
            node = trie.child(node, text[stop - 1])
            if node == ROOT or text[stop - 1] == NAMED_TOKEN:
                break
            work.spend(1)
            count = plus(best.data[text.size - stop].tokens, 1)
            if count <= found.tokens and trie.is_token(node):
                found = Tokenization(count, trie.first_token(node))
        best.push(found)
    return 0
