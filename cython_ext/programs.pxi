# From an `ir.Program` to rules that give exact masks, by the cheapest of three means: guards (separation.pxi),
# contexts that ride along (scanning.pxi), or a rewritten grammar (contexts.pxi).
#
# A part of a composed program is spliced in as plain rules, so one with its own lexing is rewritten first.

@cython.final
cdef class ProgramReader:
    cdef Splits splits
    cdef object names  # of tokens; None where any token may be named, and none is there
    cdef Lowering lowering
    cdef Rules rules
    cdef list alternatives  # of each rule, numbered as in ir.py
    cdef Scanning scanning  # Usually it stays None.
    cdef object inseparable

    def __init__(self, Splits splits, names):
        self.splits, self.names = splits, names
        self.lowering = Lowering(splits.automata, splits.alphabet)
        self.rules = Rules(splits.automata)

    cdef Rules read(self, program):
        self._load(program)
        cdef Terminal* terminals = self.rules.terminals.data
        cdef Separation separation = Separation(self.rules)
        cdef bint separable = separation.settle(), mixed = self._mixes_lexing()
        if not separable:
            self.inseparable = ~terminals[separation.first].origin, ~terminals[separation.second].origin
        if not self._restore_lookouts(program) and separable and not mixed:
            return self.rules
        scanning = Scanning(self.rules, self.splits.completions)
        if mixed or not scanning.survey():
            return Contexts(scanning).rewrite()
        self.scanning = scanning
        return self.rules

    cdef int _load(self, program) except -1:
        self.alternatives = []
        start = self._splice(program, False)
        untangle_operators(self.alternatives)
        return self.rules.load(self.alternatives, start, program.ignored)

    cdef bint _mixes_lexing(self) noexcept:
        """Whether ignored terminals or guards would reach into a part, or across a whole token."""
        cdef bint guarded = self.rules.ignored.size > 0, inner = False, tokens = False
        cdef int i
        for i in range(self.rules.terminals.size):
            guarded |= self.rules.terminals[i].ending == MATCH_END
            inner |= self.rules.terminals[i].inner
            tokens |= self.rules.terminals[i].ending == TOKENS
        return inner and self.rules.ignored.size > 0 or tokens and guarded

    cdef int _restore_lookouts(self, program) except -1:
        """Gives the terminals that look out their own first states. Returns whether there are any."""
        cdef Terminal* terminal
        cdef int i, count = 0
        for i in range(self.rules.terminals.size):
            terminal = &self.rules.terminals[i]
            if terminal.looks_out and self.rules.is_used(i):
                if terminal.ending == EARLY_END:
                    place = program.places.get(~terminal.origin, "its terminal")
                    raise GrammarError(f'with lexer="dynamic_complete", a lookaround cannot look outside {place}')
                terminal.state, count = self.splits.automata.ordered(terminal.pattern), count + 1
        return count

    # Parts

    cdef object _splice(self, program, bint inner):
        """Adds a program's terminals and rules, and returns its start symbol."""
        cdef int index
        symbols, parts = [], []
        for regex, ending in program.terminals:
            if ending == PART:
                parts.append((len(symbols), regex))
                index = self.rules.add_terminal(EMPTY, EMPTY, ANY_END)  # Ignored terminals stand before this one.
            elif ending == TOKENS:
                index = self._add_tokens(regex[0], regex[1])
            else:
                index = add_terminal(self.rules, self.lowering, regex, ending)
            self.rules.terminals[index].inner = inner
            symbols.append(~index)
        if not inner and not parts:
            self.alternatives += program.rules
            return program.start
        for index, part in parts:
            start = self._splice_part(part)
            if program.ignored:
                self.alternatives.append([(symbols[index], start)])
            symbols[index] = len(self.alternatives) - 1 if program.ignored else start
        return self._append(program.rules, program.start, symbols)

    cdef object _splice_part(self, part):
        self.lowering.descend()
        if part.ignored or any([ending == MATCH_END for _, ending in part.terminals]):
            start = self._splice_rewritten(part)
        else:
            start = self._splice(part, True)
        self.lowering.depth -= 1
        return start

    cdef object _splice_rewritten(self, part):
        cdef ProgramReader reader = ProgramReader(self.splits, self.names)
        cdef int i
        reader.lowering, reader.rules.token_lists = self.lowering, self.rules.token_lists
        reader._load(part)
        reader._restore_lookouts(part)
        cdef Contexts contexts = Contexts(Scanning(reader.rules, self.splits.completions))
        contexts.deduce_all()
        symbols = []
        for i in range(contexts.result.terminals.size):
            symbols.append(~self.rules.copy_terminal(&contexts.result.terminals[i]))
            self.rules.terminals[self.rules.terminals.size - 1].inner = True
        return self._append(contexts.rules, len(contexts.rules) - 1, symbols)

    @cython.boundscheck(True)
    cdef object _append(self, rules, int start, list terminals):
        cdef int symbol, base = len(self.alternatives)
        for rule in rules:
            self.alternatives.append(
                [[base + symbol if symbol >= 0 else terminals[~symbol] for symbol in symbols] for symbols in rule]
            )
        return base + start if start >= 0 else terminals[~start]

    # Whole tokens

    cdef int _add_tokens(self, wanted, bint negated) except -1:
        cdef Trie trie = self.splits.trie
        cdef Vec[int] listed, others
        cdef int token
        for each in wanted if self.names is not None else ():
            listed.push(self._token_id(each))
        listed.sort_unique()
        self.splits.automata.meter.spend(8 * trie.size if negated else 0)
        for token in range(trie.size if negated and self.names is not None else 0):
            if trie.length_of(token) and not holds(listed.data, listed.size, token):
                others.push(token)
        cdef Vec[int]* tokens = &others if negated else &listed
        # Its state only says whether it is productive.
        cdef int index = self.rules.add_terminal(DEAD, ANY_CHAR if tokens.size or self.names is None else DEAD, TOKENS)
        self.rules.terminals[index].tokens = self.rules.token_lists.lists.intern(tokens.data, tokens.size)
        return index

    cdef int _token_id(self, wanted) except -1:
        cdef Trie trie = self.splits.trie
        token = self.names.get(wanted) if isinstance(wanted, str) else wanted
        if token is None:
            token = trie.token_of(wanted.encode(errors="surrogatepass"))
        if not 0 <= token < trie.size:
            raise VocabularyError(f"the grammar needs the token {wanted!r}, which this vocabulary does not have")
        return token
