# No key of a JSON object may come twice, nor any item of a unique array. No grammar can say that, so each sequence
# keeps a *ledger* of the keys and items so far, beside its matcher state. Matcher states stay shared, and so do their masks.
#
# The ledger reads the text as JSON by itself, inside the containers that the grammar opens with a terminal that has a
# role. When a key or an item ends, it tells the parser whether that was a repeat, and then no terminal with the role
# AFTER_NEW_VALUE can begin. So one branch of an `anyOf` can forbid a repeat that another allows.
#
# It also says when the text is *in doubt*: the value that is being written may yet turn out a repeat. For that it notes
# *facts*, each the hash of a path and of the start of a scalar there. The first new fact ends all doubt. Facts of
# different values get mixed, so there may be doubt without need, which costs escapes.pxi a longer search and no more.
#
# Every table here only grows, so going back to an earlier `LedgerMark` is cutting them short.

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
    NO_DOUBT = ENDLESS
    NOTHING_LOGGED = -1
    ANY_ROLE = AFTER_NEW_VALUE | OPENS_SCOPE | IS_TIGHT


cdef struct Container:
    uint64_t path
    uint64_t surroundings  # a hash of all that the containers around it have held
    Digest members  # so far. Without `keeps_values` it has only the keys.
    uint64_t key  # of the current member
    int number  # among all that were opened
    int outer  # its index in `Ledger.outer_containers`, or NOTHING_LOGGED
    int depth
    uint8_t is_object
    uint8_t keeps_values  # It is a unique array, or inside one.
    uint8_t has_entries  # Some key or item of it must not come again.
    uint8_t is_tight, is_in_tight  # see `ir.OPENS_TIGHT`. The second also holds if any container around it is.
    uint8_t is_at_key
    uint16_t padding


cdef struct Scanner:
    Container container  # the innermost
    Digest value  # the key or the value that is being read, or has just ended
    uint64_t fact  # the last one about it
    int expects
    int doubt_depth  # of the outermost container whose current key or item is in doubt, or NO_DOUBT
    int number_start  # in `Ledger.numerals`
    uint16_t unit, high_surrogate  # of a \u escape
    int hex_digits
    bint is_new_so_far  # This number is in doubt only because an exponent could still make it tiny.


cdef struct NameScanner:
    # For the names of parameters that are written as tags; see parameter_names.pxi.
    uint64_t text  # a hash of the name that is being read
    uint64_t earlier  # a hash of all the names before it; 0 if there is none
    uint16_t objects[NAME_DEPTHS]  # how many have begun at each depth, which tells them apart
    int depth
    uint8_t is_in_name, is_in_doubt, ends_at_colon, padding


cdef struct LedgerMark:
    Scanner scanner
    NameScanner names
    # In a composed grammar, JSON may begin inside what another reading takes for a string. Of two scanners, one is then
    # always outside strings, so there is never a third.
    int second_scanner  # its index in `Ledger.second_scanners`, or NOTHING_LOGGED
    int opened  # containers
    int entries  # keys and items
    bint has_tiny_number  # Then leading digits do not show that a number is new.
    int outer_containers, second_scanners, numerals, facts  # the sizes of the tables


cdef struct Ledger:
    LedgerMark now
    Vec[Container] outer_containers
    Vec[Scanner] second_scanners
    Vec[uint8_t] numerals
    Vec[int64_t] facts  # An entry is a fact too.
    Map[int] places  # of the facts. One that has been cut off may still be here, so check what stands at its place.


cdef void begin_ledger(Ledger* ledger) noexcept nogil:
    memset(&ledger.now, 0, sizeof(LedgerMark))
    leave_json(ledger)


cdef inline const LedgerMark* mark_of(Ledger* ledger) noexcept nogil:
    ledger.now.outer_containers, ledger.now.second_scanners = ledger.outer_containers.size, ledger.second_scanners.size
    ledger.now.numerals, ledger.now.facts = ledger.numerals.size, ledger.facts.size
    return &ledger.now


