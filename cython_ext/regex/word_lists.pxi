# A *word list* is a choice among many literal texts, its *words*. They are sorted, so the words that are still possible
# after any text form one range: of "car", "cat" and "dog", the text "ca" leaves the first two, at offset 2. A step is
# then a binary search, and a list of a million words needs no state for a prefix until a text reaches that prefix.
#
# A word list also serves for `ir.runs`. There one text is cut into pieces, its *chunks*, and any run of consecutive
# chunks matches. The words are then the suffixes of the text that begin at a chunk, and each may end wherever a chunk
# does. For the chunks "a ", "b " and "c", they are "a b c", "b c" and "c". The suffixes share one copy of the text.

cdef enum:
    # Lowering makes a word list of an unordered choice with at least this many literal texts, since each step of an
    # ordinary choice visits all its operands.
    WORTH_A_WORD_LIST = 32
    END_OF_WORD = -1


cdef StateId word_list(Regexes regexes, Span[int] codes) except -1 nogil:
    """Returns the first state of a word list. `codes` has distinct, sorted words, each followed by END_OF_WORD."""
    cdef TextId text = regexes.texts.intern(codes)
    cdef StateId state = regexes.word_lists.get(text)
    cdef int i, first = regexes.words.size, start = 0
    if state != UNKNOWN:
        return state
    codes = regexes.texts[text]
    for i in range(codes.size):
        if codes[i] == END_OF_WORD:
            regexes.words.push(ListedWord(codes.between(start, i), NULL, ENDLESS, UNKNOWN))
            start = i + 1
    state = words_state(regexes, Words(first, regexes.words.size, 0))
    regexes.word_lists.put(text, state)
    return state


cdef StateId run_list(Regexes regexes, Span[int] codes, int length) except -1 nogil:
    """Returns a state that matches any run of consecutive chunks of a text.

    `codes` has the `length` characters of the text, END_OF_WORD, and then two arrays. The first has, for each offset
    from 0 to `length`, the distance to the next end of a chunk, which is 0 at an end. The second has the offsets at
    which chunks begin, sorted by the suffix of the text that begins there.

    There may be gaps between chunks, such as the spaces between words. A run includes the gaps inside it. Where two
    chunks have no gap between them, the state also matches the empty text.
    """
    cdef TextId text = regexes.texts.intern(codes)
    cdef StateId state = regexes.word_lists.get(text)
    cdef int start, distance_to_match = 0, whole = regexes.words.size
    if state != UNKNOWN:
        return state
    codes = regexes.texts[text]
    cdef Span[int] to_end = codes.between(length + 1, 2 * (length + 1))
    for start in range(length):
        distance_to_match = max(distance_to_match, to_end[start])
    regexes.words.push(ListedWord(codes.between(0, length), to_end.data, distance_to_match, whole))
    for start in codes.skip(2 * (length + 1)):
        regexes.words.push(ListedWord(codes.between(start, length), to_end.data + start, distance_to_match, whole))
    state = words_state(regexes, Words(whole + 1, regexes.words.size, 0))
    regexes.word_lists.put(text, state)
    return state


cdef StateId words_state(Regexes regexes, Words words) except -1 nogil:
    if words.start == words.stop:
        return DEAD
    cdef ListedWord first = regexes.words[words.start]
    if words.stop - words.start == 1 and (not first.to_end or first.codes.size == words.offset):
        return regexes.literal(first.codes.skip(words.offset))
    if words.stop - words.start == 1:
        # Only one suffix of a text of chunks still matches. What may follow depends only on the place in the whole
        # text, not on where the run began, so the state is stored as the whole text at that offset. That makes the
        # number of such states linear in the text, not quadratic, which matters when a liveness search visits them all.
        words.offset += regexes.words[first.whole_text].codes.size - first.codes.size
        words.start, words.stop = first.whole_text, first.whole_text + 1
    regexes.work.spend((words.stop - words.start) // 8)
    return regexes.make(WORDS, words.start, words.stop, words.offset)


cdef void describe_words(Regexes regexes, Node* made) noexcept nogil:
    cdef Words words = made.fields.words
    cdef ListedWord word
    cdef int left, flags = PLAIN | ENDS_IN_WORD
    made.shortest, made.longest = ENDLESS, 0
    for word in regexes.words.view().between(words.start, words.stop):
        left = word.codes.size - words.offset
        made.shortest = min(made.shortest, word.to_end[words.offset] if word.to_end else left)
        made.longest = max(made.longest, left)
        if word.to_end != NULL or left > 0 and not is_letter_or_digit(word.codes[word.codes.size - 1]):
            flags = PLAIN
    made.flags = flags | (NULLABLE if made.shortest == 0 else 0)


cdef int first_word_from(Regexes regexes, Words words, int code) noexcept nogil:
    """Returns the index of the first word in `words` whose character at `words.offset` is at least `code`.

    The index is into `regexes.words`. It is `words.stop` if there is no such word.
    """
    cdef int middle
    while words.start < words.stop:
        middle = words.start + (words.stop - words.start) // 2
        if regexes.words[middle].codes[words.offset] < code:
            words.start = middle + 1
        else:
            words.stop = middle
    return words.start


cdef int add_classes_of_words(Regexes regexes, Words words, Vec[ClassId]* tested) except -1 nogil:
    cdef int code
    words.start = first_word_from(regexes, words, 0)
    while words.start < words.stop:
        code = regexes.words[words.start].codes[words.offset]
        tested.push(regexes.classes.single(code))
        words.start = first_word_from(regexes, words, code + 1)
    return 0


cdef int add_leads_of_words(Regexes regexes, Words words, ByteSet* leads) except -1 nogil:
    """Adds to `leads` the first byte of every character anywhere in these words."""
    cdef ListedWord word
    cdef int code
    for word in regexes.words.view().between(words.start, words.stop):
        regexes.work.spend(word.codes.size // 8)
        for code in word.codes:
            add_byte(leads, lead_byte(code))
    return 0


cdef StateId derive_words(Regexes regexes, Words words, int code) except -1 nogil:
    cdef int start = first_word_from(regexes, words, code), stop = first_word_from(regexes, words, code + 1)
    return words_state(regexes, Words(start, stop, words.offset + 1))
