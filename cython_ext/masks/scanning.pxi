# The JSON scanner that fills in the seen values (see seen_values.pxi). For each byte, call `ends_a_duplicate`, then let
# the parser read the byte, and then call `note_byte`.
#
# For example, after `["a", "a"` in a unique array, `ends_a_duplicate` is true for the next byte. The parser then
# refuses to begin the comma or the closing bracket, whose terminals have the role AFTER_NEW_VALUE.
#
# The parser checks the syntax. A scanner only has to be right for JSON, and gives up if it notices other text.

cdef inline int ends_a_duplicate(SeenValues* seen_values, int byte) except -1 nogil:
    """Whether the byte comes directly after a key or an item that equals an earlier one in its container. Only the
    earlier ones that were recorded as not to be repeated count (see `add_member`).

    This also finishes a number, or a word such as `true`, that the byte does not continue, so it must be called for
    every byte.
    """
    cdef Scanner second
    cdef bint is_duplicate = False
    if seen_values.now.second_scanner != NOTHING_LOGGED:
        second = seen_values.second_scanners[seen_values.now.second_scanner]
        is_duplicate = finish_value(seen_values, &second, byte)
        keep_second_scanner(seen_values, &second)
    return finish_value(seen_values, &seen_values.now.scanner, byte) or is_duplicate


cdef inline int note_byte(SeenValues* seen_values, int byte, int roles) except -1 nogil:
    """Advances the seen values over a byte that the grammar allows. `roles` are the roles of the terminals that began
    with that byte, or ANY_ROLE where an ending is scanned without the parser."""
    cdef Scanner second
    if roles >= FIRST_NAME or seen_values.now.names.is_in_name:
        scan_name(seen_values, byte, roles)
    if seen_values.now.second_scanner == NOTHING_LOGGED:
        if not roles & OPENS_SCOPE or not is_in_string(&seen_values.now.scanner) or byte != c"{" and byte != c"[":
            return scan_byte(seen_values, &seen_values.now.scanner, byte, roles)
        close_all(&second)
    else:
        second = seen_values.second_scanners[seen_values.now.second_scanner]
    scan_byte(seen_values, &seen_values.now.scanner, byte, roles)
    scan_byte(seen_values, &second, byte, roles)
    if seen_values.now.scanner.expects == NOTHING_OPEN:
        seen_values.now.scanner = second
        close_all(&second)
    return keep_second_scanner(seen_values, &second)


cdef inline int note_bytes_inside(SeenValues* seen_values, Span[uint8_t] text) except -1 nogil:
    """Advances the seen values over bytes at which no terminal begins, and returns True. It stops and returns False at
    a byte that would end a duplicate name of a tool's parameter (see parameter_names.pxi)."""
    cdef const Scanner* scanner = &seen_values.now.scanner
    cdef bint is_alone = seen_values.now.second_scanner == NOTHING_LOGGED and not seen_values.now.names.is_in_name
    cdef uint8_t byte
    for byte in text:
        if is_alone and scanner.expects == MORE_STRING and not is_kept(scanner) and byte != c'"' and byte != c"\\":
            continue
        if duplicates_a_name(seen_values, byte):
            return False
        ends_a_duplicate(seen_values, byte)
        note_byte(seen_values, byte, 0)
    return True


cdef int keep_second_scanner(SeenValues* seen_values, const Scanner* second) except -1 nogil:
    """Records the new state of the second scanner, which follows JSON that may have begun inside a string (see
    seen_values.pxi). The state is appended to `second_scanners`, so that `go_back` can restore an older one. If it has
    no container open, this records instead that there is no second scanner."""
    seen_values.now.second_scanner = (
        NOTHING_LOGGED if second.expects == NOTHING_OPEN else seen_values.second_scanners.size
    )
    return 0 if second.expects == NOTHING_OPEN else seen_values.second_scanners.push(second[0])


cdef inline uint64_t entry_of(const Container* container, uint64_t half, bint is_exact) noexcept nogil:
    """Returns the hash that records a finished key or item of the container. `half` is the `exact` field of the
    value's `Digest` if `is_exact`, and otherwise its `as_read` field. They differ in how they hash numbers."""
    return chain(chain(half, container.number), is_exact)


