// Loops over whole masks, compiled twice where the CPU may have wider vectors than the build assumes.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__x86_64__) && defined(__GNUC__)
#define CFGDECODE_WIDE __attribute__((target("avx2")))
#define CFGDECODE_HAS_WIDE __builtin_cpu_supports("avx2")
#else
#define CFGDECODE_WIDE
#define CFGDECODE_HAS_WIDE false
#endif

// Blocks of a fixed length are what compilers vectorize without further flags.
#define CFGDECODE_EACH_WORD(statement)                                 \
    int block = 0;                                                     \
    for (; block + 32 <= count; block += 32)                           \
        for (int lane = 0; lane < 32; ++lane) {                        \
            const int i = block + lane;                                \
            statement;                                                 \
        }                                                              \
    for (int i = block; i < count; ++i) statement;

#define CFGDECODE_WORD_LOOP(name, statement)                                                                       \
    CFGDECODE_WIDE inline void name##_wide(uint32_t *__restrict out, const uint32_t *__restrict in, int count) {   \
        CFGDECODE_EACH_WORD(statement)                                                                             \
    }                                                                                                              \
    inline void name(uint32_t *__restrict out, const uint32_t *__restrict in, int count) {                         \
        if (CFGDECODE_HAS_WIDE) return name##_wide(out, in, count);                                                \
        CFGDECODE_EACH_WORD(statement)                                                                             \
    }

namespace cfgdecode {

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
constexpr uint64_t GATHER_LOW_BITS = 0x8040201008040201u;
#else
constexpr uint64_t GATHER_LOW_BITS = 0x0102040810204080u;
#endif

CFGDECODE_WORD_LOOP(add_words, out[i] |= in[i])
CFGDECODE_WORD_LOOP(keep_words, out[i] &= in[i])
CFGDECODE_WORD_LOOP(remove_words, out[i] &= ~in[i])

// Sets bit i of `out` where `values[i] <= most`. Each eight comparisons are gathered by one multiplication.
inline void words_at_most(uint32_t *out, const uint8_t *values, uint8_t most, int count) {
    for (int word = 0; word < count; ++word, values += 32) {
        uint8_t flags[32];
        for (int lane = 0; lane < 32; ++lane) flags[lane] = values[lane] <= most;
        uint32_t bits = 0;
        for (int byte = 0; byte < 4; ++byte) {
            uint64_t eight;
            std::memcpy(&eight, flags + 8 * byte, 8);
            bits |= uint32_t(eight * GATHER_LOW_BITS >> 56) << 8 * byte;
        }
        out[word] = bits;
    }
}

inline int count_bits(uint64_t word) {
    word -= word >> 1 & 0x5555555555555555u;
    word = (word & 0x3333333333333333u) + (word >> 2 & 0x3333333333333333u);
    return int(((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0Fu) * 0x0101010101010101u >> 56);
}

// The index of the lowest set bit. `word` must not be zero.
inline int lowest_bit(uint64_t word) {
#ifdef __GNUC__
    return __builtin_ctzll(word);
#else
    return count_bits(~word & (word - 1));
#endif
}

}  // namespace cfgdecode
