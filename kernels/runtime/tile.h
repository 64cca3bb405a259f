/* The register tile that matmul, convolution and attention all multiply with. */
#ifndef PLAIT_RUNTIME_TILE_H
#define PLAIT_RUNTIME_TILE_H

#include "memory.h"

/* If set, each element of both operands is two bfloat16 that follow one another along k. */
#ifndef PAIRS
#define PAIRS 0
#endif
/* If set, it is four bytes, unsigned in `a` and signed in `b`, and the sums are int32. */
#ifndef QUADS
#define QUADS 0
#endif

enum { PANEL = TILE_VECTORS * LANES, LINE_BYTES = 64 };

/* The first `count` lanes, or all. Some CPUs are slow at loading a part of a vector. */
INLINE vf32 load_up_to(const float *from, i64 count) {
    return count >= LANES ? load_f32(from) : load_lanes_f32(from, 0, count);
}

/* Makes x here, in a register. gcc would else load a vector again for each use, or put off
 * arithmetic until it has loaded more than the registers hold. */
INLINE vf32 settled(vf32 x) {
#if defined(__x86_64__)
    __asm__ volatile("" : "+v"(x));
#else
    __asm__ volatile("" : "+w"(x));
#endif
    return x;
}

/* sums[row][column] (+)= the sum over k of a[row][k] * b[k][column] */
typedef struct tile_job {
    /* Each row is a run of `depth` elements for each tap: rows[tap * tap_stride + row]. */
    const float *const *rows;
    i64 tap_stride, depth;
    i64 first;      /* where in the first tap k starts */
    i64 count;      /* of k, which runs on into later taps */
    const float *b; /* whole vectors for each k */
    i64 b_stride;
    float *sums;
    i64 sums_stride;
    i64 accumulate;
    /* Memory to bring closer meanwhile, a line or two for each k. */
    const char *ahead;
    i64 ahead_step;
} tile_job;

/* For 1 to TILE_ROWS rows, and 1 to TILE_VECTORS vectors of columns. */
typedef void tile_function(const tile_job *job);
extern tile_function *const tiles[TILE_ROWS][TILE_VECTORS];

INLINE void multiply_tile(const tile_job *job, i64 rows, i64 columns) {
    tiles[rows - 1][(uint64_t)(columns - 1) / LANES](job);
}

/* The height of the next tile. A short tile is slow, so the last few share the shortfall. */
INLINE i64 next_tile_rows(i64 rows_left) {
    if (rows_left <= TILE_ROWS)
        return rows_left;
    return rows_left % TILE_ROWS == 0 || rows_left > (i64)TILE_ROWS * TILE_ROWS ? TILE_ROWS
                                                                                : TILE_ROWS - 1;
}

#endif