cdef inline int finish_value(SeenValues* seen_values, Scanner* scanner, int byte) except -1 nogil:
    """Finishes a number, or a word such as `true`, if the byte does not continue it. Returns whether the byte comes
    directly after a duplicate key or item."""
    if scanner.expects == MORE_NUMBER and not (c"0" <= byte <= c"9" or byte in b"+-.eE"):
        finish_number(seen_values, scanner)
    elif scanner.expects == MORE_WORD and not c"a" <= byte <= c"z":
        scanner.expects = ITS_DELIMITER
    if scanner.expects != ITS_DELIMITER or not scanner.container.has_entries:
        return False
    if scanner.container.is_object and not scanner.container.is_at_key:
        return False
    return has_prefix_hash(seen_values, entry_of(&scanner.container, scanner.value.exact, True)) or (
        not scanner.container.is_object and has_prefix_hash(
            seen_values, entry_of(&scanner.container, scanner.value.as_read, False)
        )
    )


cdef inline int scan_byte(SeenValues* seen_values, Scanner* scanner, int byte, int roles) except -1 nogil:
    if scanner.expects == MORE_STRING and byte != c'"' and byte != c"\\":
        return add_to_scalar(seen_values, scanner, byte)
    if is_in_string(scanner):
        return scan_escape_or_quote(seen_values, scanner, byte)
    if scanner.expects != NOTHING_OPEN and not scan_structure(seen_values, scanner, byte, roles):
        # JSON forbids the byte here, so the text is not JSON after all, and the scanner gives up.
        close_all(scanner)
    if scanner.expects == NOTHING_OPEN and roles & OPENS_SCOPE and (byte == c"{" or byte == c"["):
        open_container(seen_values, scanner, byte, roles)
    return 0


# Scanning strings, numbers, and words such as `true`

cdef inline bint is_kept(const Scanner* scanner) noexcept nogil:
    """Whether the current scalar must be recorded: it is a key, or it lies inside a unique array."""
    return scanner.container.keeps_values or scanner.container.is_at_key


cdef inline uint64_t path_of_value(const Container* container) noexcept nogil:
    return chain(container.path, container.key if container.is_object and not container.is_at_key else 0)


cdef inline int note_prefix_hash(SeenValues* seen_values, Scanner* scanner, uint64_t prefix_hash) except -1 nogil:
    """Records a hash of the current value's place and text so far. If that hash is new, so is the value, and so is
    every unfinished item around it: after `[["ab"], ["ac`, the second list cannot equal the first."""
    if add_prefix_hash(seen_values, prefix_hash):
        scanner.duplicate_depth = CERTAINLY_NEW
    return 0


cdef inline int add_to_scalar(SeenValues* seen_values, Scanner* scanner, int byte) except -1 nogil:
    if not is_kept(scanner):
        return 0
    scanner.value = digest_of(chain(scanner.value.exact, byte))
    return note_prefix_hash(seen_values, scanner, scanner.path + scanner.value.exact)


cdef int scan_escape_or_quote(SeenValues* seen_values, Scanner* scanner, int byte) except -1 nogil:
    cdef Vec[uint8_t] decoded
    cdef int i, code
    if scanner.expects == MORE_STRING:
        scanner.expects = ITS_DELIMITER if byte == c'"' else AN_ESCAPE
        # Hash the closing quote as the byte NAMED_TOKEN, which never occurs in UTF-8. So the end of a string differs
        # from an escaped quote inside it.
        return add_to_scalar(seen_values, scanner, NAMED_TOKEN) if byte == c'"' else 0
    if scanner.expects == AN_ESCAPE:
        scanner.expects = HEX_DIGITS if byte == c"u" else MORE_STRING
        for i in range(8):
            if byte == ESCAPE_LETTERS[i]:
                return add_to_scalar(seen_values, scanner, ESCAPED[i])
    elif hex_value(byte) >= 0:
        scanner.unit, scanner.hex_digits = scanner.unit << 4 | hex_value(byte), scanner.hex_digits + 1
        if scanner.hex_digits < 4:
            return 0
        code, scanner.unit, scanner.hex_digits, scanner.expects = scanner.unit, 0, 0, MORE_STRING
        if FIRST_SURROGATE <= code < FIRST_LOW_SURROGATE:
            scanner.high_surrogate = code
            return 0
        if scanner.high_surrogate:
            code = first_char_of_pair(after_high_surrogate(scanner.high_surrogate)) + (code & 0x3FF)
            scanner.high_surrogate = 0
        push_char(&decoded, code)
        for i in range(decoded.size):
            add_to_scalar(seen_values, scanner, decoded[i])
        return 0
    if scanner.expects != HEX_DIGITS or byte != c"u" or scanner.hex_digits:
        close_all(scanner)
    return 0


