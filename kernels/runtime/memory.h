/* Moving vectors to and from memory, for every element type. Nothing needs alignment, and nothing
 * outside the named lanes is touched. */
#ifndef PLAIT_RUNTIME_MEMORY_H
#define PLAIT_RUNTIME_MEMORY_H

#include "width.h"

INLINE void read_lanes(void *vector, const void *from, i64 first, i64 end, i64 element_bytes) {
    if (element_bytes == 4) {
        *(vf32 *)vector = load_lanes_32(from, first, end);
    } else if (element_bytes == 8) {
        vf32 halves[] = {
            load_lanes_32(from, 2 * first, min(2 * end, LANES)),
            load_lanes_32((const f32 *)from + LANES, max(2 * first - LANES, 0), 2 * end - LANES)};
        __builtin_memcpy(vector, halves, sizeof halves);
    } else {
        read_narrow_lanes(vector, from, first, end, element_bytes);
    }
}

INLINE void write_lanes(void *to, const void *vector, i64 count, i64 element_bytes) {
    if (__builtin_constant_p(count) && count == LANES) {
        __builtin_memcpy(to, vector, LANES * element_bytes);
    } else if (element_bytes == 4) {
        store_lanes_32(to, *(const vf32 *)vector, count);
    } else if (element_bytes == 8) {
        store_lanes_32(to, ((const vf32 *)vector)[0], min(2 * count, LANES));
        store_lanes_32((f32 *)to + LANES, ((const vf32 *)vector)[1], max(2 * count - LANES, 0));
    } else {
        write_narrow_lanes(to, vector, count, element_bytes);
    }
}

#define LANE_X(lane) x
#define SPLAT(T)                                                                                   \
    INLINE v##T splat_##T(T x) {                                                                   \
        return (v##T){LANE_LIST(LANE_X)};                                                          \
    }
/* gcc would fill a vector that is wider than a register through memory. */
#define SPLAT_WIDE(T)                                                                              \
    INLINE v##T splat_##T(T x) {                                                                   \
        half_##T half = x - (half_##T){0};                                                         \
        return (halves_##T){.half = {half, half}}.whole;                                           \
    }

#define MEMORY_FUNCTIONS(T, SPLATTING)                                                             \
    SPLATTING(T)                                                                                   \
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
    INLINE v##T gather_##T(const T *from, vi64 places, vb8 wanted) {                               \
        v##T x = {0};                                                                              \
        gather_lanes(&x, from, places, wanted, sizeof(T));                                         \
        return x;                                                                                  \
    }                                                                                              \
    INLINE void store_##T(T to[], v##T x, i64 count) {                                             \
        write_lanes(to, &x, count, sizeof(T));                                                     \
    }                                                                                              \
    INLINE void stream_##T(T to[], v##T x, i64 count) {                                            \
        if (count < LANES || sizeof(T) < 4)                                                        \
            store_##T(to, x, count);                                                               \
        else                                                                                       \
            UNROLL for (u64 i = 0; i < (sizeof(T) + 3) / 4; i++)                                   \
                stream_32((vf32 *)to + i, ((vf32 *)&x)[i]);                                        \
    }                                                                                              \
    INLINE void store_first_##T(T to[], v##T x) {                                                  \
        *to = x[0];                                                                                \
    }

MEMORY_FUNCTIONS(u8, SPLAT)
MEMORY_FUNCTIONS(i8, SPLAT)
MEMORY_FUNCTIONS(i16, SPLAT)
MEMORY_FUNCTIONS(i32, SPLAT)
MEMORY_FUNCTIONS(i64, SPLAT_WIDE)
MEMORY_FUNCTIONS(f16, SPLAT)
MEMORY_FUNCTIONS(bf16, SPLAT)
MEMORY_FUNCTIONS(f32, SPLAT)
MEMORY_FUNCTIONS(f64, SPLAT_WIDE)

INLINE vb8 splat_b8(b8 x) {
    return splat_i32(-(x != 0));
}

INLINE vb8 load_b8(const b8 *from) {
    return widen_from_i8(load_u8(from) != 0);
}

INLINE vb8 load_lanes_b8(const b8 *from, i64 first, i64 end) {
    return widen_from_u8(load_lanes_u8(from, first, end)) != 0;
}

INLINE vb8 gather_b8(const b8 *from, vi64 places, vb8 wanted) {
    return widen_from_u8(gather_u8(from, places, wanted)) != 0;
}

