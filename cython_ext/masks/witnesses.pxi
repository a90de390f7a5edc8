# A *witness* is one ending of a position, as tokens.
#
# A price adds up its terminals one by one, so it is only an upper bound, and the prices after a token need not be one
# lower than before it. Then prices alone could leave a mask empty. A witness cannot: its next token is always allowed,
# and the rest of it is a witness after that token.

cdef extern from *:
    ctypedef int WitnessId "ID(Witness)"

cdef enum:
    NO_WITNESS = 0  # also the end of each one


cdef struct WitnessLink:
    TokenId token
    WitnessId rest


cdef struct Witness:
    int length  # ENDLESS if no ending is known, or the vocabulary cannot spell it
    WitnessId tokens


@cython.final
cdef class Witnesses:
    cdef Positions positions
    cdef FirstSpace first_space
    cdef Splits splits
    cdef Numbering[WitnessLink] links  # by WitnessId
    cdef Map[Witness] known  # by position

    def __init__(self, FirstSpace first_space):
        self.positions, self.first_space, self.splits = first_space.positions, first_space, first_space.splits
        self.links.intern(WitnessLink(UNKNOWN, NO_WITNESS))  # NO_WITNESS, whose token is none of the vocabulary's

    cdef size_t bytes(self) noexcept nogil:
        return self.links.bytes() + self.known.bytes()

    cdef int find(self, PositionId position, Witness* found) except -1 nogil:
        cdef Ending ending
        cdef Vec[TokenId] tokens
        found[0] = self.known.get(position)
        if found.length != UNKNOWN:
            return 0
        found[0] = Witness(ENDLESS, NO_WITNESS)
        if self.first_space.is_ahead(position):
            if self.positions.write_ending(self.positions.start, &ending):
                found.length = self.first_space.tokenize(position, &ending, &tokens)
        elif self.positions.write_ending(position, &ending):
            found.length = tokenize(
                self.splits.trie, self.splits.regexes.work, ending.text.view(), ending.named_tokens.view(), &tokens
            )
        while tokens.size:
            found.tokens = self.links.intern(WitnessLink(tokens.pop(), found.tokens))
        return self.known.put(position, found[0])
