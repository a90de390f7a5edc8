// The containers of the core. Cython cannot define templates, so they are here.
//
// An element is a number or a record. A record is a struct of numbers without padding, and records sort by their
// first field, then by their second, and so on. A call that allocates returns -1 (or NULL) with MemoryError set and
// leaves the container as it was; it may be made without the GIL.
#pragma once

#include <Python.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <type_traits>

namespace cfgdecode {

inline int64_t allocations_until_failure = 0;  // Only tests set it.
inline std::atomic<uint64_t> allocations{0};

// Counts allocations. While the count stays the same, no table has grown.
inline uint64_t allocations_so_far() { return allocations.load(std::memory_order_relaxed); }

// Every allocation goes through here. On failure the old block is kept.
inline void *reallocate(void *block, size_t count, size_t item_size) {
    bool fails = count > (SIZE_MAX >> 1) / item_size || (allocations_until_failure && !--allocations_until_failure);
    void *grown = fails ? nullptr : std::realloc(block, count * item_size);
    if (!grown) {
        PyGILState_STATE gil = PyGILState_Ensure();
        PyErr_NoMemory();
        PyGILState_Release(gil);
        return nullptr;
    }
    allocations.fetch_add(1, std::memory_order_relaxed);
    return grown;
}

template <class T> inline bool same(const T &left, const T &right) { return !std::memcmp(&left, &right, sizeof(T)); }

template <class T> inline bool precedes(const T &left, const T &right) {
    if constexpr (std::is_arithmetic_v<T>) {
        return left < right;
    } else {
        constexpr int FIELDS = sizeof(T) / sizeof(int);
        int ours[FIELDS], theirs[FIELDS];
        std::memcpy(ours, &left, sizeof(T)), std::memcpy(theirs, &right, sizeof(T));
        if constexpr (FIELDS == 2)  // Most records have two fields, which can be compared without a branch.
            return ours[0] * (int64_t(1) << 32) + ours[1] < theirs[0] * (int64_t(1) << 32) + theirs[1];
        for (int field = 0; field < FIELDS - 1; ++field)
            if (ours[field] != theirs[field]) return ours[field] < theirs[field];
        return ours[FIELDS - 1] < theirs[FIELDS - 1];
    }
}

template <class T> struct Ascending {
    bool operator()(const T &left, const T &right) const { return precedes(left, right); }
};

template <class T> struct Descending {
    bool operator()(const T &left, const T &right) const { return precedes(right, left); }
};

// A view of elements that live elsewhere.
template <class T> struct Span {
    T *data;
    int size;

    T &operator[](int index) const { return data[index]; }
    T *begin() const { return data; }
    T *end() const { return data + size; }
    Span between(int start, int stop) const { return {data + start, stop - start}; }
    Span skip(int count) const { return between(count, size); }
    void sort() const { std::sort(data, data + size, Ascending<T>()); }

    // These three need sorted elements. The first gives the index of the first one that is not less than `value`.
    int index_from(T value) const {
        return count_leading([&value](const T &each) { return precedes(each, value); });
    }

    bool holds(T value) const {
        int index = index_from(value);
        return index < size && same(data[index], value);
    }

    // The records whose first field is `key`.
    Span starting_with(int key) const {
        T *first = data + count_leading([key](const T &each) { return first_field(each) < key; });
        T *last = first;
        while (last < end() && first_field(*last) == key) ++last;
        return {first, int(last - first)};
    }

  private:
    // As std::partition_point, but with no branch for the processor to guess wrong.
    template <class Test> int count_leading(Test passes) const {
        if (size == 0) return 0;
        const T *first = data;
        for (int left = size; left > 1; left -= left / 2) first += passes(first[left / 2 - 1]) * (left / 2);
        return int(first - data) + passes(*first);
    }

    static int first_field(const T &record) {
        int field;
        std::memcpy(&field, &record, sizeof(int));
        return field;
    }
};

template <class T> inline Span<T> span(T *data, int size) { return {data, size}; }

// A growing array that starts inside its owner, so that a short local one costs no allocation.
// Growing moves the elements: no pointer, view or loop over them survives a call that may push.
template <class T> class Vec {
    static constexpr int INSIDE = std::max<int>(48 / sizeof(T), 1);  // Small, as deep recursions hold many Vecs.
    static constexpr int BORROWED = 0;  // the capacity of a Vec that shows another's elements
    T inside[INSIDE];
    int capacity = INSIDE;

  public:
    T *data = inside;
    int size = 0;

    Vec() {}
    Vec(const Vec &) = delete;
    ~Vec() { release(); }

    T &operator[](int index) { return data[index]; }
    T &last() { return data[size - 1]; }
    T pop() { return data[--size]; }
    void clear() { size = 0; }
    Span<T> view() { return {data, size}; }
    size_t bytes() const { return data == inside ? 0 : size_t(capacity) * sizeof(T); }

    void release() {
        if (data != inside && capacity != BORROWED) std::free(data);
        data = inside, size = 0, capacity = INSIDE;
    }

    // Shows another's elements without copying them. The other must outlive this one, and neither may change again.
    void borrow(Span<T> items) {
        release();
        data = items.data, size = items.size, capacity = BORROWED;
    }

    int reserve(size_t count) { return count <= size_t(capacity) ? 0 : grow(count); }

    int push(T item) {
        if (reserve(size_t(size) + 1) < 0) return -1;
        data[size++] = item;
        return 0;
    }

    int extend(Span<T> items) {
        if (reserve(size_t(size) + items.size) < 0) return -1;
        std::copy(items.begin(), items.end(), data + size);
        size += items.size;
        return 0;
    }

    // Lengthens to `count` with copies of `item`; never shortens.
    int pad(int count, T item) {
        if (reserve(count) < 0) return -1;
        while (size < count) data[size++] = item;
        return 0;
    }

    void sort() { view().sort(); }
    void reverse() { std::reverse(data, data + size); }

    void sort_unique() {
        if (size < 2) return;
        sort();
        drop_repeats();
    }

    void drop_repeats() {
        size = int(std::unique(data, data + size, same<T>) - data);
    }

    // These two use the Vec as a min-heap. Do not mix them with other changes.
    int heap_push(T item) {
        if (push(item) < 0) return -1;
        std::push_heap(data, data + size, Descending<T>());
        return 0;
    }

    T heap_pop() {
        std::pop_heap(data, data + size, Descending<T>());
        return pop();
    }

  private:
    int grow(size_t count) {
        count = count > INT32_MAX ? SIZE_MAX : std::min<size_t>(std::max(count, 2 * size_t(capacity)), INT32_MAX);
        T *grown = static_cast<T *>(reallocate(data == inside ? nullptr : data, count, sizeof(T)));
        if (!grown) return -1;
        if (data == inside) std::copy(inside, inside + size, grown);
        data = grown, capacity = int(count);
        return 0;
    }
};

// Sorts non-negative numbers. On a long list it is several times faster than a comparison sort.
inline int radix_sort(Span<int64_t> numbers) {
    constexpr int BITS = 11, DIGITS = 1 << BITS;
    Vec<int64_t> spare;
    Vec<int> starts;
    if (spare.reserve(numbers.size) < 0 || starts.reserve(DIGITS + 1) < 0) return -1;
    int64_t *from = numbers.data, *to = spare.data, varying = 0;
    for (int64_t number : numbers) varying |= number ^ numbers[0];
    for (int shift = 0; shift < 63 && varying >> shift; shift += BITS) {
        while (!(varying >> shift & 1)) ++shift;
        std::fill_n(starts.data, DIGITS + 1, 0);
        for (int i = 0; i < numbers.size; ++i) ++starts[(from[i] >> shift & (DIGITS - 1)) + 1];
        for (int digit = 1; digit < DIGITS; ++digit) starts[digit] += starts[digit - 1];
        for (int i = 0; i < numbers.size; ++i) to[starts[from[i] >> shift & (DIGITS - 1)]++] = from[i];
        std::swap(from, to);
    }
    if (from != numbers.data) std::copy_n(from, numbers.size, numbers.data);
    return 0;
}

// An allocator whose blocks never move, and are freed all at once.
class Arena {
    Vec<void *> chunks;
    char *next = nullptr;
    size_t left = 0, total = 0;

