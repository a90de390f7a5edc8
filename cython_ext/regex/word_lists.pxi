# A choice among many literal texts, its *words*. They are sorted, so what is left after any text is one range of them.
# A step is then a binary search, and a million words need no state until a text reaches it.

cdef enum:
    WORTH_A_WORD_LIST = 32
    END_OF_WORD = -1


cdef StateId word_list(Regexes regexes, Span[int] codes) except -1 nogil:
    """`codes` has the words in ascending order, all different, each followed by END_OF_WORD."""
    cdef TextId text = regexes.texts.intern(codes)
    cdef StateId state = regexes.word_lists.get(text)
    cdef int i, first = regexes.words.size, start = 0
    if state != UNKNOWN:
        return state
    codes = regexes.texts[text]
    for i in range(codes.size):
        if codes[i] == END_OF_WORD:
            regexes.words.push(codes.between(start, i))
            start = i + 1
    state = words_state(regexes, Words(first, regexes.words.size, 0))
    regexes.word_lists.put(text, state)
    return state


cdef StateId words_state(Regexes regexes, Words words) except -1 nogil:
    if words.stop - words.start < 2:
        return regexes.literal(regexes.words[words.start].skip(words.offset)) if words.start < words.stop else DEAD
    regexes.work.spend((words.stop - words.start) // 8)
    return regexes.make(WORDS, words.start, words.stop, words.offset)


cdef void describe_words(Regexes regexes, Node* made) noexcept nogil:
    cdef Words words = made.fields.words
    cdef int i
    made.shortest, made.longest = ENDLESS, 0
    for i in range(words.start, words.stop):
        made.shortest = min(made.shortest, regexes.words[i].size - words.offset)
        made.longest = max(made.longest, regexes.words[i].size - words.offset)
    made.flags = PLAIN | (NULLABLE if made.shortest == 0 else 0)


cdef int first_word_from(Regexes regexes, Words words, int code) noexcept nogil:
    """The first whose next character is not below `code`."""
    cdef int middle
    while words.start < words.stop:
        middle = words.start + (words.stop - words.start) // 2
        if regexes.words[middle][words.offset] < code:
            words.start = middle + 1
        else:
            words.stop = middle
    return words.start


cdef int add_classes_of_words(Regexes regexes, Words words, Vec[ClassId]* tested) except -1 nogil:
    cdef int code
    words.start = first_word_from(regexes, words, 0)
    while words.start < words.stop:
        code = regexes.words[words.start][words.offset]
        tested.push(regexes.classes.single(code))
        words.start = first_word_from(regexes, words, code + 1)
    return 0


cdef StateId derive_words(Regexes regexes, Words words, int code) except -1 nogil:
    cdef int start = first_word_from(regexes, words, code), stop = first_word_from(regexes, words, code + 1)
    return words_state(regexes, Words(start, stop, words.offset + 1))
