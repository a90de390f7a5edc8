# Turns an `ir.Program` into `Rules` and a `Lexing` that give exact masks. It picks the cheapest of three means that
# works: guards (guards.pxi), carried contexts (carried_contexts.pxi), or a rewritten grammar in which no terminal
# depends on its neighbours (rewriting.pxi).
#
# A *part* is a whole program that a composed program uses as one terminal, such as a JSON schema between two tags. A
# part's rules are copied in among the outer program's. It is rewritten first if it has ignored terminals, or terminals
# that end as `re.match` or a longest match does, or if it stands inside a JSON string. An LALR part is not copied: it
# stays one terminal (see earley/lalr_parts.pxi).

cdef bint skips_whitespace(program) except -1:
    return program.repeats_whitespace or bool(program.ignored) and not program.is_compact


cdef inline int role_of(int end_rule) noexcept:
    if end_rule >= FIRST_NAME:
        return end_rule
    return AFTER_NEW_VALUE if end_rule == AFTER_NEW else OPENS_SCOPE | IS_RESTRICTED * (end_rule == OPENS_RESTRICTED)


@cython.final
cdef class ProgramReader:
    cdef TokenTables tables
    # Maps the name of each named token to its id. It is None if there is no vocabulary, and then the tokens that a
    # grammar asks for are not looked up or checked.
    cdef object token_names
    cdef Lowering lowering
    cdef Rules rules
    # For each rule that has been read so far, its alternatives, as sequences of symbols. As in ir.py, rule i is the
    # symbol i, and terminal i is ~i.
    cdef list alternatives
    # For each rule in `alternatives` that has a special meaning, maps its index to its `ir.MemberSet`, `ir.Examples` or
    # `ir.Counted`.
    cdef dict special
    # Maps the index of each terminal that is an LALR part to a regex state with the same first bytes as the part. That
    # state takes the part's place while the rules are analysed. The dict is None in the reader that rewrites a part,
    # since a part may not contain an LALR part.
    cdef dict lalr_starts
    cdef bint has_parts, skips_whitespace
    # For error messages: None, or two terminals (as `ir` symbols) of which the first may swallow the start of the
    # second, as in `INT INT`. They may still stand side by side, as /ab?/ and "b" do in "abb". It stays None if the
    # grammar allows ignored text only where terminals would run together (`Rules.required_separators`).
    cdef object inseparable
    # For error messages: the indexes of the terminals that occur in some sentence, except as named tokens or in member
    # sets. It is None unless guards could not keep the terminals apart and the grammar was rewritten.
    cdef object usable_terminals

    def __init__(self, TokenTables tables, token_names, Lowering lowering, TokenLists token_lists):
        self.tables, self.token_names, self.lowering = tables, token_names, lowering
        self.rules, self.alternatives, self.special = Rules(tables.regexes, token_lists), [], {}

    cdef Lexing read(self, program):
        """Loads the program, and returns the cheapest `Lexing` that gives exact masks for it. The grammar may have been
        rewritten, so callers must use the `rules` of that lexing instead of `self.rules`."""
        self._load(program)
        cdef GuardedLexing guarded = GuardedLexing(self.rules, self.tables)
        cdef CarriedContexts carried
        cdef bint separable = guarded.settle(), mixed = self._mixes_lexing()
        # A compact grammar allows ignored text only between terminals that would run together, as in `not x` (see
        # required_separators.pxi). `GuardedLexing` cannot do that, so it serves such a grammar only if no terminal
        # needs a guard.
        if self.rules.required_separators is not None:
            separable = separable and not guarded.needs_any_guard()
        elif not separable:
            self.inseparable = (
                ~self.rules.terminals[guarded.inseparable_first].number_in_program,
                ~self.rules.terminals[guarded.inseparable_second].number_in_program,
            )
        if not self._restore_first_states(program) and separable and not mixed:
            return guarded
        if not mixed:
            carried = CarriedContexts(self.rules, self.tables)
            if carried.survey():
                return carried
        cdef Rewriting rewriting = Rewriting(self.rules)
        guarded = GuardedLexing(rewriting.loaded(), self.tables)
        self.usable_terminals = None if separable else rewriting.usable_terminals()
        guarded.settle()
        return guarded

    cdef bint is_lexing_plain(self, Lexing lexing) except -1:
        """Whether `lexing`, the result of `read`, is a `GuardedLexing` in which no terminal needs a guard, and whose
        rules were not rewritten and have no ignored terminals. Only such a grammar may contain an LALR part."""
        if lexing.rules is not self.rules or self.rules.ignored.size or not isinstance(lexing, GuardedLexing):
            return False
        return not (<GuardedLexing>lexing).needs_any_guard()

    cdef int _load(self, program) except -1:
        start = self._splice(program, False)
        untangle_operators(self.alternatives)
        self.skips_whitespace |= skips_whitespace(program)
        self.rules.ignores_at_start, self.rules.ignores_at_end = program.ignores_at_start, not program.last_terminals
        for symbol in program.last_terminals:
            if not 0 <= ~symbol < len(program.terminals):
                raise ArgumentError(f"the last symbol {symbol} is no terminal")
            self.rules.terminals[~symbol].is_last = True
        if not program.is_compact or not program.ignored:
            return self.rules.load(self.alternatives, start, program.ignored, self.special)
        first_states = {
            ~symbol: self.rules.terminals[~symbol].first_state
            for symbol in program.ignored if not self.rules.terminals[~symbol].sees_outside
        }
        self.rules.required_separators = RequiredSeparators(self.tables.completions, first_states)
        return self.rules.load(self.alternatives, start, (), self.special)

    cdef bint _mixes_lexing(self) noexcept:
        """Whether the grammar has one of two combinations that only a rewritten grammar can serve.

        One is ignored text and a part, since the ignored text has to stay out of the part. The other is a named token
        together with ignored text or a MATCH_END terminal, since no match may reach across the token.
        """
        cdef bint has_ignored = self.rules.ignored.size > 0 or self.rules.required_separators is not None
        cdef bint has_guards = False, has_tokens = False
        cdef int i
        for i in range(self.rules.terminals.size):
            has_guards |= self.rules.terminals[i].end_rule == MATCH_END
            has_tokens |= self.rules.terminals[i].is_named_token
        return self.has_parts and has_ignored or has_tokens and (has_ignored or has_guards)

    # Adding terminals

    cdef SymbolId _add_pattern(self, regex, int end_rule) except -1:
        cdef Regexes regexes = self.rules.regexes
        cdef StateId pattern = self.lowering.pattern(regex, False)
        cdef Node node = regexes.nodes[pattern]
        # A pattern that matches nothing, or a PLAIN one whose matches all have the same length, has no choice of where
        # to end. So it is stored as ANY_END, whatever its end rule. (PLAIN means no operators except concatenation,
        # choice and repetition.)
        if end_rule == ANY_END or pattern == DEAD or node.flags & PLAIN and node.shortest == node.longest:
            return self.rules.add_terminal(pattern, pattern, ANY_END)
        cdef SymbolId symbol
        if end_rule == LONGEST_END:
            end_rule = MATCH_END
            symbol = self.rules.add_terminal(pattern, longest_state(regexes, pattern), end_rule)
        else:
            pattern = self.lowering.pattern(regex, True)
            symbol = self.rules.add_terminal(pattern, ordered_state(regexes, pattern), end_rule)
        cdef Terminal* terminal = &self.rules.terminals[symbol]
        if end_rule == MATCH_END or not node.flags & PLAIN:
            find_extension(regexes, pattern, terminal.first_state, &terminal.extension)
        terminal.sees_outside = has_byte(&terminal.extension, LOOKS_PAST_ITS_END) or looks_back(regexes, pattern, 0)
        if terminal.sees_outside:
            self._defer_first_state(terminal, pattern)
        elif count_bytes(&terminal.extension) >= LARGE_EXTENSION:
            make_closing(regexes, pattern, &terminal.first_state, &terminal.extension)
        return symbol

    cdef SymbolId _add_spelled(self, regex, spelling, bint is_longest) except -1:
        """Adds a terminal that ends where `regex` does, and whose match must also match `spelling`. For a lexer that
        finds the keyword "if" by first matching a name, `regex` is that of names, and `spelling` is "if". If
        `is_longest` is true, `regex` ends at its longest match, and otherwise where `re.match` ends it.

        A guard cannot follow both patterns separately, so the terminal gets `sees_outside`, which rules out guards.
        """
        cdef StateId pattern = self.lowering.pattern(regex, not is_longest)
        cdef StateId wanted = self.lowering.pattern(spelling, False)
        cdef SymbolId symbol = self.rules.add_terminal(pattern, DEAD, MATCH_END)
        self.rules.terminals[symbol].spelling, self.rules.terminals[symbol].sees_outside = wanted, True
        self.rules.terminals[symbol].is_longest = is_longest
        self._defer_first_state(&self.rules.terminals[symbol], pattern)
        return symbol

    cdef int _defer_first_state(self, Terminal* terminal, StateId pattern) except -1:
        """Gives a terminal with `sees_outside` a temporary first state, for the analysis of the rules.

        The real first state is the one for the start of the text. For /(?<=a)b/ that is dead, so the analysis would
        drop a terminal that can match elsewhere. The temporary state matches any one character that could begin the
        pattern.
        """
        cdef Regexes regexes = self.rules.regexes
        terminal.first_state = regexes.one_of(regexes.classes.starting_with(first_bytes_of(regexes, pattern)))
        terminal.extension = no_bytes()
        return 0

    cdef int _restore_first_states(self, program) except -1:
        """Gives each used terminal with `sees_outside` its real first state for the start of the text, in place of the
        temporary one from `_defer_first_state`. Returns the number of those terminals. Raises `GrammarError` if one of
        them has the end rule EARLY_END."""
        cdef Regexes regexes = self.rules.regexes
        cdef Terminal* terminal
        cdef int symbol, count = 0
        for symbol in range(self.rules.terminals.size):
            terminal = &self.rules.terminals[symbol]
            if terminal.sees_outside and self.rules.is_used(symbol):
                if terminal.end_rule == EARLY_END:
                    place = program.places.get(~terminal.number_in_program, "its terminal")
                    raise GrammarError(f'with lexer="dynamic_complete", a lookaround cannot look outside {place}')
                terminal.first_state = real_first_state(regexes, terminal, terminal.pattern)
                count += 1
        return count

    cdef SymbolId _add_tokens(self, wanted, int negated) except -1:
        cdef Vec[TokenId] listed, others
        cdef Vec[TokenId]* tokens = &others if negated else &listed
        cdef TokenId token
        self.tables.regexes.work.spend(8 * self.tables.trie.size if negated else 0)
        if self.token_names is not None:
            for each in wanted:
                first, last = (each.start, each.stop - 1) if isinstance(each, range) else (each, each)
                self.tables.regexes.work.spend(self._token_id(last) - self._token_id(first))
                for token in range(self._token_id(first), self._token_id(last) + 1):
                    listed.push(token)
            listed.sort_unique()
            if negated:
                for token in range(self.tables.trie.size):
                    if negated == OTHER_TOKENS or self.tables.trie.is_text(token):
                        if not listed.view().holds(token):
                            others.push(token)
        # A terminal for named tokens reads no bytes. This state tells `Rules.load` whether the terminal is productive.
        cdef StateId state = ANY_CHAR if tokens.size or self.token_names is None else DEAD
        cdef SymbolId terminal = self.rules.add_terminal(DEAD, state, TOKENS)
        self.rules.terminals[terminal].tokens = self.rules.token_lists.lists.intern(tokens.view())
        return terminal

    cdef TokenId _token_id(self, wanted) except -1:
        token = self.token_names.get(wanted) if isinstance(wanted, str) else wanted
        if token is None:
            token = self.tables.trie.token_of(wanted.encode(errors="surrogatepass"))
        if not 0 <= token < self.tables.trie.size:
            raise VocabularyError(f"the grammar needs the token {wanted!r}, which this vocabulary does not have")
        return token

    # Adding a program and its parts

    cdef object _splice(self, program, bint is_part):
        """Adds the terminals and rules of a program and of its parts, and returns its start symbol, numbered as in
        ir.py. `is_part` says that the program is itself embedded in another."""
        cdef SymbolId terminal
        symbols, parts = [], []
        for regex, end_rule in program.terminals:
            if end_rule == PART or end_rule == JSON_PART:
                parts.append((len(symbols), regex, end_rule == JSON_PART))
                # The program's ignored text may stand around a part, but not inside it, so the part's terminals allow
                # none. If the program ignores anything, the loop below puts this empty terminal next to the part, to
                # allow ignored text there.
                terminal = self.rules.add_terminal(EMPTY, EMPTY, ANY_END)
            elif end_rule == LALR_PART:
                if is_part or self.lalr_starts is None:
                    raise GrammarError("an LALR program cannot be a part of a part")
                terminal = self.rules.add_terminal(DEAD, <int>self.lalr_starts[len(symbols)], ANY_END)
                self.has_parts = True
            elif end_rule == TOKENS:
                terminal = self._add_tokens(regex[0], regex[1])
            elif end_rule == SPELLED_END:
                terminal = self._add_spelled(regex[0], regex[1], regex[2] == LONGEST_END)
            elif end_rule == TOKEN_TEXT:
                terminal = self._add_pattern(regex, ANY_END)
            elif AFTER_NEW <= end_rule <= OPENS_RESTRICTED or end_rule >= FIRST_NAME:
                terminal = self._add_pattern(regex, ANY_END)
                self.rules.terminals[terminal].role = role_of(end_rule)
            else:
                terminal = self._add_pattern(regex, end_rule)
            self.rules.terminals[terminal].in_part = is_part
            self.rules.terminals[terminal].is_named_token = end_rule in (TOKENS, TOKEN_TEXT)
            symbols.append(~terminal)
        if not is_part and not parts:
            self.alternatives += program.rules
            self.special.update(program.special)
            return program.start
        self.has_parts = True
        for index, part, is_escaped in parts:
            start = self._splice_part(part, is_escaped)
            if program.ignored:
                marker = symbols[index]
                self.alternatives.append([(start, marker) if program.last_terminals else (marker, start)])
            symbols[index] = len(self.alternatives) - 1 if program.ignored else start
        return self._append(program.rules, program.special, program.start, symbols)

    cdef object _splice_part(self, part, bint is_escaped):
        self.lowering.descend()
        self.skips_whitespace |= skips_whitespace(part)
        has_lexing = any([end_rule in (MATCH_END, LONGEST_END, SPELLED_END) for _, end_rule in part.terminals])
        if part.ignored or has_lexing or is_escaped:
            start = self._splice_rewritten(part, is_escaped)
        else:
            start = self._splice(part, True)
        self.lowering.depth -= 1
        return start

    cdef object _splice_rewritten(self, part, bint is_escaped):
        """Rewrites a part (see rewriting.pxi), adds the result, and returns its start symbol.

        After rewriting, no terminal depends on its neighbours. So for a part inside a JSON string (`is_escaped`), each
        terminal can be wrapped by itself in the operator that decodes JSON escapes.
        """
        cdef ProgramReader reader = ProgramReader(self.tables, self.token_names, self.lowering, self.rules.token_lists)
        cdef Terminal* terminal
        cdef int i
        reader._load(part)
        reader._restore_first_states(part)
        cdef Rewriting rewriting = Rewriting(reader.rules)
        symbols = []
        for i in range(rewriting.result.terminals.size):
            symbols.append(~self.rules.copy_terminal(&rewriting.result.terminals[i]))
            terminal = &self.rules.terminals[self.rules.terminals.size - 1]
            terminal.in_part = True
            if is_escaped:
                terminal.pattern = terminal.first_state = self.rules.regexes.json_body(terminal.first_state)
        return self._append(rewriting.new_rules, rewriting.special, len(rewriting.new_rules) - 1, symbols)

    @cython.boundscheck(True)
    cdef object _append(self, rules, special, int start, list terminals):
        """Appends a program's rules to `self.alternatives`, and their special meanings to `self.special`, renumbered to
        follow the rules that are already there. Returns the renumbered start symbol. `terminals[i]` is the symbol that
        replaces the program's terminal i."""
        cdef int symbol, base = len(self.alternatives)
        for symbol, meaning in special.items():
            if isinstance(meaning, ir.Counted):
                meaning = meaning._replace(item=base + meaning.item if meaning.item >= 0 else terminals[~meaning.item])
            self.special[base + symbol] = meaning
        for rule in rules:
            self.alternatives.append(
                [[base + symbol if symbol >= 0 else terminals[~symbol] for symbol in symbols] for symbols in rule]
            )
        return base + start if start >= 0 else terminals[~start]
