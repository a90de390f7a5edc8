# Chooses the shard in which a grammar's new matchers begin. base/shards.pxi says what shards are for.
#
# The states of regexes, parsers and matchers cannot be dropped one by one. So once they take much memory in a shard,
# new matchers get a fresh shard. The old one is freed once nothing refers to it, or sooner if its memory is needed.

cdef enum:
    # The default for `renew_at`. Once about this many bytes of states have built up in a shard or in one binding, new
    # matchers get a fresh one. If a quarter of the limit on states is less, that applies instead (see `has_outgrown`).
    RENEW_AT_BYTES = 48 << 20


@cython.final
@cython.no_gc_clear
cdef class VocabularyIndex:
    """What all the shards of an engine have in common, such as the token trie, its indexes and the pool. It also makes
    the shards, and knows which is the current shared one."""

    cdef Trie trie
    cdef TrieIndexes indexes
    cdef Pool pool
    cdef Shard shared  # the current shared shard, in which grammars are bound unless they are isolated
    # Maps the name of a token to its id. It is None for an engine that only matches texts and has no model's tokens.
    # There a grammar may ask for a token by any name, without an error.
    cdef dict token_names
    cdef object encode  # the tokenizer's function from text to token ids, or None
    cdef bint shortcuts
    cdef size_t renew_at

    def __cinit__(self, Pool pool not None):
        self.pool = pool

    cdef Shard new_shard(self, bint is_shared):
        cdef Shard shard = Shard(self.pool, is_shared)
        shard.open(TokenTables(self.trie, self.indexes, shard.work, self.shortcuts))
        return shard

    cdef inline bint has_outgrown(self, Shard shard, int64_t states) noexcept:
        return states > <int64_t>min(self.renew_at, shard.work.state_limit // 4)

    cdef Shard shared_shard(self):
        """Returns the current shared shard, after replacing it with a new one if it is closed or has outgrown
        `renew_at`. Another thread may still close it before the caller enters it."""
        cdef Shard old = self.shared, new
        if old.is_closed() or self.has_outgrown(old, old.common.counted_states):
            new = self.new_shard(True)
            if self.shared is old:
                self.shared = new
                old.retire()
        return self.shared


@cython.final
cdef class BoundGrammar:
    """A grammar together with a vocabulary. Unlike a binding, it belongs to no shard: it makes a new binding whenever
    the last one can take no more matchers."""

    cdef VocabularyIndex vocabulary_index
    cdef object program
    # The binding that new matchers get. It is None while there is none to reuse, and `enter` then makes one.
    cdef Binding binding
    # The bytes of states just after the grammar was last bound: those of the binding in a shared shard, or of the whole
    # shard if the grammar is isolated. A fresh binding would need them again, and pays only if it frees much more. So
    # four times this much is subtracted from the states before `has_outgrown` judges them.
    cdef int64_t first_states
    # Whether the grammar must have a shard of its own, because it took too much work or memory in a shared one. It is
    # never reset.
    cdef bint is_isolated
    cdef readonly bint is_empty
    # For diagnostics, copies of the parser's fields with these names (masks/parser.pxi says when each is None).
    # `inseparable` is a pair of terminals that may run together, as in `INT INT`. `usable_terminals` has the numbers of
    # the terminals that occur in some sentence.
    cdef readonly object inseparable, usable_terminals

    cdef inline bint may_use(self, Binding binding) noexcept:
        """Whether a call may use the binding: its shard is open, and is not a shared one if the grammar is isolated. It
        first marks the grammar as isolated if it has too many states for a shared shard."""
        if binding.shard.is_shared() and binding.shard.is_too_large(binding):
            self.is_isolated = True
        return not binding.shard.is_closed() and not (self.is_isolated and binding.shard.is_shared())

    cdef bint _takes_new_matchers(self, Binding binding) noexcept:
        cdef Shard shard = binding.shard
        if shard.is_shared():
            has_grown = self.vocabulary_index.has_outgrown(shard, binding.counted_states - 4 * self.first_states)
            return self.may_use(binding) and not (shard.stage == RETIRED or has_grown)
        return (
            not shard.is_closed()
            and not self.vocabulary_index.has_outgrown(shard, shard.account.states - 4 * self.first_states)
        )

    cdef Binding enter(self):
        """Returns the binding for a new matcher, made afresh if need be, and enters its shard (takes its lock). The
        caller must leave that shard."""
        cdef Binding binding
        if not self.is_isolated:
            self.vocabulary_index.shared_shard()
        while True:
            binding = self.binding
            if binding is None or not self._takes_new_matchers(binding):
                self.binding = None
                binding = self._enter_anew()
                if binding is not None:
                    return binding
                continue
            binding.shard.enter(binding)
            if self.may_use(binding):
                return binding
            binding.shard.leave()

    cdef Binding _enter_anew(self):
        """Makes a new binding, and returns it with its shard entered. That is a new shard if the grammar is isolated,
        and otherwise the shared one.

        Returns None, with no shard entered, if the caller must try again: the shard was closed, another thread bound
        the grammar first, or the grammar has just been isolated.
        """
        cdef Shard shard = (
            self.vocabulary_index.new_shard(False) if self.is_isolated else self.vocabulary_index.shared_shard()
        )
        cdef Binding binding = None
        shard.enter(None)
        try:
            if not shard.is_closed() and self.binding is None:
                binding = self._bind(shard)
        except MustIsolate:
            self.is_isolated = True
        finally:
            if binding is None:
                shard.leave()
        return binding

    cdef Binding _bind(self, Shard shard):
        cdef VocabularyIndex vocabulary_index = self.vocabulary_index
        cdef Parser parser
        if hasattr(self.program, "lexers"):
            parser = LalrParser(shard.common, self.program)
        else:
            parser = EarleyParser(shard.common, self.program, vocabulary_index.token_names)
        cdef Binding binding = Binding(shard, parser, vocabulary_index.encode)
        shard.admit(binding)
        shard.caller = <void*>binding
        try:
            shard.check_limits()
        except BaseException:
            shard.caller = NULL
            raise
        self.is_empty, self.inseparable = parser.is_empty, parser.inseparable
        self.usable_terminals, self.binding = parser.usable_terminals, binding
        self.first_states = binding.counted_states if shard.is_shared() else shard.account.states
        return binding

    cdef object ask(self, GrammarQuestion question, argument):
        """Returns `question(binding, argument)`, called while the binding's shard is entered. If the call is too costly
        for the shared shard, it isolates the grammar and calls again."""
        cdef Binding binding
        while True:
            binding = self.enter()
            try:
                return question(binding, argument)
            except MustIsolate:
                self.is_isolated = True
            finally:
                binding.shard.leave()
                if self.binding is binding and not self._takes_new_matchers(binding):
                    self.binding = None

    def matches(self, bytes text not None):
        """Whether UTF-8 text is a sentence."""
        return self.ask(is_sentence, text)

    def sentence_ends(self, bytes text not None, Py_ssize_t offset, Py_ssize_t characters_before):
        """Finds every sentence that begins at the byte `offset` of UTF-8 text. Returns their ends as character indexes,
        given that `characters_before` characters precede the offset."""
        return self.ask(sentence_ends, (text, offset, characters_before))

    def example(self):
        """The ending that the parser writes for the empty text, without its named tokens, or "" if none is found."""
        return self.ask(example_sentence, None)

    def distinct_items(self, int count):
        """The grammar must be that of a non-empty JSON array with unique items and without whitespace. Returns the JSON
        texts of `count` different items that such an array can have, or of all its items if there are fewer."""
        return self.ask(distinct_items, count)
