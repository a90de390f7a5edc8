# An *engine* is all that belongs to one vocabulary. This file decides how long that lives.
#
# Regex states and parser states cannot be dropped while a matcher may hold one. Instead, once they have grown, new
# matchers get fresh tables, and the old ones go with their last matcher.

from weakref import WeakKeyDictionary

cdef enum:
    RENEW_AT_BYTES = 48 << 20


@cython.final
cdef class Engine:
    cdef Trie trie
    cdef TrieIndexes indexes
    cdef Gate gate
    cdef Splits splits
    cdef object bindings  # by their grammars, weakly
    cdef dict token_names  # None for an engine that only reads text, where a grammar may name any
    cdef object encode  # text -> ids, or None
    cdef bint shortcuts
    cdef size_t renew_at
    cdef size_t largest_program  # the bytes of regex states that one grammar has taken before its first token

    def __init__(
        self, tokens, cache_bytes, *, names=(), encode=None, bint shortcuts=True, size_t renew_at=RENEW_AT_BYTES
    ):
        if self.gate is not None:
            raise CfgdecodeError("an engine is made once")
        self.trie, self.token_names = Trie(tokens), None if names is None else dict(names)
        self.indexes, self.gate = TrieIndexes(self.trie), Gate(min(cache_bytes, 2**62))
        self.encode, self.shortcuts, self.renew_at = encode, shortcuts, renew_at
        self._renew()

    @property
    def size(self):
        return self.trie.size

    cdef size_t _renewal_bytes(self) noexcept:
        """A huge grammar raises the mark, or each of its matchers would have it bound anew."""
        cdef bint has_large = self.largest_program > self.renew_at // 8
        cdef size_t mark = self.renew_at + (4 * self.largest_program if has_large else 0)
        return min(mark, self.gate.work.state_limit // 4)

    cdef int _renew(self) except -1:
        splits = Splits(self.trie, self.indexes, self.gate.work, self.shortcuts)
        self.gate.owners.add(splits)
        self.bindings = WeakKeyDictionary()
        self.splits, self.largest_program = splits, 0
        return 0

    cdef int _enter(self) except -1:
        self.gate.enter()
        try:
            if self.splits.state_bytes() > self._renewal_bytes():
                self._renew()
        except BaseException:
            self.gate.leave()
            raise
        return 0

    def bind(self, owner, program):
        """The binding of a program, remembered for as long as `owner` lives."""
        cdef Binding binding
        self._enter()
        try:
            binding = self.bindings.get(owner)
            if binding is None or binding.state_bytes() > self._renewal_bytes():
                before = self.splits.state_bytes()
                if hasattr(program, "lexers"):
                    binding = Binding(self.gate, LalrParser(self.splits, program), self.encode)
                else:
                    binding = Binding(self.gate, EarleyParser(self.splits, program, self.token_names), self.encode)
                self.largest_program = max(self.largest_program, self.splits.state_bytes() - before)
                self.gate.owners.add(binding)
                self.bindings[owner] = binding
            return binding
        finally:
            self.gate.leave()

    def can_spell(self, Py_UCS4 character):
        return self.trie.alphabet.view().index_from(<int>character + 1) & 1 == 1

    def cache_info(self):
        """As in `vocabulary.CacheInfo`."""
        self.gate.enter()
        try:
            states = sum([(<TableOwner>owner).state_bytes() for owner in self.gate.recount()])
            return self.gate.charged, self.gate.hits, self.gate.misses, self.gate.drops, states
        finally:
            self.gate.leave()

    # Questions about one expression

    cdef StateId _live_state(self, regex) except -1:
        self.gate.work.weight = 4  # A front end may ask many.
        cdef StateId state = self.splits.new_lowering().pattern(regex, False)
        return state if is_alive(self.splits.regexes, state) else DEAD

    def is_empty(self, regex):
        self._enter()
        try:
            return self._live_state(regex) == DEAD
        finally:
            self.gate.leave()

    def example(self, regex):
        cdef Vec[uint8_t] text
        cdef StateId state
        self._enter()
        try:
            state = self._live_state(regex)
            if state == DEAD:
                return None
            self.splits.completions.shortest.write(state, &text)
            return (<char*>text.data)[:text.size].decode()
        finally:
            self.gate.leave()

    def matches(self, regex, str text not None):
        cdef Py_UCS4 code
        cdef StateId state
        self._enter()
        try:
            state = self.splits.new_lowering().pattern(regex, False)
            for code in text:
                state = step_char(self.splits.regexes, state, code)
            return self.splits.regexes.nullable(state) != 0
        finally:
            self.gate.leave()
