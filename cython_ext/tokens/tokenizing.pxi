# Tokenizes a text into the fewest possible tokens. That number of tokens is the text's *cost*.
#
# A *named token* is one that a grammar asks for by its id, whatever its bytes.

cdef enum:
    # This byte never occurs in UTF-8. It stands for a named token in the text of an ending, and in a set of the bytes
    # that can come next. Some code in masks/ also uses it as a value that no byte of real text can have.
    NAMED_TOKEN = 0xFF
    # This byte never occurs in UTF-8. In the text of an ending, it stands for a key or an item that must not be a
    # duplicate, and is later replaced by one of the sample texts in an `Examples`.
    EXAMPLE = 0xFE


cdef struct Examples:
    # Sample keys or items that all differ (see `ir.Examples`). Where an ending needs a key or an item that is not a
    # duplicate, it writes one of these texts.
    Span[uint8_t]* texts
    int count
    # How many of the texts are enough for one of them always to be unused. There may be more at first, and
    # `find_example_costs` then keeps only this many: those that take the fewest tokens.
    int needed
    # If True, the texts are names of a tool's parameters (see masks/parameter_names.pxi). If False, they are JSON
    # values.
    bint are_names


cdef struct Ending:
    # A text that finishes the output. It may have placeholder bytes, and the two lists say what those stand for.
    Vec[uint8_t] text
    # For each placeholder byte NAMED_TOKEN in `text`, in order, the token that it stands for. The list stays empty if
    # there is no vocabulary.
    Vec[TokenId] named_tokens
    # For each placeholder byte EXAMPLE in `text`, in order: the sample keys or items, one of which will replace it.
    Vec[Examples] examples


cdef struct Tokenization:
    # The fewest tokens that write one suffix of a text, as `tokenize_suffixes` finds them: their number, and the first
    # of them.
    int tokens  # how many tokens the suffix takes, or ENDLESS if it cannot be tokenized
    TokenId first


cdef int cost_of_text(Trie trie, Workspace work, Span[uint8_t] text) except -1 nogil:
    return tokenize(trie, work, text, span(<TokenId*>NULL, 0), NULL)


cdef int tokenize(
    Trie trie, Workspace work, Span[uint8_t] text, Span[TokenId] named_tokens, Vec[TokenId]* tokens
) except -1 nogil:
    """Splits the text into the fewest tokens, and returns their number. It appends them to `tokens`, unless that is
    NULL. If the text cannot be tokenized, it returns ENDLESS and appends nothing.

    `named_tokens` has the token for each NAMED_TOKEN byte of the text, in order.
    """
    cdef Vec[Tokenization] best
    tokenize_suffixes(trie, work, text, named_tokens, &best)
    return list_tokens(trie, text, best.view(), tokens)


cdef int list_tokens(Trie trie, Span[uint8_t] text, Span[Tokenization] best, Vec[TokenId]* tokens) except -1 nogil:
    """Returns the text's cost from `best`, which `tokenize_suffixes` has filled. Also appends the text's tokens, unless
    `tokens` is NULL or the cost is ENDLESS."""
    cdef int start = 0
    while tokens and best[text.size].tokens < ENDLESS and start < text.size:
        tokens.push(best[text.size - start].first)
        start += 1 if text[start] == NAMED_TOKEN else trie.bytes_of(tokens.last()).size
    return best[text.size].tokens


cdef int tokenize_suffixes(
    Trie trie, Workspace work, Span[uint8_t] text, Span[TokenId] named_tokens, Vec[Tokenization]* best
) except -1 nogil:
    """Extends `best` until `best[n]` says how to write the text's last n bytes in the fewest tokens, for every n from 0
    to the text's length. Entries that `best` already has are kept.

    `named_tokens` has the token for each NAMED_TOKEN byte of the text, in order. If `named_tokens` is not empty, `best`
    must be empty at the start.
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
