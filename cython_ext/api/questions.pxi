# What the package asks about a whole grammar or about one regular expression, without a matcher.
#
# `BoundGrammar.ask` and `Engine._ask` call these functions while they hold the lock of a shard.

ctypedef object (*GrammarQuestion)(Binding binding, object argument)
ctypedef object (*RegexQuestion)(TokenTables tables, object regex, object argument)

cdef enum:
    # `is_sentence` reads a text in pieces of this many bytes, and each piece gets the whole limit on work per step, as
    # a token does.
    BYTES_PER_STEP = 8


cdef object is_sentence(Binding binding, object argument):
    cdef bytes text = argument
    cdef uint8_t* data = <uint8_t*><char*>text
    cdef Py_ssize_t offset = 0, length = len(text)
    cdef MatcherStateId matcher_state = binding.matcher_states.start
    cdef SeenValues own
    cdef SeenValues* seen_values = binding.begin(&own)
    cdef int size
    with nogil:
        while offset < length and matcher_state != NOWHERE:
            binding.shard.work.next_step()
            size = <int>min(length - offset, BYTES_PER_STEP)
            matcher_state = binding.matcher_states.after_text(matcher_state, seen_values, span(data + offset, size))
            offset += size
    return binding.matcher_states.is_sentence[matcher_state] == 1


cdef object sentence_ends(Binding binding, object text_and_start):
    cdef bytes text = text_and_start[0]
    cdef uint8_t* data = <uint8_t*><char*>text
    cdef Py_ssize_t offset = max(text_and_start[1], 0), characters = text_and_start[2]
    cdef MatcherStateId matcher_state = binding.matcher_states.start
    cdef SeenValues own
    cdef SeenValues* seen_values = binding.begin(&own)
    ends = []
    while matcher_state != NOWHERE:
        if binding.matcher_states.is_sentence[matcher_state]:
            ends.append(characters)
        if offset >= len(text):
            break
        binding.shard.work.next_step()
        matcher_state = binding.matcher_states.after_text(matcher_state, seen_values, span(data + offset, 1))
        characters += data[offset] & 0xC0 != 0x80
        offset += 1
    return ends


cdef object example_sentence(Binding binding, object _):
    cdef Ending ending
    cdef SeenValues own
    binding.parser.prepare_costs()
    binding.new_values.write_ending(binding.matcher_states.start, binding.begin(&own), NO_NEW_VALUE, &ending)
    return (<char*>ending.text.data)[:ending.text.size].decode(errors="ignore")


cdef object distinct_items(Binding binding, object count):
    cdef MatcherStateId matcher_state = binding.matcher_states.start
    cdef Ending ending
    cdef SeenValues own
    cdef SeenValues* seen_values = binding.begin(&own)
    cdef bytes item, before = b"["
    cdef int shortest = 1
    items = []
    binding.parser.prepare_costs()
    while len(items) < count and not binding.parser.is_empty:
        binding.shard.work.next_step()
        matcher_state = binding.matcher_states.after_text(
            matcher_state, seen_values, span(<uint8_t*><char*>before, len(before))
        )
        ending.text.clear()
        ending.examples.clear()
        if not binding.new_values.write_new_item(matcher_state, seen_values, &shortest, &ending):
            break
        # The ending is the new item and then the `]` that closes the array. Drop that bracket.
        item = (<char*>ending.text.data)[:ending.text.size - 1]
        items.append(item.decode())
        before = item + b","
    return items


# Questions about one regular expression

cdef StateId live_state(TokenTables tables, regex) except -1:
    # A front end may ask this of many patterns, so each gets only a quarter of the limit on work per step.
    tables.regexes.work.weight = 4
    cdef StateId state = tables.new_lowering().pattern(regex, False)
    return state if is_alive(tables.regexes, state) else DEAD


cdef object matches_nothing(TokenTables tables, object regex, object _):
    return live_state(tables, regex) == DEAD


cdef object shortest_match(TokenTables tables, object regex, object _):
    cdef Vec[uint8_t] text
    cdef StateId state = live_state(tables, regex)
    if state == DEAD:
        return None
    tables.completions.shortest.write(state, &text)
    return (<char*>text.data)[:text.size].decode()


cdef object is_match(TokenTables tables, object regex, object text):
    cdef Py_UCS4 code
    cdef StateId state = tables.new_lowering().pattern(regex, False)
    for code in <str>text:
        tables.regexes.work.spend(1)
        state = step_char(tables.regexes, state, code)
    return tables.regexes.nullable(state) != 0