INLINE void store_b8(b8 *to, vb8 x, i64 count) {
    store_u8(to, narrow_to_u8(x & 1), count);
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

#define EVEN_LANE(lane) (2 * (lane))
#define REVERSED_LANE(lane) (LANES - 1 - (lane))
#define THIRD_OF_TWO(lane) (3 * (lane) % (2 * LANES))
#define THIRD_OF_LAST(lane) (3 * (lane) < 2 * LANES ? (lane) : 3 * (lane)-LANES)

/* As load_lanes_32, with lane i at from[i * step]. The step is a constant: -1, or 2 to 4. */
INLINE vf32 load_steps_32(const void *from, const int step, i64 first, i64 end) {
    if (step < 0) {
        vf32 x = load_lanes_32((const f32 *)from - (LANES - 1), LANES - end, LANES - first);
        return SHUFFLE(x, x, REVERSED_LANE);
    }
    vf32 parts[4];
    UNROLL for (i64 i = 0; i < step; i++) parts[i] =
        load_lanes_32((const f32 *)from + i * LANES, max(first * step - i * LANES, 0),
                      min((end - 1) * step + 1 - i * LANES, LANES));
    if (step == 3)
        return SHUFFLE(SHUFFLE(parts[0], parts[1], THIRD_OF_TWO), parts[2], THIRD_OF_LAST);
    vf32 even = SHUFFLE(parts[0], parts[1], EVEN_LANE);
    return step == 2 ? even : SHUFFLE(even, SHUFFLE(parts[2], parts[3], EVEN_LANE), EVEN_LANE);
}

/* Element i of three vectors' worth is lane i / 3 of row i % 3. */
#define OF_TWO_ROWS(i) ((i) / 3 + (i) % 3 % 2 * LANES)
#define OF_THIRD_ROW(i) ((i) % 3 == 2 ? (i) / 3 + LANES : (i) % LANES)
#define WOVEN_0(lane) OF_TWO_ROWS(lane)
#define WOVEN_1(lane) OF_TWO_ROWS(LANES + (lane))
#define WOVEN_2(lane) OF_TWO_ROWS(2 * LANES + (lane))
#define FILLED_0(lane) OF_THIRD_ROW(lane)
#define FILLED_1(lane) OF_THIRD_ROW(LANES + (lane))
#define FILLED_2(lane) OF_THIRD_ROW(2 * LANES + (lane))

/* to[i * step + row] becomes lane i of rows[row], for `count` lanes. The step is 1 to 4. */
INLINE void store_steps_32(void *to, const vf32 *rows, const int step, i64 count) {
    vf32 parts[4] = {rows[0]};
    if (step == 2) {
        parts[0] = SHUFFLE(rows[0], rows[1], ZIP_LOW);
        parts[1] = SHUFFLE(rows[0], rows[1], ZIP_HIGH);
    } else if (step == 3) {
        parts[0] = SHUFFLE(SHUFFLE(rows[0], rows[1], WOVEN_0), rows[2], FILLED_0);
        parts[1] = SHUFFLE(SHUFFLE(rows[0], rows[1], WOVEN_1), rows[2], FILLED_1);
        parts[2] = SHUFFLE(SHUFFLE(rows[0], rows[1], WOVEN_2), rows[2], FILLED_2);
    } else if (step == 4) {
        vf32 even[] = {SHUFFLE(rows[0], rows[2], ZIP_LOW), SHUFFLE(rows[0], rows[2], ZIP_HIGH)};
        vf32 odd[] = {SHUFFLE(rows[1], rows[3], ZIP_LOW), SHUFFLE(rows[1], rows[3], ZIP_HIGH)};
        UNROLL for (i64 i = 0; i < 2; i++) {
            parts[2 * i] = SHUFFLE(even[i], odd[i], ZIP_LOW);
            parts[2 * i + 1] = SHUFFLE(even[i], odd[i], ZIP_HIGH);
        }
    }
    UNROLL for (i64 i = 0; i < step; i++)
        store_f32((f32 *)to + i * LANES, parts[i], min(max(count * step - i * LANES, 0), LANES));
}

/* The same for the low `bytes` of each lane. Those of all the rows make whole words. */
INLINE void store_steps(void *to, const vf32 *rows, const int step, const int bytes, i64 count) {
    vu32 words[4] = {0};
    UNROLL for (int row = 0; row < step; row++) words[row * bytes / 4] |=
        ((vu32)rows[row] & (~0U >> (32 - 8 * bytes))) << (row * bytes % 4 * 8);
    store_steps_32(to, (const vf32 *)words, step * bytes / 4, count);
}

/* Swaps the rows and the lanes of a square. */
INLINE void transpose_inline(vf32 square[LANES]) {
    UNROLL for (int round = 1; round < LANES; round *= 2) {
        vf32 zipped[LANES];
        UNROLL for (i64 row = 0; row < LANES / 2; row++) {
            zipped[2 * row] = SHUFFLE(square[row], square[row + LANES / 2], ZIP_LOW);
            zipped[2 * row + 1] = SHUFFLE(square[row], square[row + LANES / 2], ZIP_HIGH);
        }
        UNROLL for (int row = 0; row < LANES; row++) square[row] = zipped[row];
    }
}

/* Quicker to compile, but its stores queue up behind any that miss the cache. */
static __attribute__((noinline, unused)) void transpose(vf32 square[LANES]) {
    transpose_inline(square);
}

#endif
