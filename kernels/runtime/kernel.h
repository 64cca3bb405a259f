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

/* Records the first of `count` lanes that is not `ok`, unless something failed before. */
INLINE void check(const plait_call *call, i32 number, vb8 ok, vi64 shown, i64 count) {
    u32 failed = lane_bits(~ok & lanes_between(0, count));
    if (__builtin_expect(!failed, 1) || call->fault->raised || call->fault->raised++)
        return;
    call->fault->check = number;
    call->fault->value = shown[__builtin_ctz(failed)];
}

#endif
