# The *seen values* of a sequence: the keys and items that it has written so far.
#
# No key of a JSON object may come twice, nor any item of a unique array. No grammar can say that, so each sequence
# keeps its seen values beside its matcher state. That way matcher states stay shared, and so do their masks.
#
# A *scanner* (see scanning.pxi) reads the text as JSON, independently of the parser. It starts at a bracket whose
# terminal has the role OPENS_SCOPE. When a key or an item ends, the scanner tells the parser whether that was a
# duplicate, and if so, no terminal with the role AFTER_NEW_VALUE can begin. So one branch of an `anyOf` can forbid a
# duplicate that another allows.
#
# The scanner also says whether the unfinished key or item *may be a duplicate*. After `["ab", "a` it may be, and after
# `["ab", "ac` it cannot. To know that, the scanner records a *prefix hash* for each prefix of each key, and of each
# scalar inside a unique array: a hash of the prefix together with the scalar's path in the JSON. The first prefix hash
# that was not seen before proves that the value is new (numbers need more care; see `add_to_number`). The prefix hashes
# of different values are kept in one set, so a new value may look like a possible duplicate, as the last item of
# `[[1, 2], [3, 4], [1, 4` does. That only costs new_values.pxi a longer search.
#
# Scanning only appends to the tables here, so going back to an earlier `SeenValuesMark` just truncates the tables.

cdef enum:  # the values of `Scanner.expects`, which says what the scanner expects next
    NOTHING_OPEN = 0  # No container is open, and the scanner waits for a bracket with the role OPENS_SCOPE.
    A_KEY
    A_VALUE
    MORE_STRING
    AN_ESCAPE
    HEX_DIGITS
    MORE_NUMBER
    MORE_WORD  # The scanner is inside `true`, `false` or `null`.
    ITS_DELIMITER  # A key or a value has just ended, and the next byte will add it to its container.
    A_COMMA  # A value has been added to its container. After any whitespace comes a comma or a closing bracket.

cdef enum:
    # `Scanner.duplicate_depth` is the depth of the outermost container whose unfinished key or item may be a duplicate.
    # It has this value, which is above every depth, if there is no such container.
    CERTAINLY_NEW = ENDLESS
    # `Container.outer` and `SeenValuesMark.second_scanner` are indexes into tables of `SeenValues`. They have this
    # value if there is no enclosing container, or no second scanner.
    NOTHING_LOGGED = -1
    # The roles that are assumed for a byte that no parser reads. With them, every container forbids duplicates.
    ANY_ROLE = AFTER_NEW_VALUE | OPENS_SCOPE | IS_RESTRICTED


cdef struct Container:
    # An object or an array that is still open.

    # The seed of the prefix hashes of this container's keys and values. If the container lies inside a unique array,
    # this hashes the keys and brackets that lead to it from the outermost such array, without array indexes, so that
    # the same place in two items has the same seed. Otherwise it hashes `number`, so no other container shares it.
    uint64_t path
    # A hash of the members so far of all the containers around this one, or 0 if there are none. It only serves in the
    # keys of caches (see `hash_of_seen_values`).
    uint64_t surroundings
    # The digest of the finished items, or key-value pairs, of this container. The contents of scalar values count only
    # if `keeps_values`.
    Digest members
    uint64_t key  # in an object, the hash of the key whose value is being read; otherwise 0
    int number  # a serial number, from 1, among all the containers that the scanners have opened in this text
    # The index in `SeenValues.outer_containers` of the enclosing container, or NOTHING_LOGGED if this is the outermost.
    int outer
    int depth
    uint8_t is_object
    # Whether the container is a unique array or lies inside one, so that its values are hashed, and not only its keys.
    uint8_t keeps_values
    # Whether the container has so far had any key or item that must not come again. While this is False, its next key
    # or item has nothing to be a duplicate of.
    uint8_t has_entries
    # `is_restricted` holds if the container forbids duplicates, and more letters cannot always make a key or an item
    # new, as in a unique array of enum values (see `ir.OPENS_RESTRICTED`). `is_in_restricted` holds if that is true of
    # this container or of any around it.
    uint8_t is_restricted, is_in_restricted
    uint8_t is_at_key
    uint16_t padding


