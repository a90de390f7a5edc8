# Whether guards alone give exact masks for a grammar.
#
# A terminal that ends where `re.match` ends it may swallow what must follow it, and then a live regex state is no
# promise that the text can end. That cannot happen if each pair of neighbours can be kept apart: the second can
# begin with a byte that does not extend the first, directly or after an ignored terminal. Most grammars are like
# that. The others are rewritten by contexts.pxi.

cdef enum:
    LOOKS_PAST_ITS_END = 0xFF  # marks an extension; no character begins with this byte
    MAX_EXPLORED = 2000  # states of one terminal, before its letters stand in for its extension


cdef int find_extension(Automata automata, Terminal* terminal) except -1 nogil:
    cdef int index = <int>automata.extension_index.get(terminal.state)
    if index >= 0:
        terminal.extension = automata.extensions[index]
        return 0
    if not explore_extension(automata, terminal):
        add_letters(automata, terminal.pattern, &terminal.extension)
    automata.extensions.push(terminal.extension)
    automata.extension_index.put(terminal.state, automata.extensions.size - 1)
    return 0


cdef int explore_extension(Automata automata, Terminal* terminal) except -1 nogil:
    """Returns False if it gave up."""
    cdef Vec[int] todo, threads
    cdef Map seen
    cdef Row* row
    cdef int i, state, target
    todo.push(terminal.state)
    while todo.size:
        if seen.size > MAX_EXPLORED and automata.nodes[terminal.pattern].flags & PLAIN:
            return False
        state, threads.size = todo.pop(), 0
        if automata.nullable(state):
            automata.add_live_bytes(&terminal.extension, state)
        if automata.nodes[state].kind == ORDERED:
            automata.operands(state, &threads)
        for i in range(0, threads.size, 2):
            if threads[i + 1] == EMPTY and threads[i] != ANY_TEXT:
                add_byte(&terminal.extension, LOOKS_PAST_ITS_END)
                return True
        row = automata.row(state)
        for i in range(1, row.partition.blocks):
            target = automata.move(state, row, i)
            if target != DEAD and seen.put(target, 0):
                todo.push(target)
    return True


cdef int add_letters(Automata automata, int pattern, ByteSet* letters) except -1 nogil:
    cdef Vec[int] todo
    cdef Map seen
    cdef Node of
    cdef int i, node
    todo.push(pattern)
    while todo.size:
        node = todo.pop()
        if not seen.put(node, 0):
            continue
        of = automata.nodes[node]
        if of.kind == CLASS:
            automata.classes.add_leads(letters, of.a)
        for i in range(of.shortest if of.kind == TEXT else 0):
            add_byte(letters, lead_byte(automata.lists.items(of.a)[of.b + i]))
        automata.operands(node, &todo)
    return 0


