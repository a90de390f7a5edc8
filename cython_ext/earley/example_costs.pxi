# For the token budget: the cost of a key or an item that must differ from the others in its container.
#
# The rule for such a value has *examples*: distinct texts, of which an ending writes one that is still new (see
# `ir.Examples`). A cost is shared by all sequences, so it must hold whichever example is written.
#
# The examples of a rule begin and end alike, and one token can span those shared bytes: `["a","b"]` has the token
# `","`. So only the *middle* of an example, here the letter, gets a cost of its own. Its *frame*, here the two quotes,
# is tokenized with the text around it.

cdef struct ExampleCosts:
    # The frame: the bytes with which all the rule's examples begin, and those with which they all end. Either may be
    # empty.
    Span[uint8_t] before, after
    Span[int] middles  # the costs of the examples' middles, the highest first
    int highest  # the cost of the costliest example, with its frame and middle tokenized together


cdef inline bint is_in_a_word(uint8_t byte) noexcept nogil:
    return byte >= 128 or is_in_a_name(byte)


cdef int find_example_costs(Trie trie, Rules rules, SymbolId rule, ExampleCosts* found) except -1 nogil:
    """Fills `found` with the frame and the costs of the rule's examples. It first cuts the rule's list in
    `rules.examples` down to the cheapest `Examples.needed` texts, which are enough for one always to be new."""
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
    if not trie.has_every_byte:  # The vocabulary may be unable to tokenize a middle alone, so use no frame.
        found.before.size = found.after.size = 0
    for text in cheapest.view():
        text = text.between(found.before.size, text.size - found.after.size)
        middles.push(cost_of_text(trie, rules.regexes.work, text))
    middles.sort()
    middles.reverse()
    found.middles = span(copy_into(&rules.arena, middles.view()), middles.size)
    return 0


cdef void find_frame(Span[Span[uint8_t]] texts, ExampleCosts* found) noexcept nogil:
    """Sets `found.before` to the prefix that all the texts share, and `found.after` to the suffix that they share after
    that prefix. So that neither cuts a word, the prefix then loses any word bytes (`is_in_a_word`) at its end, and the
    suffix any at its start."""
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
