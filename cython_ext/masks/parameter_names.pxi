# Keeps a tool call from using the same parameter name twice.
#
# Some models write a tool's arguments as tags, such as `<parameter=city>Oslo</parameter>`. No name may come twice in
# one object. The grammar's rules ensure that for the names that the schema declares. The undeclared names are recorded
# in the seen values, as the keys of JSON are (see seen_values.pxi).
#
# Such an object has no brackets that show where it begins and ends. So the grammar has one terminal for an object's
# first undeclared name and another for its later ones, and the roles of those terminals carry the depth of the object.
# A first name starts a new object at its depth, so the names of the previous object at that depth no longer count.
#
# A name runs from the byte that begins such a terminal to its delimiter (see `ends_name`). If the name is a duplicate,
# the delimiter is refused. While a name is a prefix of an earlier one in its object, it counts as a possible duplicate,
# so the tokens that go on from there must be checked (see duplicates.pxi).

cdef inline bint ends_name(const NameScanner* names, int byte) noexcept nogil:
    """Whether the byte is a delimiter that ends an undeclared name: `<`, `>`, `"`, a named token, or `:` in a format
    whose names end at a colon.

    An undeclared name has only ASCII letters, digits and underscores. If those stop at a byte that is no delimiter,
    such as the `-` of `max-age`, the text is really a declared name, and `scan_name` does not record it.
    """
    return byte == NAMED_TOKEN or byte in b'<>"' or byte == c":" and names.ends_at_colon


cdef inline bint duplicates_a_name(SeenValues* seen_values, int byte) noexcept nogil:
    """Whether the byte would end a name that its object already has. The byte NAMED_TOKEN stands for a named token."""
    cdef const NameScanner* names = &seen_values.now.names
    return names.may_be_duplicate and ends_name(names, byte) and has_prefix_hash(seen_values, _whole_name(names))


cdef inline uint64_t _whole_name(const NameScanner* names) noexcept nogil:
    return chain(_start_of_name(names), NAMED_TOKEN)


cdef inline uint64_t _start_of_name(const NameScanner* names) noexcept nogil:
    return chain(chain(names.text, names.depth), names.objects[names.depth])


cdef int scan_name(SeenValues* seen_values, int byte, int roles) except -1 nogil:
    """Advances the scanner of undeclared names over a byte, and records a name that the byte ends. `roles` are the
    roles of the terminals that began with that byte; they tell whether a name begins."""
    cdef NameScanner* names = &seen_values.now.names
    cdef int later = roles // LATER_NAME, first = roles % LATER_NAME // FIRST_NAME
    if not names.is_in_name:
        if not later | first:
            return 0
        names.depth = lowest_bit(later or first)
        names.objects[names.depth] += not later
        names.text, names.is_in_name, names.may_be_duplicate = 0, True, True
        names.ends_at_colon = roles & ENDS_AT_COLON != 0
    if is_in_a_name(byte):
        names.text = chain(names.text, byte)
        if add_prefix_hash(seen_values, _start_of_name(names)):
            names.may_be_duplicate = False
        return 0
    if ends_name(names, byte):
        add_prefix_hash(seen_values, _whole_name(names))
        add_prefix_hash(seen_values, _name_in_any_object(names.text))
        names.earlier = chain(names.earlier, _whole_name(names))
    names.is_in_name = names.may_be_duplicate = False
    return 0


cdef inline uint64_t _name_in_any_object(uint64_t text) noexcept nogil:
    return chain(text, NAME_DEPTHS)


cdef Span[uint8_t] unused_name(SeenValues* seen_values, Examples examples) noexcept nogil:
    """Picks a name for an ending that must write one more parameter. Returns the first of the names in `examples` that
    no object has used, or the last if all are used."""
    cdef uint64_t text
    cdef uint8_t byte
    cdef int i = 0
    for i in range(examples.count):
        text = 0
        for byte in examples.texts[i]:
            text = chain(text, byte)
        if not has_prefix_hash(seen_values, _name_in_any_object(text)):
            break
    return examples.texts[i]
