/* What generated code includes. */
#ifndef PLAIT_RUNTIME_KERNEL_H
#define PLAIT_RUNTIME_KERNEL_H

#include "functions.h"
#include "random.h"
#include "sort.h"
#include "tiled.h"

INLINE int inside(i64 index, i64 extent) {
    return (uint64_t)index < (uint64_t)extent;
}

INLINE vb8 lanes_inside(vi64 index, i64 extent) {
    return lt_i64(index ^ INT64_MIN, splat_i64(extent ^ INT64_MIN));
}

/* gcc keeps a variable that is wider than a register in memory, but not its halves. */
#define HELD(T, held) ((halves_##T){.half = {(held).half[0], (held).half[1]}}.whole)
#define HOLD(T, held, x)                                                                           \
    do {                                                                                           \
        halves_##T parts = {x};                                                                    \
        (held).half[0] = parts.half[0];                                                            \
        (held).half[1] = parts.half[1];                                                            \
    } while (0)

/* A float32 sum loses its last terms once it is large, so it is emptied into this now and then. */
typedef struct long_sum {
    vf64 total;
    i64 terms;
} long_sum;

INLINE void count_term(long_sum *sum, vf32 *partial) {
    if (__builtin_expect(++sum->terms % 64 != 0, 1))
        return;
    sum->total += CONVERT(f64, *partial);
    *partial = (vf32){0};
}

INLINE vf32 finish_sum(const long_sum *sum, vf32 partial) {
    return CONVERT(f32, sum->total + CONVERT(f64, partial));
}

/* Equal infinities have no difference. */
#define LOGADDEXP(T)                                                                               \
    INLINE v##T logaddexp_##T(v##T a, v##T b) {                                                    \
        v##T gap = where_##T(eq_##T(a, b), (v##T){0}, -abs_##T(a - b));                            \
        return max_##T(a, b) + log1p_##T(exp_##T(gap));                                            \
    }
LOGADDEXP(f32)
LOGADDEXP(f64)

#define LANE_BEFORE(distance, lane) ((lane) >= (distance) ? (lane) - (distance) : LANES)
#define LANE_BEFORE_1(lane) LANE_BEFORE(1, lane)
#define LANE_BEFORE_2(lane) LANE_BEFORE(2, lane)
#define LANE_BEFORE_4(lane) LANE_BEFORE(4, lane)
#define LANE_BEFORE_8(lane) LANE_BEFORE(8, lane)

/* Leaves in each lane of the variable x the fold of the lanes up to it. */
#define SCAN_LANES(function, x, identity)                                                          \
    do {                                                                                           \
        (x) = function(SHUFFLE(x, identity, LANE_BEFORE_1), x);                                    \
        (x) = function(SHUFFLE(x, identity, LANE_BEFORE_2), x);                                    \
        if (LANES > 4)                                                                             \
            (x) = function(SHUFFLE(x, identity, LANE_BEFORE_4), x);                                \
        if (LANES > 8)                                                                             \
            (x) = function(SHUFFLE(x, identity, LANE_BEFORE_8), x);                                \
    } while (0)

/* Regrouping a product can overflow where the running product does not. Such lanes of the variable
 * x are made again from the factors, in order. */
#define REDO_OVERFLOW(T, x, running, factors)                                                      \
    for (int lane = 0, lanes = lane_bits(ne_##T((x) - (x), (v##T){0})) ? LANES : 0; lane < lanes;  \
         lane++)                                                                                   \
    (x)[lane] = (lane ? (x)[lane - 1] : (running)[0]) * (factors)[lane]

/* Records the first of `count` lanes that is not `ok`, unless something failed before. */
INLINE void check(const plait_call *call, i32 number, vb8 ok, vi64 shown, i64 count) {
    u32 failed = lane_bits(~ok & lanes_between(0, count));
    if (__builtin_expect(!failed, 1) || call->fault->raised || call->fault->raised++)
        return;
    call->fault->check = number;
    call->fault->value = shown[__builtin_ctz(failed)];
}

#endif
