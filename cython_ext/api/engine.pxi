# The core's side of a `Vocabulary`: its token trie, its shards, and the grammars that have been bound to it.

from weakref import WeakKeyDictionary

cdef bint shortcuts_by_default = True


def use_shortcuts(bint is_on):
    """For tests: sets whether engines that are made from now on take the shortcuts that avoid walking the trie. An
    engine's own `shortcuts=` argument overrides this."""
    global shortcuts_by_default
    shortcuts_by_default = is_on


@cython.final
cdef class Engine:
    cdef VocabularyIndex vocabulary_index
    cdef object grammars  # a WeakKeyDictionary from the `owner` of each bound program to its BoundGrammar
    # The shard that was the shared one at the last `_sweep`, or at the start. Once another has replaced it, `bind`
    # sweeps again, so that grammars let go of their bindings in the old one.
    cdef Shard swept

    def __init__(
        self, tokens, Pool pool not None, *, names=(), encode=None, shortcuts=None, size_t renew_at=RENEW_AT_BYTES
    ):
        if self.vocabulary_index is not None:
            raise CfgdecodeError("an engine is made once")
        cdef VocabularyIndex vocabulary_index = VocabularyIndex(pool)
        vocabulary_index.trie, vocabulary_index.token_names = Trie(tokens), None if names is None else dict(names)
        vocabulary_index.indexes = TrieIndexes(vocabulary_index.trie)
        vocabulary_index.encode, vocabulary_index.renew_at = encode, renew_at
        vocabulary_index.shortcuts = shortcuts_by_default if shortcuts is None else shortcuts
        self._open(vocabulary_index)

    cdef int _open(self, VocabularyIndex vocabulary_index) except -1:
        self.swept = vocabulary_index.shared = vocabulary_index.new_shard(True)
        self.vocabulary_index, self.grammars = vocabulary_index, WeakKeyDictionary()
        return 0

    def with_stop_tokens(self, ids):
        """Returns a new engine in which the tokens `ids` do not count as text, so that they can serve as stop tokens.
        It shares this engine's trie nodes, indexes and limits on memory.

        Its shards are its own, since completion costs and forced tokens depend on which tokens can write a text.
        """
        cdef Engine other = Engine.__new__(Engine)
        cdef VocabularyIndex own = self.vocabulary_index, vocabulary_index = VocabularyIndex(own.pool)
        cdef Vec[TokenId] stops
        cdef int token
        stops.extend(own.trie.text_stops.view())
        for token in ids:
            if 0 <= token < own.trie.size and own.trie.is_text(token):
                stops.push(token)
        vocabulary_index.trie = (
            own.trie if own.trie.lender is None else own.trie.lender
        ).with_stop_tokens(stops.view())
        vocabulary_index.indexes, vocabulary_index.token_names = own.indexes, own.token_names
        vocabulary_index.encode = own.encode
        vocabulary_index.shortcuts, vocabulary_index.renew_at = own.shortcuts, own.renew_at
        other._open(vocabulary_index)
        return other

    @property
    def size(self):
        return self.vocabulary_index.trie.size

    def bind(self, owner, program):
        """Returns the BoundGrammar of the program on this vocabulary. It is cached under `owner` for as long as that
        lives, so one owner must always come with the same program."""
        cdef BoundGrammar grammar = self.grammars.get(owner)
        if grammar is None:
            grammar = BoundGrammar()
            grammar.vocabulary_index, grammar.program = self.vocabulary_index, program
            grammar.enter().shard.leave()
            self.grammars[owner] = grammar
        if self.swept is not self.vocabulary_index.shared:
            self._sweep()
        return grammar

    cdef int _sweep(self) except -1:
        """Makes the grammars let go of their bindings in former shared shards, so that those can be freed."""
        cdef BoundGrammar grammar
        self.swept = self.vocabulary_index.shared
        # `keyrefs` returns a copy, so it is safe if other threads add grammars during this loop.
        for reference in self.grammars.keyrefs():
            grammar = None if (owner := reference()) is None else self.grammars.get(owner)
            if grammar is not None and grammar.binding is not None:
                if grammar.binding.shard.stage in (RETIRED, SHARED_CLOSED):
                    grammar.binding = None
        return 0

    def can_spell(self, Py_UCS4 character):
        return self.vocabulary_index.trie.alphabet.view().index_from(<int>character + 1) & 1 == 1

    # Questions that the front ends ask about one regular expression

    cdef object _ask(self, RegexQuestion question, regex, argument):
        cdef bint is_isolated = False
        cdef Shard shard
        while True:
            shard = self.vocabulary_index.new_shard(False) if is_isolated else self.vocabulary_index.shared_shard()
            shard.enter(None)
            try:
                if not shard.is_closed():
                    return question(shard.common, regex, argument)
            except MustIsolate:
                is_isolated = True
            finally:
                shard.leave()

    def is_empty(self, regex):
        return self._ask(matches_nothing, regex, None)

    def example(self, regex):
        return self._ask(shortest_match, regex, None)

    def matches(self, regex, str text not None):
        return self._ask(is_match, regex, text)