cdef struct Scanner:
    Container container  # the innermost open container
    # The digest of the current key or value, as far as it has been read. The bytes of a scalar are hashed only if it is
    # a key or lies inside a unique array.
    Digest value
    # A hash of the place of the current key or value in the JSON: its container's `path`, and its key if it has one. It
    # goes into each prefix hash of that key or value.
    uint64_t path
    int expects
    # The depth of the outermost open container whose current key or item may be a duplicate, or CERTAINLY_NEW if there
    # is none. The outermost container that the scanner follows has depth 1.
    int duplicate_depth
    # Inside a unique array, the index in `SeenValues.numerals` at which the text of the current number begins.
    int number_start
    # `unit` is the value of the hex digits so far of the current \u escape. `high_surrogate` is the value of the
    # previous escape if that was the first half of a surrogate pair, and otherwise 0.
    uint16_t unit, high_surrogate
    int hex_digits  # how many of the four digits of the current \u escape have been read; 0 outside one
    # Whether the current number is known to be new if it ends here, although it still counts as a possible duplicate.
    # It stays False until the text has had a number so near zero that its double lost digits (`has_tiny_number`). After
    # that, going on with an exponent such as e-400 could make the current number equal to the tiny one.
    bint is_new_so_far


cdef struct NameScanner:
    # Reads the names of a tool call's parameters that are written as tags, such as `<parameter=city>`, and that the
    # schema does not declare (see parameter_names.pxi).

    # A hash of the bytes so far of the name that is being read.
    uint64_t text
    # A hash of all the undeclared names that have been finished in this text, in any object, or 0 if there is none.
    uint64_t earlier
    # Indexed by nesting depth: how many objects of tool parameters have had a first undeclared name there. The count
    # goes into the hash of each name, so that a name may come again in another object.
    uint16_t objects[NAME_DEPTHS]
    int depth
    uint8_t is_in_name, may_be_duplicate, ends_at_colon, padding


cdef struct SeenValuesMark:
    # The state of the seen values at one point in the text, which `go_back` can restore.

    Scanner scanner
    NameScanner names
    # In a composed grammar, one configuration may open a JSON container at a bracket that `scanner` takes for a
    # character of a string. A second scanner then follows that container. A quote takes one of the two into a string
    # and the other out, and a backslash makes the one outside a string give up. So the two are never both inside a
    # string, where a bracket would call for a third.
    int second_scanner  # the index in `SeenValues.second_scanners` of that second scanner, or NOTHING_LOGGED
    int opened  # how many containers the scanners have opened in this text, including those that are closed again
    # How many keys and items have been recorded as ones that must not come again, in all containers, open or closed.
    int entries
    # Whether any number in a unique array so far was so near zero that its double lost digits. From then on, new
    # leading digits alone do not prove that a later number is new: 1e-400 and 2e-400 are both 0 as doubles.
    bint has_tiny_number
    # The sizes of the tables of `SeenValues` that have these names. `mark_of` sets them, and `go_back` truncates the
    # tables to them.
    int outer_containers, second_scanners, numerals, prefix_hashes


cdef struct SeenValues:
    SeenValuesMark now
    Vec[Container] outer_containers
    Vec[Scanner] second_scanners
    Vec[uint8_t] numerals  # the bytes of all the numbers so far inside unique arrays, one number after another
    # Every hash that has been recorded, in order. Besides the prefix hashes, it has the hashes of finished keys and
    # items (see `entry_of`), and those of parameter names (see parameter_names.pxi). Each is shifted right by one bit,
    # because `places` cannot have the key -1.
    Vec[int64_t] prefix_hashes
    # Maps each hash to its index in `prefix_hashes`. `go_back` leaves stale indexes here, so a lookup must check that
    # the hash is still at that index.
    Map[int] places


cdef void begin_seen_values(SeenValues* seen_values) noexcept nogil:
    memset(&seen_values.now, 0, sizeof(SeenValuesMark))
    leave_json(seen_values)


cdef inline const SeenValuesMark* mark_of(SeenValues* seen_values) noexcept nogil:
    """Returns a pointer to `seen_values.now`, after storing the sizes of the tables in it. For a later `go_back`, the
    caller must copy that mark before scanning more."""
    seen_values.now.outer_containers = seen_values.outer_containers.size
    seen_values.now.second_scanners = seen_values.second_scanners.size
    seen_values.now.numerals, seen_values.now.prefix_hashes = seen_values.numerals.size, seen_values.prefix_hashes.size
    return &seen_values.now


cdef inline void go_back(SeenValues* seen_values, const SeenValuesMark* mark) noexcept nogil:
    seen_values.now = mark[0]
    seen_values.outer_containers.size, seen_values.second_scanners.size = mark.outer_containers, mark.second_scanners
    seen_values.numerals.size, seen_values.prefix_hashes.size = mark.numerals, mark.prefix_hashes