  public:
    ~Arena() { release(); }
    size_t bytes() const { return total; }

    void release() {
        while (chunks.size) std::free(chunks.pop());
        next = nullptr, left = total = 0;
    }

    void *take(size_t size) {
        size = (size + 7) & ~size_t(7);
        if (size > left || !next) {
            size_t chunk = std::max(size, std::min<size_t>(std::max<size_t>(total, 1024), 1 << 20));
            if (chunks.reserve(size_t(chunks.size) + 1) < 0) return nullptr;
            void *block = reallocate(nullptr, chunk, 1);
            if (!block) return nullptr;
            chunks.push(block);
            next = static_cast<char *>(block), left = chunk, total += chunk;
        }
        next += size, left -= size;
        return next - size;
    }
};

template <class T> T *copy_into(Arena *arena, Span<T> items) {
    T *copy = static_cast<T *>(arena->take(items.size * sizeof(T)));
    if (copy) std::copy(items.begin(), items.end(), copy);
    return copy;
}

inline uint64_t mix(uint64_t value) {
    value *= 0x9E3779B97F4A7C15u;
    return value ^ (value >> 32);
}

template <class T> inline uint64_t hash_of(const T *items, int length) {
    static_assert(sizeof(T) % 4 == 0);
    const char *bytes = reinterpret_cast<const char *>(items), *end = bytes + length * sizeof(T);
    uint64_t hash = length, word = 0;
    if (end - bytes >= 256) {  // Independent lanes let the processor overlap the multiplications.
        uint64_t lanes[8] = {};
        for (; end - bytes >= 64; bytes += 64)
            for (int lane = 0; lane < 8; ++lane)
                std::memcpy(&word, bytes + 8 * lane, 8), lanes[lane] = mix(lanes[lane] ^ word);
        for (uint64_t lane : lanes) hash = mix(hash ^ lane);
    }
    for (; end - bytes >= 8; bytes += 8) std::memcpy(&word, bytes, 8), hash = mix(hash ^ word);
    if (bytes < end) std::memcpy(&word, bytes, 4), hash = mix(hash + word);
    return mix(hash);
}

// A hash map with open addressing. Its keys are 64-bit numbers other than -1.
template <class V> class Map {
    struct Slot {
        int64_t key;
        V value;
    };
    Slot *slots = nullptr;
    size_t capacity = 0;

    Slot *find(int64_t key) const {
        size_t index = mix(mix(key));
        while (slots[index &= capacity - 1].key != key && slots[index].key != -1) ++index;
        return slots + index;
    }

    int grow() {
        size_t old_capacity = capacity, new_capacity = capacity ? 2 * capacity : 32;
        Slot *old = slots, *grown = static_cast<Slot *>(reallocate(nullptr, new_capacity, sizeof(Slot)));
        if (!grown) return -1;
        std::memset(grown, 0xFF, new_capacity * sizeof(Slot));
        slots = grown, capacity = new_capacity;
        for (size_t index = 0; index < old_capacity; ++index)
            if (old[index].key != -1) *find(old[index].key) = old[index];
        std::free(old);
        return 0;
    }

  public:
    size_t size = 0;

    Map() {}
    Map(const Map &) = delete;
    ~Map() { release(); }
    size_t bytes() const { return capacity * sizeof(Slot); }

    void release() {
        std::free(slots);
        slots = nullptr, capacity = size = 0;
    }

    void swap(Map &other) {
        std::swap(slots, other.slots), std::swap(capacity, other.capacity), std::swap(size, other.size);
    }

    bool has(int64_t key) const { return slots && find(key)->key == key; }

    // For a key that is not there, every field of the value is -1.
    V get(int64_t key) const {
        if (slots) return find(key)->value;
        V missing;
        std::memset(&missing, 0xFF, sizeof(V));
        return missing;
    }

    // Returns 1 if the key is new, and 0 if its value was replaced.
    int put(int64_t key, V value) {
        if (8 * size >= 5 * capacity && grow() < 0) return -1;
        Slot *slot = find(key);
        int added = slot->key == -1;
        *slot = {key, value};
        size += added;
        return added;
    }
};

struct Set : Map<bool> {
    // Returns whether the key is new.
    int add(int64_t key) { return put(key, true); }
};

// A hash index of items that are stored elsewhere. It yields the ids with a given hash, for the caller to compare.
class Index {
    struct Slot {
        uint32_t hash;
        int id;
    };
    Slot *slots = nullptr;
    size_t capacity = 0, size = 0, cursor = 0;
    uint32_t sought = 0;

