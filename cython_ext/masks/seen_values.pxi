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
# that was not seen before proves that the value is new. The prefix hashes of different values are kept in one set, so a
# new value may look like a possible duplicate, as the last item of `[[1, 2], [3, 4], [1, 4` does. That only costs
# new_values.pxi a longer search.
#
# Scanning only appends to the tables here, so going back to an earlier `SeenValuesMark` just truncates the tables.

cdef enum:  # what a scanner expects next
    NOTHING_OPEN = 0  # The scanner is outside any container that it follows.
    A_KEY
    A_VALUE
    MORE_STRING
    AN_ESCAPE
    HEX_DIGITS
    MORE_NUMBER
    MORE_WORD  # the rest of `true`, `false` or `null`
    ITS_DELIMITER  # A key or a value has just ended.
    A_COMMA  # A comma or a closing bracket comes next.

cdef enum:
    # A `duplicate_depth` has this value if the text cannot be a duplicate.
    CERTAINLY_NEW = ENDLESS
    NOTHING_LOGGED = -1  # in place of an index into a table of `SeenValues`
    ANY_ROLE = AFTER_NEW_VALUE | OPENS_SCOPE | IS_RESTRICTED


cdef struct Container:
    # An object or an array that is still open. `path` is the seed of the prefix hashes of the container's keys and
    # values. Inside a unique array, it hashes the path from the outermost such array without array indexes, so that
    # items can be compared. Elsewhere it hashes `number`.
    uint64_t path
    uint64_t surroundings  # a hash of everything that the containers around this one have held so far
    Digest members  # the digest of the members so far; without `keeps_values`, it leaves out scalar values
    uint64_t key  # the hash of the current member's key
    int number  # a serial number among all the containers that the text has opened
    int outer  # the enclosing container's index in `SeenValues.outer_containers`, or NOTHING_LOGGED
    int depth
    uint8_t is_object
    uint8_t keeps_values  # The container is a unique array, or lies inside one.
    # Whether the container has so far had any key or item that must not come again. While this is False, its next key
    # or item has nothing to be a duplicate of.
    uint8_t has_entries
    # A container that forbids duplicates is *restricted* unless its keys or items are strings with any content, which
    # more letters can always make new (see `ir.OPENS_RESTRICTED`). `is_in_restricted` holds if this container or any
    # around it is restricted.
    uint8_t is_restricted, is_in_restricted
    uint8_t is_at_key
    uint16_t padding


cdef struct Scanner:
    Container container  # the innermost open container
    Digest value  # the digest so far of the current key or value; scalars are hashed only if `is_kept`
    uint64_t path  # the hash of that value's path, from which its prefix hashes are made
    int expects
    # The depth of the outermost container whose current key or item may be a duplicate, or CERTAINLY_NEW.
    int duplicate_depth
    int number_start  # where the current number begins in `SeenValues.numerals`
    uint16_t unit, high_surrogate  # the value of a \u escape so far, and the high surrogate before it, if any
    int hex_digits  # how many digits of the \u escape have been read
    # Whether the current number would be new if it ended here, although it still counts as a possible duplicate. That
    # happens only after a number so near zero that its double lost digits, since an exponent such as e-400 could then
    # make the current number the same double. Otherwise this is False, even for a new number.
    bint is_new_so_far


cdef struct NameScanner:
    # Reads the names of tool parameters that are written as tags; see parameter_names.pxi.

    # A hash of the parameter's name that is being read, as far as it has come.
    uint64_t text
    # A hash of all the parameter names that have been finished, or 0 if there is none.
    uint64_t earlier
    # How many objects of tool parameters have begun at each depth. The count tells those objects apart, so that each
    # has names of its own.
    uint16_t objects[NAME_DEPTHS]
    int depth
    uint8_t is_in_name, may_be_duplicate, ends_at_colon, padding


cdef struct SeenValuesMark:
    # The state of the seen values at one point in the text, which `go_back` can restore.
    Scanner scanner
    NameScanner names
    # In a composed grammar, one configuration may open a JSON container at a bracket that `scanner` takes for a
    # character of a string. A second scanner then follows that container. Each quote takes one of the two into a string
    # and the other out, so a third is never needed.
    int second_scanner  # its index in `SeenValues.second_scanners`, or NOTHING_LOGGED
    int opened  # how many containers have been opened
    int entries  # how many keys and items have been recorded as ones that must not come again
    # Whether any number in a unique array so far was so near zero that its double lost digits. From then on, new
    # leading digits alone do not prove that a later number is new.
    bint has_tiny_number
    int outer_containers, second_scanners, numerals, prefix_hashes  # the sizes of these tables of `SeenValues`


cdef struct SeenValues:
    SeenValuesMark now
    Vec[Container] outer_containers
    Vec[Scanner] second_scanners
    Vec[uint8_t] numerals  # the text of the numbers inside unique arrays
    Vec[int64_t] prefix_hashes  # This also has the hashes of finished keys and items (see `entry_of`).
    # Maps each hash to its index in `prefix_hashes`. `go_back` leaves stale indexes here, so a lookup must check that
    # the hash is still at that index.
    Map[int] places


cdef void begin_seen_values(SeenValues* seen_values) noexcept nogil:
    memset(&seen_values.now, 0, sizeof(SeenValuesMark))
    leave_json(seen_values)


cdef inline const SeenValuesMark* mark_of(SeenValues* seen_values) noexcept nogil:
    """Returns the current state, for a later `go_back`. The caller must copy it before scanning more."""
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
    """Returns a hash of what the scanners have read, as a key for caches. It ignores the whitespace between values and
    how a character is escaped. It only tells apart texts that continue from the same mark."""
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