@cython.final
cdef class Separation:
    cdef Rules rules
    cdef int first, second  # neighbours that were not shown to be separable, or -1

    def __init__(self, Rules rules):
        self.rules = rules
        self.first = self.second = -1

    cdef int settle(self) except -1 nogil:
        """Fills in the terminals' guards, openings and separators. Returns whether all neighbours are separable."""
        cdef Vec[int] extensible
        cdef Terminal* terminal
        cdef int i
        for i in range(self.rules.terminals.size):
            if self.rules.terminals[i].ending == MATCH_END and count_bytes(&self.rules.terminals[i].extension):
                if self.rules.is_used(i):
                    extensible.push(i)
        for i in range(self.rules.terminals.size):
            terminal = &self.rules.terminals[i]
            if extensible.size and self.rules.is_used(i):
                self.rules.automata.add_live_bytes(&terminal.opening, terminal.state)
            else:
                terminal.opening = self.rules.first[i]
        while extensible.size:
            if not self._settle_alike(&extensible):
                return False
        return True

    cdef int _settle_alike(self, Vec[int]* extensible) except -1 nogil:
        """Settles, and takes off the list, the last terminal and those like it."""
        cdef Terminal* terminals = self.rules.terminals.data
        cdef Terminal model = terminals[extensible.data[extensible.size - 1]]
        cdef Vec[int] alike, ended, followers
        cdef ByteSet following = no_bytes()
        cdef int i, terminal, kept = 0, separator = self._separator(&model.extension)
        cdef bint separated = False
        for i in range(extensible.size):
            terminal = extensible.data[i]
            if are_alike(&terminals[terminal], &model):
                alike.push(terminal)
            else:
                extensible.data[kept] = terminal
                kept += 1
        extensible.size = kept
        ended.extend(alike.data, alike.size)
        self.rules.followers(&ended, &followers)
        for i in range(self.rules.terminals.size if model.ignored else 0):
            if self.rules.is_used(i) and not terminals[i].ignored:
                followers.push(i)
        for i in range(self.rules.ignored.size):
            add_bytes(&following, &self.rules.first[self.rules.ignored[i]])
        for i in range(followers.size):
            add_bytes(&following, &self.rules.first[followers[i]])
            if not share_a_byte(&terminals[followers[i]].opening, &model.extension):
                continue
            if separator >= 0 and narrow(&terminals[followers[i]].opening, &terminals[separator].extension):
                separated = True
            elif not narrow(&terminals[followers[i]].opening, &model.extension):
                self.first, self.second = alike[0], followers[i]
                return False
        for i in range(alike.size):
            terminals[alike[i]].guarded = share_a_byte(&following, &model.extension)
            terminals[alike[i]].separator = separator if separated else -1
        return True

    cdef int _separator(self, const ByteSet* extension) noexcept nogil:
        """The ignored terminal that is best at ending a terminal with this extension, or -1."""
        cdef const Terminal* candidate
        cdef int i, best = -1
        cdef int64_t rank, best_rank = 0
        for i in range(self.rules.ignored.size):
            candidate = &self.rules.terminals[self.rules.ignored[i]]
            rank = pair(self.rules.automata.nodes[candidate.state].shortest, count_bytes(&candidate.extension))
            if has_byte_outside(&candidate.opening, extension) and (best < 0 or rank < best_rank):
                best, best_rank = self.rules.ignored[i], rank
        return best


cdef inline bint are_alike(const Terminal* a, const Terminal* b) noexcept nogil:
    return a.ignored == b.ignored and memcmp(&a.extension, &b.extension, sizeof(ByteSet)) == 0


cdef bint narrow(ByteSet* opening, const ByteSet* unwanted) noexcept nogil:
    """Removes the unwanted bytes, unless none would be left."""
    if not has_byte_outside(opening, unwanted):
        return False
    remove_bytes(opening, unwanted)
    return True


cdef int add_terminal(Rules rules, Lowering lowering, regex, int ending) except -1:
    """Lowers a terminal of a program, and finds out how it depends on its neighbours."""
    cdef Automata automata = rules.automata
    cdef int pattern = lowering.pattern(regex, False)
    cdef Node of = automata.nodes[pattern]
    # With a fixed length there is only one place to end.
    if ending == ANY_END or pattern == DEAD or of.flags & PLAIN and of.shortest == of.longest:
        return rules.add_terminal(pattern, pattern, ANY_END)
    pattern = lowering.pattern(regex, True)
    cdef int index = rules.add_terminal(pattern, automata.ordered(pattern), ending)
    cdef Terminal* terminal = &rules.terminals[index]
    if ending == MATCH_END or not of.flags & PLAIN:
        find_extension(automata, terminal)
    terminal.looks_out = has_byte(&terminal.extension, LOOKS_PAST_ITS_END) or looks_back(automata, pattern, 0)
    if terminal.looks_out:
        # Until the rules are read, a live state stands in, with every first byte that any context allows.
        terminal.state = automata.one_of(automata.classes.starting_with(&automata.row(pattern).partition.first))
        terminal.extension = no_bytes()
    return index
