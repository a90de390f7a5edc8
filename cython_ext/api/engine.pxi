# An *engine* is all that belongs to one vocabulary.

from weakref import WeakKeyDictionary


@cython.final
cdef class Engine:
    cdef House house
    cdef object grammars  # each BoundGrammar by its owner, weakly
    cdef Gate swept  # the shared room when grammars last let go of retired ones

    def __init__(
        self, tokens, Pool pool not None, *, names=(), encode=None, bint shortcuts=True, size_t renew_at=RENEW_AT_BYTES
    ):
        if self.house is not None:
            raise CfgdecodeError("an engine is made once")
        cdef House house = House(pool)
        house.trie, house.token_names = Trie(tokens), None if names is None else dict(names)
        house.indexes = TrieIndexes(house.trie)
        house.encode, house.shortcuts, house.renew_at = encode, shortcuts, renew_at
        self._open(house)

    cdef int _open(self, House house) except -1:
        self.swept = house.shared = house.new_room(True)
        self.house, self.grammars = house, WeakKeyDictionary()
        return 0

    def with_stop_tokens(self, ids):
        """An engine in which these tokens are not text. It shares this one's trie, indexes and limits on memory.

        Its rooms are its own, since completion costs and forced tokens depend on which tokens can spell a text.
        """
        cdef Engine other = Engine.__new__(Engine)
        cdef House own = self.house, house = House(own.pool)
        cdef Vec[TokenId] stops
        cdef int token
        stops.extend(own.trie.text_stops.view())
        for token in ids:
            if 0 <= token < own.trie.size and own.trie.is_text(token):
                stops.push(token)
        house.trie = (own.trie if own.trie.lender is None else own.trie.lender).with_stop_tokens(stops.view())
        house.indexes, house.token_names, house.encode = own.indexes, own.token_names, own.encode
        house.shortcuts, house.renew_at = own.shortcuts, own.renew_at
        other._open(house)
        return other

    @property
    def size(self):
        return self.house.trie.size

    def bind(self, owner, program):
        """It is remembered for as long as `owner` lives."""
        cdef BoundGrammar grammar = self.grammars.get(owner)
        if grammar is None:
            grammar = BoundGrammar()
            grammar.house, grammar.program = self.house, program
            grammar.enter().gate.leave()
            self.grammars[owner] = grammar
        if self.swept is not self.house.shared:
            self._sweep()
        return grammar

    cdef int _sweep(self) except -1:
        cdef BoundGrammar grammar
        self.swept = self.house.shared
        for reference in self.grammars.keyrefs():  # It is a copy, which other threads cannot disturb.
            grammar = None if (owner := reference()) is None else self.grammars.get(owner)
            if grammar is not None and grammar.binding is not None and grammar.binding.gate.is_retired:
                grammar.binding = None
        return 0

    def can_spell(self, Py_UCS4 character):
        return self.house.trie.alphabet.view().index_from(<int>character + 1) & 1 == 1

    # Questions about one expression

    cdef object _ask(self, RegexQuestion question, regex, argument):
        cdef bint is_costly = False
        cdef Gate gate
        while True:
            gate = self.house.new_room(False) if is_costly else self.house.shared_room()
            gate.enter(None)
            try:
                if not gate.is_closed:
                    return question(gate.common, regex, argument)
            except Displaced:
                is_costly = True
            finally:
                gate.leave()

    def is_empty(self, regex):
        return self._ask(matches_nothing, regex, None)

    def example(self, regex):
        return self._ask(shortest_match, regex, None)

    def matches(self, regex, str text not None):
        return self._ask(is_match, regex, text)