cdef int add_to_number(SeenValues* seen_values, Scanner* scanner, int byte) except -1 nogil:
    """Scans one more byte of a number. It does nothing outside a unique array.

    A number's prefix hashes cover only its place and its leading significant digits, since 12 may go on to equal 1.2,
    as 12e-1. A number that is zero so far has none.
    """
    cdef Decimal number
    if not scanner.container.keeps_values:
        return 0
    # While the number is unfinished, `scanner.value` is a hash of its text, so that `hash_of_seen_values` tells
    # unfinished numbers apart. `finish_number` replaces it with the digest of the number's value.
    scanner.value = digest_of(chain(scanner.value.exact, byte))
    seen_values.numerals.push(byte)
    read_decimal(seen_values.numerals.view().skip(scanner.number_start), &number)
    if number.digits.size == 0:
        return 0
    cdef uint64_t prefix_hash = chain(scanner.path, without_last_zeros(leading_digits(&number)))
    if not seen_values.now.has_tiny_number:
        return note_prefix_hash(seen_values, scanner, prefix_hash)
    scanner.is_new_so_far = (
        (add_prefix_hash(seen_values, prefix_hash) or scanner.is_new_so_far) and not may_be_tiny(&number)
    )
    return 0


cdef int finish_number(SeenValues* seen_values, Scanner* scanner) except -1 nogil:
    cdef Decimal number
    cdef int64_t leading, digits
    cdef int step
    scanner.expects = ITS_DELIMITER
    if not scanner.container.keeps_values:
        return 0
    if scanner.is_new_so_far:
        scanner.is_new_so_far, scanner.duplicate_depth = False, CERTAINLY_NEW
    read_decimal(seen_values.numerals.view().skip(scanner.number_start), &number)
    if find_digest_of_number(&number, &scanner.value):
        seen_values.now.has_tiny_number = True
    leading = leading_digits(&number)
    if leading == 0:
        return 0
    # `leading` is the first LEADING_DIGITS significant digits, padded with zeros. It can differ by one between two
    # numbers that are equal as doubles, such as 5 and 4.99999999999999999. So also record the prefix hashes of
    # `leading` minus one and plus one. After a 5, a number that begins with 4 then counts as a possible duplicate.
    for step in range(-1, 2, 2):
        digits = leading + step if leading + step >= LEAST_LEADING else 10 * leading - 1
        while digits:
            add_prefix_hash(seen_values, chain(scanner.path, without_last_zeros(digits)))
            digits //= 10
    return 0


# Scanning objects and arrays

cdef int scan_structure(SeenValues* seen_values, Scanner* scanner, int byte, int roles) except -1 nogil:
    """Scans a byte outside strings, while a container is open. Returns False if it sees that the text is not JSON. It
    does not notice every error: it takes `[1,]`, for example."""
    cdef Container* container = &scanner.container
    cdef bint is_closer = byte == (c"}" if container.is_object else c"]")
    if scanner.expects == MORE_NUMBER:
        add_to_number(seen_values, scanner, byte)
        return True
    if scanner.expects == MORE_WORD:
        add_to_scalar(seen_values, scanner, byte)
        return True
    if scanner.expects == ITS_DELIMITER:
        add_member(seen_values, scanner, roles)
        if container.is_at_key:
            container.is_at_key, scanner.expects = False, A_VALUE
            return byte == c":"
        scanner.expects = A_COMMA
    if byte in b" \n\t\r":
        return True
    if is_closer:
        close_container(seen_values, scanner)
    elif scanner.expects == A_COMMA:
        container.is_at_key, scanner.expects = container.is_object, A_KEY if container.is_object else A_VALUE
        if container.has_entries:
            scanner.duplicate_depth = min(scanner.duplicate_depth, container.depth)
        return byte == c","
    else:
        return begin_value(seen_values, scanner, byte, roles)
    return True


