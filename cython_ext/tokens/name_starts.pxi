# The places inside tokens where the name of a parameter can begin (see masks/parameter_names.pxi), as the `a` does in
# the token `=a`. Only a few hundred starts of tokens lead to such a place, so they are listed in place of the tokens.

cdef struct NameStart:
    TrieNodeId node  # of the bytes before the name
    TokenId token  # one that begins with those bytes
    int length  # of those bytes


cdef inline bint is_in_a_name(int byte) noexcept nogil:
    return c"a" <= byte | 0x20 <= c"z" or c"0" <= byte <= c"9" or byte == c"_"


cdef int find_name_starts(Trie trie, Vec[NameStart]* found) except -1 nogil:
    cdef Set listed
    cdef Span[uint8_t] text
    cdef TrieNodeId node
    cdef TokenId token
    cdef uint8_t byte
    cdef int length
    for token in trie.order.view():
        text = trie.bytes_of(token)
        for length in range(1, text.size):
            if text[length - 1] in b'=">,{' and is_in_a_name(text[length]):
                node = ROOT
                for byte in text.between(0, length):
                    node = trie.child(node, byte)
                if listed.add(node):
                    found.push(NameStart(node, token, length))
    return 0
