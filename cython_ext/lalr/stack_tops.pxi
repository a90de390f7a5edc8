# Caches the tokens that are allowed between two terminals, keyed by the top of the LR stack.
#
# For tokens without costs, the key includes only as much of the stack as was read to find them, so any other stack with
# the same top shares the result. For example, what may follow `[[[1,` depends on the innermost lists, and not on how
# deeply they are nested. The cache is a tree that branches on one LR state after another, from the top of the stack
# downwards. Tokens with costs are keyed by the whole stack.

cdef extern from *:
    ctypedef int QuestionId "ID(Question)"
    ctypedef int ExitListId "ID(ExitList)"


cdef struct Question:
    # The part of a key in the `StackTops` cache that is not the LR stack. It has everything else that the tokens
    # allowed between two terminals depend on.
    ContextId context
    SuffixSetId suffixes
    LevelId level
    int brackets
    bint with_costs


cdef struct Answer:
    TokenSetId tokens
    # The suffix sets of the tokens that run past the end of this grammar's text, as the id of a list in
    # `StackTops.exit_lists`. It is UNKNOWN unless this is an LALR part of a composed grammar, and text can follow it.
    ExitListId exits


cdef struct Branch:
    # The number of the inner node of the cache's tree that this branch leads to, or UNKNOWN if it leads to a leaf.
    # Inner nodes have numbers from 0 up. Each `Question` has a root of its own, whose number is `~` of its QuestionId.
    int node
    Answer answer  # the cached result if the branch leads to a leaf; otherwise both its fields are UNKNOWN


@cython.final
cdef class StackTops:
    cdef Stacks stacks
    cdef Numbering[Question] questions
    # The edges of the tree that caches the tokens without costs, keyed by the node that the edge leaves, and by the
    # next LR state down the stack.
    cdef Map[Branch] branches
    # The cached tokens with costs, keyed by `Question` and by the whole stack, since a cost depends on all of it.
    cdef Map[Answer] with_costs
    cdef Interner[SuffixSetId] exit_lists

    def __init__(self, Stacks stacks):
        self.stacks = stacks

    cdef size_t bytes(self) noexcept nogil:
        return self.questions.bytes() + self.branches.bytes() + self.with_costs.bytes() + self.exit_lists.bytes()

    cdef void drop(self) noexcept nogil:
        self.questions.release()
        self.branches.release()
        self.with_costs.release()
        self.exit_lists.release()

    cdef Answer recall(self, QuestionId question, StackId stack, int* lowest) noexcept nogil:
        """Returns the cached answer for the question and the stack, with UNKNOWN fields if there is none.

        `lowest[0]` tells the caller how far down the stack its own result depends. A hit lowers it to the height of the
        deepest stack entry that was compared. A question with costs, hit or not, lowers it to 0: the whole stack.
        """
        cdef Branch branch
        branch.node = ~question
        if self.questions[question].with_costs:
            note_height(lowest, 0)
            return self.with_costs.get(key_of(question, stack))
        while True:
            branch = self.branches.get(key_of(branch.node, self.stacks.stacks[stack].top))
            if branch.answer.tokens != UNKNOWN:
                note_height(lowest, self.stacks.heights[stack])
                return branch.answer
            if branch.node == UNKNOWN:
                return branch.answer
            stack = self.stacks.stacks[stack].below

    cdef int remember(self, QuestionId question, StackId stack, int lowest, Answer answer) except -1 nogil:
        cdef int node = ~question
        cdef int64_t key
        if self.questions[question].with_costs:
            return self.with_costs.put(key_of(question, stack), answer)
        while True:
            key = key_of(node, self.stacks.stacks[stack].top)
            if self.stacks.heights[stack] <= max(lowest, 1):
                return self.branches.put(key, Branch(UNKNOWN, answer))
            node, stack = self.branches.get(key).node, self.stacks.stacks[stack].below
            if node == UNKNOWN:
                node = <int>self.branches.size
                self.branches.put(key, Branch(node, Answer(UNKNOWN, UNKNOWN)))
