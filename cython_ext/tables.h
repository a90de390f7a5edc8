// The containers of the core. Cython cannot define templates, so they are here.
//
// Elements are plain data. A call that allocates returns -1 (or NULL) with MemoryError set and
// leaves the container as it was; it may be made without the GIL.
#pragma once

#include <Python.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>

namespace cfgdecode {

inline int64_t allocations_until_failure = 0;  // Only tests set it.

// Every allocation goes through here. On failure the old block is kept.
inline void *reallocate(void *block, size_t count, size_t item_size) {
    bool fails = count > (SIZE_MAX >> 1) / item_size || (allocations_until_failure && !--allocations_until_failure);
    void *grown = fails ? nullptr : std::realloc(block, count * item_size);
    if (!grown) {
        PyGILState_STATE gil = PyGILState_Ensure();
        PyErr_NoMemory();
        PyGILState_Release(gil);
    }
    return grown;
}

// A growing array that starts inside its owner, so that a short local one costs no allocation.
// Growing moves the elements: read `data` again after any call that may push.
template <class T> class Vec {
    static constexpr int INSIDE = sizeof(T) <= 16 ? 16 : 1;
    T inside[INSIDE];
    int capacity = INSIDE;

  public:
    T *data = inside;
    int size = 0;

    Vec() {}
    Vec(const Vec &) = delete;
    ~Vec() { release(); }

    T &operator[](int index) { return data[index]; }
    T pop() { return data[--size]; }
    size_t bytes() const { return data == inside ? 0 : size_t(capacity) * sizeof(T); }

    void release() {
        if (data != inside) std::free(data);
        data = inside, size = 0, capacity = INSIDE;
    }

    int reserve(size_t count) { return count <= size_t(capacity) ? 0 : grow(count); }

    int push(T item) {
        if (reserve(size_t(size) + 1) < 0) return -1;
        data[size++] = item;
        return 0;
    }

    int extend(const T *items, int count) {
        if (reserve(size_t(size) + count) < 0) return -1;
        std::copy(items, items + count, data + size);
        size += count;
        return 0;
    }

    // Lengthens to `count` with copies of `item`; never shortens.
    int pad(int count, T item) {
        if (reserve(count) < 0) return -1;
        while (size < count) data[size++] = item;
        return 0;
    }

    void sort() { std::sort(data, data + size); }
    void reverse() { std::reverse(data, data + size); }

    void sort_unique() {
        if (size < 2) return;
        sort();
        size = int(std::unique(data, data + size) - data);
    }

    // A min-heap, for a Vec that is used as nothing else.
    int heap_push(T item) {
        if (push(item) < 0) return -1;
        std::push_heap(data, data + size, std::greater<T>());
        return 0;
    }

    T heap_pop() {
        std::pop_heap(data, data + size, std::greater<T>());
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

// Blocks that never move, and are freed all at once.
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

inline uint64_t mix(uint64_t value) {
    value *= 0x9E3779B97F4A7C15u;
    return value ^ (value >> 32);
}

// Keys other than -1 to values from 0 up, by open addressing.
class Map {
    struct Slot {
        int64_t key, value;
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

    // Keeps a small table for the next use.
    void clear() {
        if (capacity > 256) return release();
        if (size) std::memset(slots, 0xFF, bytes());
        size = 0;
    }

    // The value, or -1.
    int64_t get(int64_t key) const { return slots ? find(key)->value : -1; }

    // Returns 1 if the key is new, and 0 if its value was replaced.
    int put(int64_t key, int64_t value) {
        if (8 * size >= 5 * capacity && grow() < 0) return -1;
        Slot *slot = find(key);
        int added = slot->key == -1;
        *slot = {key, value};
        size += added;
        return added;
    }
};

// An index over items that live elsewhere, by their hashes.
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

    // Only straight after `next` has returned -1.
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

// Numbers each distinct list, from 0 up. Lists never move. T has no padding, and a size divisible by 4.
template <class T> class Interner {
    struct List {
        T *items;
        int length;
    };
    Vec<List> lists;
    Arena arena;
    Index index;

    static uint64_t hash_of(const T *items, int length) {
        const char *bytes = reinterpret_cast<const char *>(items), *end = bytes + length * sizeof(T);
        uint64_t hash = length, word = 0;
        for (; end - bytes >= 8; bytes += 8) std::memcpy(&word, bytes, 8), hash = mix(hash ^ word);
        if (bytes < end) std::memcpy(&word, bytes, 4), hash = mix(hash + word);
        return mix(hash);
    }

  public:
    int count() const { return lists.size; }
    T *items(int id) { return lists[id].items; }
    int length(int id) { return lists[id].length; }
    size_t bytes() const { return lists.bytes() + arena.bytes() + index.bytes(); }
    void release() { index.release(), lists.release(), arena.release(); }

    int intern(const T *items, int length) {
        if (index.seek(hash_of(items, length)) < 0) return -1;
        for (int id; (id = index.next()) >= 0;)
            if (lists[id].length == length && std::equal(items, items + length, lists[id].items)) return id;
        T *copy = static_cast<T *>(arena.take(length * sizeof(T)));
        if (!copy || lists.push({copy, length}) < 0) return -1;
        std::copy(items, items + length, copy);
        index.add(lists.size - 1);
        return lists.size - 1;
    }
};

// Four numbers that are sorted and interned together.
struct Quad {
    int a, b, c, d;
    bool operator==(const Quad &other) const { return !std::memcmp(this, &other, sizeof(Quad)); }
    bool operator<(const Quad &other) const {
        return a != other.a ? a < other.a : b != other.b ? b < other.b : c != other.c ? c < other.c : d < other.d;
    }
};

// The index of the first item that is not less than `value`.
template <class T, class V> inline int first_from(const T *items, int length, V value) {
    return int(std::lower_bound(items, items + length, value) - items);
}

template <class T, class V> inline bool holds(const T *items, int length, V value) {
    return std::binary_search(items, items + length, value);
}

}  // namespace cfgdecode
