/* Moving vectors to and from memory, for every element type. Nothing needs alignment, and nothing
 * outside the named lanes is touched. */
#ifndef PLAIT_RUNTIME_MEMORY_H
#define PLAIT_RUNTIME_MEMORY_H

#include "vector.h"

INLINE void read_lanes(void *vector, const void *from, i64 first, i64 end, i64 element_bytes) {
    if (element_bytes == 4)
        *(vf32 *)vector = load_lanes_32(from, first, end);
    else if (first == 0 && end == LANES)
        __builtin_memcpy(vector, from, LANES * element_bytes);
    else if (first < end)
        __builtin_memcpy((char *)vector + first * element_bytes,
                         (const char *)from + first * element_bytes, (end - first) * element_bytes);
}

INLINE void write_lanes(void *to, const void *vector, i64 count, i64 element_bytes) {
    if (__builtin_constant_p(count) ? count == LANES : element_bytes != 4 && count == LANES)
        __builtin_memcpy(to, vector, LANES * element_bytes);
    else if (element_bytes == 4)
        store_lanes_32(to, *(const vf32 *)vector, count);
    else
        __builtin_memcpy(to, vector, count * element_bytes);
}

#define LANE_X(lane) x
#define MEMORY_FUNCTIONS(T)                                                                        \
    INLINE v##T splat_##T(T x) {                                                                   \
        return (v##T){LANE_LIST(LANE_X)};                                                          \
    }                                                                                              \
    INLINE v##T load_##T(const T *from) {                                                          \
        v##T x;                                                                                    \
        __builtin_memcpy(&x, from, sizeof x);                                                      \
        return x;                                                                                  \
    }                                                                                              \
    INLINE v##T load_lanes_##T(const T *from, i64 first, i64 end) {                                \
        v##T x = {0};                                                                              \
        read_lanes(&x, from, first, end, sizeof(T));                                               \
        return x;                                                                                  \
    }                                                                                              \
    INLINE void store_##T(T to[], v##T x, i64 count) {                                             \
        write_lanes(to, &x, count, sizeof(T));                                                     \
    }                                                                                              \
    INLINE void store_first_##T(T to[], v##T x) {                                                  \
        *to = x[0];                                                                                \
    }

MEMORY_FUNCTIONS(u8)
MEMORY_FUNCTIONS(i8)
MEMORY_FUNCTIONS(i16)
MEMORY_FUNCTIONS(i32)
MEMORY_FUNCTIONS(i64)
MEMORY_FUNCTIONS(f16)
MEMORY_FUNCTIONS(bf16)
MEMORY_FUNCTIONS(f32)
MEMORY_FUNCTIONS(f64)

INLINE vb8 splat_b8(b8 x) {
    return splat_i32(-(x != 0));
}

INLINE vb8 load_b8(const b8 *from) {
    return CONVERT(i32, load_u8(from)) != 0;
}

INLINE vb8 load_lanes_b8(const b8 *from, i64 first, i64 end) {
    return CONVERT(i32, load_lanes_u8(from, first, end)) != 0;
}

INLINE void store_b8(b8 *to, vb8 x, i64 count) {
    store_u8(to, CONVERT(u8, x & 1), count);
}

INLINE void store_first_b8(b8 *to, vb8 x) {
    *to = x[0] & 1;
}

/* True in lanes first to end - 1. */
INLINE vb8 lanes_between(i64 first, i64 end) {
    return (LANE_NUMBERS >= (i32)min(first, LANES)) & (LANE_NUMBERS < (i32)max(end, 0));
}

#define ZIP_LOW(lane) ((lane) / 2 + (lane) % 2 * LANES)
#define ZIP_HIGH(lane) (ZIP_LOW(lane) + LANES / 2)

/* Swaps the rows and the lanes of a square. */
static __attribute__((noinline, unused)) void transpose(vf32 square[LANES]) {
    UNROLL for (int round = 1; round < LANES; round *= 2) {
        vf32 zipped[LANES];
        UNROLL for (i64 row = 0; row < LANES / 2; row++) {
            zipped[2 * row] = SHUFFLE(square[row], square[row + LANES / 2], ZIP_LOW);
            zipped[2 * row + 1] = SHUFFLE(square[row], square[row + LANES / 2], ZIP_HIGH);
        }
        UNROLL for (int row = 0; row < LANES; row++) square[row] = zipped[row];
    }
}

#endif
