# Finds the places inside tokens where the name of a tool's parameter might begin (see masks/parameter_names.pxi): a
# letter, a digit or `_` just after one of `=">,{`, such as the `a` in the token `=a`. Each place is listed once, as the
# token prefix before it, however many tokens share that prefix. Real vocabularies have few such prefixes.

cdef struct NameStart:
    # A token prefix after which a parameter's name might begin, such as the `=` of the token `=a`.
    TrieNodeId node  # the trie node that the prefix leads to
    TokenId token  # some token that begins with the prefix
    int length  # the length of the prefix, in bytes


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
