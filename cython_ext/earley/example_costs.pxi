# For the token budget: what a key or an item costs that must differ from the others (see `ir.Examples`).
#
# A cost is shared by all sequences, so it cannot know which example an ending will write. It must hold for any. But
# examples begin and end alike, and a token spans those parts: `["a","b"]` has the token `","`. So only the *middle* of
# an example is priced by itself, and its *frame*, here the two quotes, is tokenized with the text around it.

cdef struct ExampleCosts:
    Span[uint8_t] before, after  # the frame
    Span[int] middles  # their costs, the highest first
    int highest  # cost of a whole example


cdef inline bint is_in_a_word(uint8_t byte) noexcept nogil:
    return byte >= 128 or is_in_a_name(byte)


cdef int find_example_costs(Trie trie, Rules rules, SymbolId rule, ExampleCosts* found) except -1 nogil:
    """It also leaves the rule only the cheapest of its examples, as many as it needs."""
    cdef Examples examples = rules.examples.get(rule)
    cdef Vec[Ranked] ranking
    cdef Vec[Span[uint8_t]] cheapest
    cdef Vec[int] middles
    cdef Span[uint8_t] text
    cdef int i
    for i in range(examples.count):
        ranking.push(Ranked(cost_of_text(trie, rules.regexes.work, examples.texts[i]), i))
    ranking.sort()
    for i in range(examples.needed):
        cheapest.push(examples.texts[ranking[i].index])
    examples.texts, examples.count = copy_into(&rules.arena, cheapest.view()), examples.needed
    rules.examples.put(rule, examples)
    found.highest = ranking[examples.count - 1].rank
    find_frame(cheapest.view(), found)
    if not trie.has_every_byte:  # Then a middle may have no tokens of its own.
        found.before.size = found.after.size = 0
    for text in cheapest.view():
        text = text.between(found.before.size, text.size - found.after.size)
        middles.push(cost_of_text(trie, rules.regexes.work, text))
    middles.sort()
    middles.reverse()
    found.middles = span(copy_into(&rules.arena, middles.view()), middles.size)
    return 0


cdef void find_frame(Span[Span[uint8_t]] texts, ExampleCosts* found) noexcept nogil:
    """The start and the end that all the texts share. Neither cuts a word."""
    cdef Span[uint8_t] text, first = texts[0]
    cdef int i, before = first.size, after = first.size
    for text in texts:
        i = 0
        while i < min(before, text.size) and text[i] == first[i]:
            i += 1
        before = i
    while before and is_in_a_word(first[before - 1]):
        before -= 1
    for text in texts:
        i = 0
        while i < min(after, text.size - before) and text[text.size - 1 - i] == first[first.size - 1 - i]:
            i += 1
        after = i
    while after and is_in_a_word(first[first.size - after]):
        after -= 1
    found.before, found.after = first.between(0, before), first.skip(first.size - after)
