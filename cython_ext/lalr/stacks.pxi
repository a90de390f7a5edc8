# Runs Lark's LALR table on interned stacks, and tracks indentation as Lark's Indenter does.
#
# A *stack state* is all that the parser knows: a stack of LR states, the open indentation levels, and the number of
# open brackets. Symbols are numbered from 0: the terminals, then the end of the text, then the rules.
#
# Stacks with the same top often allow the same tokens (see stack_tops.pxi). So the methods that run the table report
# how far down the stack they read: each reduction lowers `lowest[0]` to the height of the entry that it uncovers, if
# that is lower. The bottom entry has height 1. `lowest` may be NULL.

cdef extern from *:
    ctypedef int LrStateId "ID(LrState)"
    ctypedef int StackId "ID(Stack)"
    ctypedef int LevelId "ID(Level)"

cdef enum:
    NO_STACK = 0
    NO_LEVEL = 0
    NO_STACK_STATE = 0
    IGNORED = -1  # stands in place of a symbol for an ignored terminal, which is never fed to the table
    MAX_COLUMN = 4095  # A line may be indented by at most this many columns.
    # `_shift` assumes an endless cycle, and rejects the symbol, after (this number * the table's number of LR states)
    # reductions in a row that do not make the stack lower than it has already been during that call.
    IDLE_REDUCTIONS_PER_STATE = 64


cdef struct Stack:
    LrStateId top
    StackId below

cdef struct Level:
    int column
    LevelId outer

cdef struct StackState:
    StackId stack
    LevelId level
    int brackets

cdef struct Action:
    bint reduces
    int target  # the index in `Stacks.reductions` if `reduces` is True, and otherwise the LR state to push

cdef struct Reduction:
    SymbolId rule
    int length

cdef struct LrItem:
    # The reduction that stands for finishing the item: the symbol that its rule yields, and the number of symbols
    # before its dot, which are the ones on the stack.
    Reduction so_far
    int terminals_needed  # the fewest terminals that the symbols after the dot can derive
    # The first terminal of a shortest text of the symbols after the dot; NO_SYMBOL if that text is empty.
    SymbolId first_terminal

cdef struct Fed:
    # A cached result of `Stacks.feed`: the stack state after a terminal (NO_STACK_STATE if it is rejected), and the
    # height of the lowest stack entry that a reduction uncovered on the way (ENDLESS if there was no reduction).
    StackStateId after
    int lowest

cdef struct Verdict:
    # A cached answer (`holds`) of `Stacks.may_end` or `DeadEnds.is_dead_end`. `lowest` is the height of the lowest
    # stack entry that the answer depends on, where the bottom entry has height 1. It is 0 if the answer is taken to
    # depend on the whole stack, and ENDLESS if it depends only on the top entry.
    bint holds
    int lowest


cdef inline void note_height(int* lowest, int height) noexcept nogil:
    if lowest and height < lowest[0]:
        lowest[0] = height