cdef int begin_value(SeenValues* seen_values, Scanner* scanner, int byte, int roles) except -1 nogil:
    """Scans the first byte of a key or a value. Returns False if none can begin with that byte."""
    scanner.value, scanner.path = digest_of(0), path_of_value(&scanner.container)
    if byte == c'"':
        scanner.expects, scanner.value = MORE_STRING, digest_of(byte)
    elif scanner.expects == A_KEY:
        return False
    elif byte == c"{" or byte == c"[":
        open_container(seen_values, scanner, byte, roles)
    elif c"0" <= byte <= c"9" or byte == c"-":
        scanner.expects, scanner.number_start = MORE_NUMBER, seen_values.numerals.size
        add_to_number(seen_values, scanner, byte)
    elif c"a" <= byte <= c"z":
        scanner.expects = MORE_WORD
        add_to_scalar(seen_values, scanner, byte)
    else:
        return False
    return True


cdef int add_member(SeenValues* seen_values, Scanner* scanner, int roles) except -1 nogil:
    """Adds the key or the value that has just ended to its container's hashes. `roles` are the roles of the terminals
    that begin with the next byte. If they include AFTER_NEW_VALUE, a key or an array's item is also recorded as one
    that must not come again."""
    cdef Container* container = &scanner.container
    cdef Digest member
    if container.is_at_key or not container.is_object:
        # The text has gone on past this key or item, so it no longer counts as a possible duplicate.
        if scanner.duplicate_depth == container.depth:
            scanner.duplicate_depth = CERTAINLY_NEW
        if roles & AFTER_NEW_VALUE:
            container.has_entries = True
            seen_values.now.entries += 1
            add_prefix_hash(seen_values, entry_of(container, scanner.value.exact, True))
            if not container.is_object:
                add_prefix_hash(seen_values, entry_of(container, scanner.value.as_read, False))
    if container.is_at_key:
        container.key = scanner.value.exact
    elif not container.is_object:
        container.members = chain_digests(container.members, scanner.value)
    else:  # The digests of an object's key-value pairs are summed, so that their order does not matter.
        member = chain_digests(digest_of(container.key), scanner.value)
        container.members = Digest(container.members.exact + member.exact, container.members.as_read + member.as_read)
        container.key = 0
    scanner.value = digest_of(0)
    return 0


cdef int open_container(SeenValues* seen_values, Scanner* scanner, int byte, int roles) except -1 nogil:
    cdef Container outer = scanner.container
    cdef Container* inner = &scanner.container
    memset(inner, 0, sizeof(Container))
    seen_values.now.opened += 1
    inner.number, inner.depth, inner.outer = seen_values.now.opened, outer.depth + 1, NOTHING_LOGGED
    inner.is_object = inner.is_at_key = byte == c"{"
    inner.keeps_values = outer.keeps_values or byte == c"[" and roles & OPENS_SCOPE != 0
    inner.is_restricted = roles & IS_RESTRICTED != 0
    inner.is_in_restricted = inner.is_restricted or outer.is_in_restricted
    inner.path = chain(path_of_value(&outer), byte) if outer.keeps_values else chain(inner.number, 0)
    if scanner.expects != NOTHING_OPEN:
        inner.outer, inner.surroundings = seen_values.outer_containers.size, hash_of_container(&outer)
        seen_values.outer_containers.push(outer)
    scanner.expects = A_KEY if inner.is_object else A_VALUE
    return note_prefix_hash(seen_values, scanner, inner.path) if outer.keeps_values else 0


cdef int close_container(SeenValues* seen_values, Scanner* scanner) except -1 nogil:
    cdef Container inner = scanner.container
    if inner.outer == NOTHING_LOGGED:
        close_all(scanner)
        return 0
    # If the container closes straight after a comma, as in `[1,]`, the key or item that might have been a duplicate
    # never comes.
    if scanner.duplicate_depth == inner.depth:
        scanner.duplicate_depth = CERTAINLY_NEW
    scanner.container, scanner.expects = seen_values.outer_containers[inner.outer], ITS_DELIMITER
    scanner.value = chain_digests(inner.members, digest_of(inner.is_object))
    return 0
