# Estimates the fewest terminals that finish the open rules of an LR stack: after `[(1`, two are needed, `)` and `]`.
# The estimate ignores the table's conflicts and the lexer, so it promises nothing. It guides the search in routes.pxi,
# and the parser's cost bound is computed from it.

cdef struct Estimate:
    int terminals  # the estimated fewest terminals that finish a stack's open rules; ENDLESS if none can finish them
    # The first of the terminals that finish the stack; NO_SYMBOL if none is needed, or none can. Where several ways are
    # equally short, the choice depends on which stacks were searched before.
    SymbolId first_terminal


cdef struct ReachedStack:
    StackId stack
    int source  # the index, in the list `reached` of `_search`, of the stack that was reduced to give this one
    LrItem item  # the kernel item of the source stack's top LR state that was finished and reduced to give this stack
    int terminals  # how many terminals must be written to get here from the stack that the search began with


@cython.final
cdef class Estimates:
    cdef Stacks stacks
    cdef Map[Estimate] known  # keyed by LR stack: its estimate, once `_search` has found it
    cdef Map[SymbolId] firsts_by_table  # the results of `first_terminal_by_table`, keyed by LR stack

    def __init__(self, Stacks stacks):
        self.stacks = stacks

    cdef size_t bytes(self) noexcept nogil:
        return self.known.bytes() + self.firsts_by_table.bytes()

    cdef int terminals_needed(self, StackStateId stack_state) except -1 nogil:
        return self._needed_by(self.stacks.stack_states[stack_state].stack)

    cdef inline int _needed_by(self, StackId stack) except -1 nogil:
        if not self.known.has(stack):
            self._search(stack)
        return self.known.get(stack).terminals

    cdef SymbolId first_terminal(self, StackStateId stack_state) except -2 nogil:
        self.terminals_needed(stack_state)
        return self.known.get(self.stacks.stack_states[stack_state].stack).first_terminal

    cdef SymbolId first_terminal_by_table(self, StackStateId stack_state) except -2 nogil:
        """Like `first_terminal`, but the result depends only on the stack. Among equally short ways, it takes the one
        whose item comes first in the table. It returns NO_SYMBOL if that way runs around a cycle of rules."""
        cdef StackId stack = self.stacks.stack_states[stack_state].stack
        cdef SymbolId first = NO_SYMBOL
        cdef Vec[StackId] passed
        cdef Set seen
        while stack != NO_STACK and not self.firsts_by_table.has(stack) and seen.add(stack):
            passed.push(stack)
            stack = self._take_first_item(stack, &first)
        if self.firsts_by_table.has(stack):
            first = self.firsts_by_table.get(stack)
        for stack in passed.view():
            self.firsts_by_table.put(stack, first)
        return first

    cdef StackId _take_first_item(self, StackId stack, SymbolId* first) except -1 nogil:
        """Finds the first item of the top LR state that begins a shortest way to finish the stack. If the item needs no
        terminal, it returns the stack that the item reduces to. Otherwise it puts the item's first terminal in `first`,
        and returns NO_STACK. It also returns NO_STACK if no terminal is needed, or none can finish the stack."""
        cdef Stack reduced, top = self.stacks.stacks[stack]
        cdef LrItem item
        cdef int needed = self._needed_by(stack)
        if needed == 0 or needed >= ENDLESS:
            return NO_STACK
        for item in self.stacks.items_of(top.top):
            self.stacks.work.spend(4)
            reduced = top
            if item.terminals_needed <= needed and self.stacks.reduce(&reduced, item.so_far, NULL):
                stack = self.stacks.push(reduced)
                if self._needed_by(stack) == needed - item.terminals_needed:
                    first[0] = item.first_terminal
                    return NO_STACK if item.terminals_needed else stack
        return NO_STACK

    cdef int _search(self, StackId origin) except -1 nogil:
        """Stores in `known` the estimate for `origin`, and for the stacks on the cheapest path of reductions from it.

        It runs Dijkstra's algorithm. A step finishes one kernel item of the top LR state and reduces it, and costs the
        terminals that the item still needs. The search stops at the accepting state or at a stack whose estimate is
        known. If it reaches neither, the estimate for `origin` is ENDLESS.
        """
        cdef Vec[ReachedStack] reached
        # A min-heap of indexes in `reached`. A stack's rank is the number of terminals needed to get to it from
        # `origin`, plus the stack's own estimate if that is already in `known`.
        cdef Vec[Ranked] queue
        cdef Set settled
        cdef Estimate rest = Estimate(UNKNOWN, NO_SYMBOL)
        cdef LrItem item = LrItem(Reduction(NO_SYMBOL, 0), 0, NO_SYMBOL)
        cdef Stack top, reduced
        cdef StackId stack
        cdef int index = 0, total
        reached.push(ReachedStack(origin, 0, item, 0))
        queue.push(Ranked(0, 0))
        while queue.size and rest.terminals == UNKNOWN:
            index = queue.heap_pop().index
            top = self.stacks.stacks[reached[index].stack]
            rest = Estimate(0, NO_SYMBOL) if top.top == self.stacks.last_state else self.known.get(reached[index].stack)
            if rest.terminals != UNKNOWN or not settled.add(reached[index].stack):
                continue
            for item in self.stacks.items_of(top.top):
                self.stacks.work.spend(4)
                reduced = top
                if self.stacks.reduce(&reduced, item.so_far, NULL):
                    stack, total = self.stacks.push(reduced), plus(reached[index].terminals, item.terminals_needed)
                    queue.heap_push(Ranked(plus(total, max(self.known.get(stack).terminals, 0)), reached.size))
                    reached.push(ReachedStack(stack, index, item, total))
        if rest.terminals == UNKNOWN:
            return self.known.put(origin, Estimate(ENDLESS, NO_SYMBOL))
        while index:
            item, index = reached[index].item, reached[index].source
            if item.terminals_needed:
                rest = Estimate(plus(rest.terminals, item.terminals_needed), item.first_terminal)
            self.known.put(reached[index].stack, rest)
        return self.known.put(origin, rest)
