# Lists of the tokens that contain a comma, for the duplicate filter (see masks/duplicates.pxi). Only such a token can
# move on to a further key or item of JSON, which may then be a duplicate.

from libc.string cimport memchr


@cython.final
cdef class CommaTokens:
    cdef Vec[TokenId] every
    cdef Vec[TokenId] after_quote  # a quote comes before a comma, as in `",`, so the token can leave a string first
    cdef Vec[TokenId] after_opening  # a container opens before a comma, as in `[1,`
    cdef Vec[TokenId] before_string  # at least two quotes follow a comma, as in `,""`
    # Inside a string, a comma or a bracket before the first quote is only text. These two lists are the tokens of
    # `after_opening` and of `before_string` that still matter there.
    cdef Vec[TokenId] after_quote_and_opening, between_strings

    def __init__(self, Trie trie):
        cdef TokenId token
        for token in range(trie.size):
            if trie.bytes_of(token).size and memchr(trie.bytes_of(token).data, c",", trie.bytes_of(token).size):
                self._sort_in(token, trie.bytes_of(token))

    cdef int _sort_in(self, TokenId token, Span[uint8_t] text) except -1:
        cdef bint has_quote = False, has_opened = False, has_comma = False, after_quote = False, after_opening = False
        cdef int i, quotes = 0, quotes_after_comma = 0
        for i in range(text.size):
            if text[i] == c",":
                has_comma, after_quote, after_opening = True, has_quote, has_opened
            elif text[i] == c'"':
                has_quote, quotes, quotes_after_comma = True, quotes + 1, quotes_after_comma + has_comma
            elif text[i] in b"[{" and i + 1 < text.size and text[i + 1] not in b"]}":
                has_opened = True
        self.every.push(token)
        if after_opening and after_quote:
            self.after_quote_and_opening.push(token)
        if after_quote and quotes_after_comma >= 2 and quotes >= 3:
            self.between_strings.push(token)
        if after_quote:
            self.after_quote.push(token)
        if after_opening:
            self.after_opening.push(token)
        return self.before_string.push(token) if quotes_after_comma >= 2 else 0
