# No key of a JSON object may come twice, nor any item of a unique array. No grammar can say that, so each sequence
# keeps a *ledger* of the keys and items so far, beside its matcher state. Matcher states stay shared, and so do their
# masks.
#
# The ledger reads the text as JSON by itself, inside the containers that the grammar opens with a terminal that has a
# role. When a key or an item ends, it tells the parser whether that was a repeat, and then no terminal with the role
# AFTER_NEW_VALUE can begin. So one branch of an `anyOf` can forbid a repeat that another allows.
#
# It also says when the text is *in doubt*: the value that is being written may yet turn out a repeat. For that it notes
# *facts*, each the hash of a path and of the start of a scalar there. The first new fact ends all doubt. Facts of
# different values get mixed, so there may be doubt without need, which costs new_values.pxi a longer search and no
# more.
#
# Every table here only grows, so going back to an earlier `SeenValuesMark` is cutting them short.

cdef enum:  # what a scanner expects next
    NOTHING_OPEN = 0
    A_KEY
    A_VALUE
    MORE_STRING
    AN_ESCAPE
    HEX_DIGITS
    MORE_NUMBER
    MORE_WORD
    ITS_DELIMITER  # A key or a value has just ended.
    A_COMMA  # or a closing bracket

cdef enum:
    CERTAINLY_NEW = ENDLESS
    NOTHING_LOGGED = -1
    ANY_ROLE = AFTER_NEW_VALUE | OPENS_SCOPE | IS_RESTRICTED


cdef struct Container:
    uint64_t path
    uint64_t surroundings  # a hash of all that the containers around it have held
    Digest members  # so far. Without `keeps_values` it has only the keys.
    uint64_t key  # of the current member
    int number  # among all that were opened
    int outer  # its index in `SeenValues.outer_containers`, or NOTHING_LOGGED
    int depth
    uint8_t is_object
    uint8_t keeps_values  # It is a unique array, or inside one.
    uint8_t has_entries  # Some key or item of it must not come again.
    # See `ir.OPENS_RESTRICTED`. The second also holds if any container around it is.
    uint8_t is_restricted, is_in_restricted
    uint8_t is_at_key
    uint16_t padding


cdef struct Scanner:
    Container container  # the innermost
    Digest value  # the key or the value that is being read, or has just ended
    uint64_t prefix_hash  # the last one about it
    int expects
    int duplicate_depth  # of the outermost container whose current key or item is in doubt, or CERTAINLY_NEW
    int number_start  # in `SeenValues.numerals`
    uint16_t unit, high_surrogate  # of a \u escape
    int hex_digits
    bint is_new_so_far  # This number is in doubt only because an exponent could still make it tiny.


cdef struct NameScanner:
    # For the names of parameters that are written as tags; see parameter_names.pxi.
    uint64_t text  # a hash of the name that is being read
    uint64_t earlier  # a hash of all the names before it; 0 if there is none
    uint16_t objects[NAME_DEPTHS]  # how many have begun at each depth, which tells them apart
    int depth
    uint8_t is_in_name, may_be_duplicate, ends_at_colon, padding


cdef struct SeenValuesMark:
    Scanner scanner
    NameScanner names
    # In a composed grammar, JSON may begin inside what another reading takes for a string. Of two scanners, one is then
    # always outside strings, so there is never a third.
    int second_scanner  # its index in `SeenValues.second_scanners`, or NOTHING_LOGGED
    int opened  # containers
    int entries  # keys and items
    bint has_tiny_number  # Then leading digits do not show that a number is new.
    int outer_containers, second_scanners, numerals, prefix_hashes  # the sizes of the tables


cdef struct SeenValues:
    SeenValuesMark now
    Vec[Container] outer_containers
    Vec[Scanner] second_scanners
    Vec[uint8_t] numerals
    Vec[int64_t] prefix_hashes  # An entry is a fact too.
    Map[int] places  # of the facts. One that has been cut off may still be here, so check what stands at its place.


cdef void begin_seen_values(SeenValues* seen_values) noexcept nogil:
    memset(&seen_values.now, 0, sizeof(SeenValuesMark))
    leave_json(seen_values)


cdef inline const SeenValuesMark* mark_of(SeenValues* seen_values) noexcept nogil:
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
    """Returns whether it is new."""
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
    """Two texts that went on from one mark and have the same hash are the same JSON so far."""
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
