# Lists of the tokens that contain a comma, for the filter that removes duplicate JSON keys and items from a mask (see
# masks/duplicates.pxi). A token needs a comma to get from one key or item to the next, which may be a duplicate.

from libc.string cimport memchr


@cython.final
cdef class CommaTokens:
    cdef Vec[TokenId] every
    cdef Vec[TokenId] after_quote  # the tokens with a quote before a comma, such as `",`, which can leave a string
    # The tokens that open a JSON container and have a comma later, such as `[1,`. An empty container does not count as
    # opened, so the tokens `[],` and `{},` are not listed.
    cdef Vec[TokenId] after_opening
    cdef Vec[TokenId] before_string  # the tokens with at least two quotes after a comma, such as `,""`
    # `after_quote_and_opening` has the tokens that are in both `after_quote` and `after_opening`, such as `":[1,`.
    # `between_strings` has those in both `after_quote` and `before_string` that have three or more quotes, as `",""`.
    # These shorter lists serve inside a JSON string, where a comma is plain text until a quote ends the string.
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