  public:
    ~Index() { release(); }
    size_t bytes() const { return capacity * sizeof(Slot); }

    void release() {
        std::free(slots);
        slots = nullptr, capacity = size = 0;
    }

    // Begins a search, and makes room for one `add`.
    int seek(uint64_t hash) {
        if (2 * size >= capacity && grow() < 0) return -1;
        cursor = sought = uint32_t(hash);
        return 0;
    }

    // The next item with the hash that is sought, or -1.
    int next() {
        for (; slots[cursor &= capacity - 1].id >= 0; ++cursor)
            if (slots[cursor].hash == sought) return slots[cursor++].id;
        return -1;
    }

    // Adds an item under the hash that is sought. Call it only straight after `next` has returned -1.
    void add(int id) { slots[cursor] = {sought, id}, ++size; }

  private:
    int grow() {
        size_t new_capacity = capacity ? 2 * capacity : 32;
        Slot *grown = static_cast<Slot *>(reallocate(nullptr, new_capacity, sizeof(Slot)));
        if (!grown) return -1;
        std::memset(grown, 0xFF, new_capacity * sizeof(Slot));
        for (size_t old = 0; old < capacity; ++old) {
            if (slots[old].id < 0) continue;
            size_t index = slots[old].hash;
            while (grown[index &= new_capacity - 1].id >= 0) ++index;
            grown[index] = slots[old];
        }
        std::free(slots);
        slots = grown, capacity = new_capacity;
        return 0;
    }
};

// Gives each distinct list an id, from 0 up. Lists never move, so a view of one lasts until `release`.
template <class T> class Interner {
    Vec<Span<T>> lists;
    Arena arena;
    Index index;

  public:
    int count() const { return lists.size; }
    Span<T> operator[](int id) { return lists[id]; }
    size_t bytes() const { return lists.bytes() + arena.bytes() + index.bytes(); }
    void release() { index.release(), lists.release(), arena.release(); }

    int intern(Span<T> items) {
        if (index.seek(hash_of(items.data, items.size)) < 0) return -1;
        for (int id; (id = index.next()) >= 0;)
            if (lists[id].size == items.size)
                if (!items.size || !std::memcmp(items.data, lists[id].data, items.size * sizeof(T))) return id;
        T *copy = copy_into(&arena, items);
        if (!copy || lists.push({copy, items.size}) < 0) return -1;
        index.add(lists.size - 1);
        return lists.size - 1;
    }
};

// Gives each distinct record an id, from 0 up.
template <class T> class Numbering {
    Vec<T> records;
    Index index;

  public:
    int count() const { return records.size; }
    T operator[](int id) { return records[id]; }
    size_t bytes() const { return records.bytes() + index.bytes(); }
    void release() { index.release(), records.release(); }

    int intern(T record) {
        if (index.seek(hash_of(&record, 1)) < 0) return -1;
        for (int id; (id = index.next()) >= 0;)
            if (same(records[id], record)) return id;
        if (records.push(record) < 0) return -1;
        index.add(records.size - 1);
        return records.size - 1;
    }
};

// A flag for each number from 0 up. All the flags can be cleared at once, in constant time.
class Marks {
    Vec<uint32_t> rounds;  // for each number, the round in which it was last marked
    uint32_t round = 0;

  public:
    // Clears every flag, and makes room for the numbers below `count`.
    int reset(int count) {
        if (++round == 0) rounds.clear(), round = 1;
        return make_room(count);
    }

    int make_room(int count) { return rounds.pad(count, 0); }

    // Sets a flag, and returns whether it was clear.
    bool mark(int number) {
        bool is_new = rounds[number] != round;
        rounds[number] = round;
        return is_new;
    }
};

}  // namespace cfgdecode