cdef inline void go_back(Ledger* ledger, const LedgerMark* mark) noexcept nogil:
    ledger.now = mark[0]
    ledger.outer_containers.size, ledger.second_scanners.size = mark.outer_containers, mark.second_scanners
    ledger.numerals.size, ledger.facts.size = mark.numerals, mark.facts


cdef int copy_ledger(Ledger* original, Ledger* copy) except -1 nogil:
    copy.now = original.now
    copy.outer_containers.extend(original.outer_containers.view())
    copy.second_scanners.extend(original.second_scanners.view())
    copy.numerals.extend(original.numerals.view())
    copy.facts.extend(original.facts.view())
    return index_facts(copy)


cdef int index_facts(Ledger* ledger) except -1 nogil:
    cdef Map[int] places
    cdef int i
    for i in range(ledger.facts.size):
        places.put(ledger.facts[i], i)
    ledger.places.swap(places)
    return 0


cdef inline bint has_fact(Ledger* ledger, uint64_t fact) noexcept nogil:
    cdef int place = ledger.places.get(fact >> 1)
    return 0 <= place < ledger.facts.size and ledger.facts[place] == <int64_t>(fact >> 1)


cdef inline int add_fact(Ledger* ledger, uint64_t fact) except -1 nogil:
    """Returns whether it is new."""
    if has_fact(ledger, fact):
        return False
    if ledger.places.size > 4 * <size_t>ledger.facts.size + 4096:
        index_facts(ledger)
    ledger.places.put(fact >> 1, ledger.facts.size)
    ledger.facts.push(fact >> 1)
    return True


cdef inline void close_all(Scanner* scanner) noexcept nogil:
    memset(scanner, 0, sizeof(Scanner))
    scanner.doubt_depth = NO_DOUBT


cdef inline void leave_json(Ledger* ledger) noexcept nogil:
    close_all(&ledger.now.scanner)
    ledger.now.second_scanner = NOTHING_LOGGED


cdef inline bint is_open(const Ledger* ledger) noexcept nogil:
    return ledger.now.scanner.expects != NOTHING_OPEN or ledger.now.second_scanner != NOTHING_LOGGED


cdef inline bint is_in_string(const Scanner* scanner) noexcept nogil:
    return MORE_STRING <= scanner.expects <= HEX_DIGITS


cdef inline bint is_in_doubt(Ledger* ledger) noexcept nogil:
    if ledger.now.second_scanner != NOTHING_LOGGED:
        if ledger.second_scanners[ledger.now.second_scanner].doubt_depth != NO_DOUBT:
            return True
    return ledger.now.scanner.doubt_depth != NO_DOUBT or ledger.now.names.is_in_doubt


cdef inline bint is_new_if_it_ends(Ledger* ledger) noexcept nogil:
    return not is_in_doubt(ledger) or ledger.now.scanner.is_new_so_far


cdef uint64_t hash_of_ledger(Ledger* ledger) noexcept nogil:
    """Two texts that went on from one mark and have the same hash are the same JSON so far."""
    cdef uint64_t hash = hash_of_scanner(ledger, &ledger.now.scanner)
    if ledger.now.names.is_in_name:
        hash = chain(chain(hash, ledger.now.names.text), ledger.now.names.earlier)
    if ledger.now.second_scanner != NOTHING_LOGGED:
        hash = chain(hash, hash_of_scanner(ledger, &ledger.second_scanners[ledger.now.second_scanner]))
    return hash


cdef uint64_t hash_of_scanner(Ledger* ledger, const Scanner* scanner) noexcept nogil:
    cdef uint64_t hash = chain(hash_of_container(&scanner.container), key_of(scanner.expects, scanner.doubt_depth))
    hash = chain(chain(hash, scanner.value.exact), scanner.value.as_read)
    return chain(hash, key_of(scanner.unit << 3 | scanner.hex_digits, scanner.high_surrogate))


cdef inline uint64_t hash_of_container(const Container* container) noexcept nogil:
    cdef uint64_t hash = chain(chain(container.surroundings, container.members.exact), container.members.as_read)
    hash = chain(hash, container.key)
    return chain(hash, container.is_object << 2 | container.is_at_key << 1 | container.has_entries)