cdef int copy_seen_values(SeenValues* original, SeenValues* copy) except -1 nogil:
    copy.now = original.now
    copy.outer_containers.extend(original.outer_containers.view())
    copy.second_scanners.extend(original.second_scanners.view())
    copy.numerals.extend(original.numerals.view())
    copy.prefix_hashes.extend(original.prefix_hashes.view())
    return index_prefix_hashes(copy)


cdef int index_prefix_hashes(SeenValues* seen_values) except -1 nogil:
    cdef Map[int] places
    cdef int i
    for i in range(seen_values.prefix_hashes.size):
        places.put(seen_values.prefix_hashes[i], i)
    seen_values.places.swap(places)
    return 0


cdef inline bint has_prefix_hash(SeenValues* seen_values, uint64_t prefix_hash) noexcept nogil:
    cdef int place = seen_values.places.get(prefix_hash >> 1)
    return (
        0 <= place < seen_values.prefix_hashes.size and seen_values.prefix_hashes[place] == <int64_t>(prefix_hash >> 1)
    )


cdef inline int add_prefix_hash(SeenValues* seen_values, uint64_t prefix_hash) except -1 nogil:
    """Records the hash. Returns whether it was not there before."""
    if has_prefix_hash(seen_values, prefix_hash):
        return False
    # Every text that was only tried leaves stale indexes behind. Drop them once they far outnumber the others.
    if seen_values.places.size > 4 * <size_t>seen_values.prefix_hashes.size + 4096:
        index_prefix_hashes(seen_values)
    seen_values.places.put(prefix_hash >> 1, seen_values.prefix_hashes.size)
    seen_values.prefix_hashes.push(prefix_hash >> 1)
    return True


cdef inline void close_all(Scanner* scanner) noexcept nogil:
    memset(scanner, 0, sizeof(Scanner))
    scanner.duplicate_depth = CERTAINLY_NEW


cdef inline void leave_json(SeenValues* seen_values) noexcept nogil:
    close_all(&seen_values.now.scanner)
    seen_values.now.second_scanner = NOTHING_LOGGED


cdef inline bint is_open(const SeenValues* seen_values) noexcept nogil:
    return seen_values.now.scanner.expects != NOTHING_OPEN or seen_values.now.second_scanner != NOTHING_LOGGED


cdef inline bint is_in_string(const Scanner* scanner) noexcept nogil:
    return MORE_STRING <= scanner.expects <= HEX_DIGITS


cdef inline bint may_be_duplicate(SeenValues* seen_values) noexcept nogil:
    if seen_values.now.second_scanner != NOTHING_LOGGED:
        if seen_values.second_scanners[seen_values.now.second_scanner].duplicate_depth != CERTAINLY_NEW:
            return True
    return seen_values.now.scanner.duplicate_depth != CERTAINLY_NEW or seen_values.now.names.may_be_duplicate


cdef inline bint is_new_if_it_ends(SeenValues* seen_values) noexcept nogil:
    return not may_be_duplicate(seen_values) or seen_values.now.scanner.is_new_so_far


cdef uint64_t hash_of_seen_values(SeenValues* seen_values) noexcept nogil:
    """Returns a hash of the open containers and of the unfinished key, value or parameter name, as a key for caches.

    It ignores the whitespace between values, and how a character is escaped. It does not cover all the earlier text, so
    it is meant for comparing continuations of one text.
    """
    cdef uint64_t hash = hash_of_scanner(seen_values, &seen_values.now.scanner)
    if seen_values.now.names.is_in_name:
        hash = chain(chain(hash, seen_values.now.names.text), seen_values.now.names.earlier)
    if seen_values.now.second_scanner != NOTHING_LOGGED:
        hash = chain(hash, hash_of_scanner(seen_values, &seen_values.second_scanners[seen_values.now.second_scanner]))
    return hash


cdef uint64_t hash_of_scanner(SeenValues* seen_values, const Scanner* scanner) noexcept nogil:
    cdef uint64_t hash = chain(hash_of_container(&scanner.container), key_of(scanner.expects, scanner.duplicate_depth))
    hash = chain(chain(hash, scanner.value.exact), scanner.value.as_read)
    return chain(hash, key_of(scanner.unit << 3 | scanner.hex_digits, scanner.high_surrogate))


cdef inline uint64_t hash_of_container(const Container* container) noexcept nogil:
    cdef uint64_t hash = chain(chain(container.surroundings, container.members.exact), container.members.as_read)
    hash = chain(hash, container.key)
    return chain(hash, container.is_object << 2 | container.is_at_key << 1 | container.has_entries)