@cython.final
cdef class Stacks:
    cdef Workspace work
    cdef Map[Action] actions  # Lark's table of shifts, reductions and gotos, keyed by LR state and symbol
    cdef Vec[Reduction] reductions
    cdef Vec[LrItem] items
    cdef Vec[int] item_starts  # for each LR state, where its kernel items start in `items`
    cdef LrStateId last_state  # the accepting LR state
    cdef SymbolId end_of_text
    # The symbols that Lark's Indenter uses for a newline, an indent and a dedent. All are NO_SYMBOL without an
    # Indenter.
    cdef SymbolId newline, indent, dedent
    cdef bint ends_last_line  # whether the Indenter supplies a newline at the end of a text that lacks one
    # For each terminal: 1 if the Indenter counts it as an opening bracket, -1 as a closing one, and otherwise 0.
    cdef Vec[int] bracket_change
    # Gives an id to each LR stack that has been reached so far.
    cdef Numbering[Stack] stacks
    cdef Vec[int] heights  # indexed by StackId: the number of LR states on that stack
    cdef Numbering[Level] levels
    cdef Numbering[StackState] stack_states
    cdef StackStateId first  # the stack state at the start of the text
    # For each LR state: a stack state whose stack has that LR state on top, and is as short as the table allows. It is
    # NO_STACK_STATE if the table cannot reach the LR state.
    cdef Vec[StackStateId] samples
    cdef Map[Fed] fed  # the results of `feed`, keyed by stack state and the terminal's symbol
    cdef Map[Verdict] can_end  # the results of `may_end`, keyed by stack state

    def __init__(self, Workspace work, program):
        cdef LrStateId number
        self.work = work
        self.stacks.intern(Stack(UNKNOWN, UNKNOWN))  # a placeholder that takes the id 0, NO_STACK
        self.heights.push(0)
        self.levels.intern(Level(0, UNKNOWN))  # the unindented level, which takes the id 0, NO_LEVEL
        self.stack_states.intern(StackState(UNKNOWN, NO_LEVEL, 0))  # a placeholder that takes the id 0, NO_STACK_STATE
        for rule, length in program.rules:
            self.reductions.push(Reduction(rule, length))
        for number in range(len(program.states)):
            for symbol, reduces, target in program.states[number].actions:
                self.actions.put(key_of(number, symbol), Action(reduces, target))
            self.item_starts.push(self.items.size)
            for read, rule, needed, first in program.states[number].items:
                self.items.push(LrItem(Reduction(rule, read), min(needed, ENDLESS), first))
        self.item_starts.push(self.items.size)
        self.last_state, self.end_of_text = program.last_state, <int>len(program.terminals)
        self.newline = self.indent = self.dedent = NO_SYMBOL
        self.bracket_change.pad(self.end_of_text, 0)
        if program.indenter is not None:
            self.newline, self.indent, self.dedent = program.indenter[:3]
            self.ends_last_line = program.indenter.ends_last_line
            for terminal in program.indenter.closing:
                self.bracket_change[terminal] = -1
            for terminal in program.indenter.opening:
                self.bracket_change[terminal] = 1
        self.first = self._stack_state(self.push(Stack(program.first_state, NO_STACK)), NO_LEVEL, 0)
        self._find_samples(program)

    cdef int _find_samples(self, program) except -1:
        """Fills `samples` with a short stack for each reachable LR state, by a breadth-first search of the table."""
        cdef StackState before
        cdef SymbolId symbol
        cdef LrStateId target
        self.samples.pad(len(program.states), NO_STACK_STATE)
        self.samples[program.first_state] = self.first
        order = [program.first_state]
        for state in order:
            for symbol, reduces, target in sorted(program.states[state].actions):
                if reduces or self.samples[target] != NO_STACK_STATE:
                    continue
                before = self.stack_states[self.samples[state]]
                if symbol == self.indent:
                    before.level = self.levels.intern(Level(self.levels[before.level].column + 1, before.level))
                elif symbol == self.dedent and before.level != NO_LEVEL:
                    before.level = self.levels[before.level].outer
                elif symbol < self.end_of_text:
                    before.brackets = max(before.brackets + self.bracket_change[symbol], 0)
                before.stack = self.push(Stack(target, before.stack))
                self.samples[target] = self._stack_state(before.stack, before.level, before.brackets)
                order.append(target)
        return 0

    cdef size_t bytes(self) noexcept nogil:
        return (
            self.stacks.bytes() + self.heights.bytes() + self.levels.bytes() + self.stack_states.bytes()
            + self.fed.bytes() + self.can_end.bytes()
        )

    cdef inline StackId push(self, Stack stack) except -1 nogil:
        # Reserve first, so that a failed allocation cannot leave a stack without its height.
        self.heights.reserve(self.heights.size + 1)
        cdef StackId number = self.stacks.intern(stack)
        if number == self.heights.size:
            self.heights.push(self.heights[stack.below] + 1)
        return number

    cdef inline StackStateId _stack_state(self, StackId stack, LevelId level, int brackets) except -1 nogil:
        if stack == NO_STACK or brackets < 0:
            return NO_STACK_STATE
        return self.stack_states.intern(StackState(stack, level, brackets))

    cdef inline LrStateId lr_state(self, StackStateId stack_state) noexcept nogil:
        return self.stacks[self.stack_states[stack_state].stack].top

    cdef inline StackStateId sample_like(self, StackStateId stack_state) noexcept nogil:
        return self.samples[self.lr_state(stack_state)]

    cdef inline Span[LrItem] items_of(self, LrStateId state) noexcept nogil:
        return self.items.view().between(self.item_starts[state], self.item_starts[state + 1])

    cdef inline bint is_line_break(self, StackStateId stack_state, SymbolId symbol) noexcept nogil:
        """Whether the symbol is the newline terminal of Lark's Indenter, and no bracket is open. Inside brackets, the
        Indenter hides a newline from the parser and ignores the next line's indentation."""
        return symbol == self.newline and symbol != IGNORED and self.stack_states[stack_state].brackets == 0

    cdef int add_columns(self, StackStateId stack_state, Vec[int]* columns) except -1 nogil:
        """Appends the columns of the open indentation levels, the deepest first, and then 0."""
        cdef LevelId level = self.stack_states[stack_state].level
        while level != NO_LEVEL:
            columns.push(self.levels[level].column)
            level = self.levels[level].outer
        return columns.push(0)

    # The methods below run the LALR table on a stack.

    cdef inline int reduce(self, Stack* stack, Reduction reduction, int* lowest) except -1 nogil:
        """Pops `reduction.length` LR states from `stack`, in place, and pushes the table's goto for the reduction's
        rule. Returns whether the table has that goto; if not, `stack` is left invalid.

        The new stack is not interned, because most are only passed through on the way to a shift.
        """
        cdef StackId below = stack.below if reduction.length else self.push(stack[0])
        cdef int _
        for _ in range(reduction.length - 1):
            below = self.stacks[below].below
        note_height(lowest, self.heights[below])
        stack[0] = Stack(self.actions.get(key_of(self.stacks[below].top, reduction.rule)).target, below)
        return stack.top != UNKNOWN

    cdef StackId _shift(self, StackId before, SymbolId symbol, int* lowest) except -1 nogil:
        """Makes the table's reductions for the symbol, then shifts it, and returns the resulting stack. Returns
        NO_STACK if the table rejects the symbol, or seems to reduce for ever.

        The symbol `end_of_text` is never shifted. For it, the result is the stack that has the accepting state on top.
        """
        cdef Stack stack = self.stacks[before]
        cdef Action action
        cdef int floor = ENDLESS, idle = 0
        # Where a priority resolves a conflict in favour of a cycle of rules, such as `a: b` and `b: a`, Lark reduces
        # for ever. To detect that, `idle` counts the reductions since the stack was last lower than ever before in this
        # call (`floor`). If there are too many, the loop ends and the symbol is rejected.
        while idle < IDLE_REDUCTIONS_PER_STATE * self.samples.size:
            idle = 0 if self.heights[stack.below] < floor else idle + 1
            floor = min(floor, self.heights[stack.below])
            self.work.spend(2)
            action = self.actions.get(key_of(stack.top, symbol))
            if action.target == UNKNOWN:
                break
            if not action.reduces:
                return self.push(Stack(action.target, self.push(stack)))
            if not self.reduce(&stack, self.reductions[action.target], lowest):
                break
            if symbol == self.end_of_text and stack.top == self.last_state:
                return self.push(stack)
        return NO_STACK

    cdef StackStateId feed(self, StackStateId stack_state, SymbolId terminal, int* lowest) except -1 nogil:
        """Returns the stack state after a terminal, or NO_STACK_STATE if the parser rejects the terminal.

        An ignored terminal changes nothing, and nor does the Indenter's newline inside brackets.
        """
        if terminal == IGNORED or terminal == self.newline and not self.is_line_break(stack_state, terminal):
            return stack_state
        cdef StackState before = self.stack_states[stack_state]
        cdef Fed fed = self.fed.get(key_of(stack_state, terminal))
        cdef StackId stack
        if fed.after == UNKNOWN:
            fed.lowest = ENDLESS
            stack = self._shift(before.stack, terminal, &fed.lowest)
            fed.after = self._stack_state(stack, before.level, before.brackets + self.bracket_change[terminal])
            self.fed.put(key_of(stack_state, terminal), fed)
        note_height(lowest, fed.lowest)
        return fed.after

    cdef StackStateId indent_to(self, StackStateId stack_state, int column, int* lowest) except -1 nogil:
        """Returns the stack state after the indent or the dedents, if any, for a line that starts at `column`.

        The result is NO_STACK_STATE if the table rejects them, or if a dedent ends at a column that no open level has.
        If `column` is NO_LINE_BREAK, no new line has begun, and nothing changes.
        """
        if column == NO_LINE_BREAK:
            return stack_state
        cdef StackState now = self.stack_states[stack_state]
        if column > self.levels[now.level].column:
            now.stack = self._shift(now.stack, self.indent, lowest)
            return self._stack_state(now.stack, self.levels.intern(Level(column, now.level)), now.brackets)
        while column < self.levels[now.level].column and now.stack != NO_STACK:
            now.stack, now.level = self._shift(now.stack, self.dedent, lowest), self.levels[now.level].outer
        if column != self.levels[now.level].column:
            return NO_STACK_STATE
        return self._stack_state(now.stack, now.level, now.brackets)

    cdef int may_end(self, StackStateId stack_state, int* lowest) except -1 nogil:
        cdef Verdict verdict = self.can_end.get(stack_state)
        cdef StackStateId after_line
        if verdict.lowest == UNKNOWN:
            verdict.lowest = ENDLESS
            verdict.holds = self._takes_end(stack_state, &verdict.lowest)
            if not verdict.holds and self.ends_last_line and self.is_line_break(stack_state, self.newline):
                after_line = self.feed(stack_state, self.newline, &verdict.lowest)
                verdict.holds = after_line != NO_STACK_STATE and self._takes_end(after_line, &verdict.lowest)
            self.can_end.put(stack_state, verdict)
        note_height(lowest, verdict.lowest)
        return verdict.holds

    cdef int _takes_end(self, StackStateId stack_state, int* lowest) except -1 nogil:
        cdef StackStateId closed = self.indent_to(stack_state, 0, lowest)
        if closed == NO_STACK_STATE:
            return False
        return self._shift(self.stack_states[closed].stack, self.end_of_text, lowest) != NO_STACK
