#include "tile.h"
#include "dot.h"

INLINE vf32 add_products(vf32 a, vf32 b, vf32 sums) {
    return PAIRS   ? dot_pairs(a, b, sums)
           : QUADS ? (vf32)dot_quads((vi32)a, (vi32)b, (vi32)sums)
                   : multiply_add(a, b, sums);
}

INLINE vf32 add_sums(vf32 a, vf32 b) {
    return QUADS ? (vf32)((vi32)a + (vi32)b) : a + b;
}

INLINE void multiply(const tile_job *job, const int rows, const int vectors,
                     const bool fetches_two) {
    vf32 sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (i64 row = 0; row < rows; row++) UNROLL for (i64 v = 0; v < vectors; v++)
        sums[row][v] = (vf32){0};

    const float *const *tap = job->rows;
    const float *b = job->b;
    const char *ahead = job->ahead;
    const i64 b_stride = job->b_stride, ahead_step = job->ahead_step;
    for (i64 left = job->count, k = job->first; left > 0; tap += job->tap_stride, k = 0) {
        const float *a[TILE_ROWS];
        UNROLL for (int row = 0; row < rows; row++) a[row] = tap[row];
        i64 end = min(job->depth, k + left);
        left -= end - k;
        for (; k < end; k++, b += b_stride, ahead += ahead_step) {
            __builtin_prefetch(ahead, 0, 2);
            if (fetches_two)
                __builtin_prefetch(ahead + LINE_BYTES, 0, 2);
            vf32 columns[TILE_VECTORS];
            UNROLL for (i64 v = 0; v < vectors; v++) columns[v] = load_f32(b + v * LANES);
            UNROLL for (int row = 0; row < rows; row++) {
                vf32 element = splat_f32(a[row][k]);
                UNROLL for (int v = 0; v < vectors; v++) sums[row][v] =
                    add_products(element, columns[v], sums[row][v]);
            }
        }
    }

    float *to = job->sums;
    const i64 stride = job->sums_stride;
    /* Earlier sums come in last, so that rounding errors grow only with the length of a slice. */
    if (job->accumulate)
        UNROLL for (i64 row = 0; row < rows; row++) UNROLL for (i64 v = 0; v < vectors; v++)
            sums[row][v] = add_sums(sums[row][v], load_f32(to + row * stride + v * LANES));
    UNROLL for (i64 row = 0; row < rows; row++) UNROLL for (i64 v = 0; v < vectors; v++)
        store_f32(to + row * stride + v * LANES, sums[row][v], LANES);
}

#if TILE_VECTORS == 4
#define EACH_WIDTH(X, rows) X(rows, 1) X(rows, 2) X(rows, 3) X(rows, 4)
#else
#define EACH_WIDTH(X, rows) X(rows, 1) X(rows, 2)
#endif

#if TILE_ROWS == 6
#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6)
#elif TILE_ROWS == 5
#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5)
#else
#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4)
#endif

#define DEFINE(rows, vectors)                                                                      \
    static void tile_##rows##x##vectors(const tile_job *job) {                                     \
        if ((rows) > 1 && (vectors) == TILE_VECTORS && job->ahead_step > LINE_BYTES)               \
            multiply(job, rows, vectors, true);                                                    \
        else                                                                                       \
            multiply(job, rows, vectors, false);                                                   \
    }
#define DEFINE_ALL(rows) EACH_WIDTH(DEFINE, rows)
EACH_HEIGHT(DEFINE_ALL)

#define LIST(rows, vectors) tile_##rows##x##vectors,
#define LIST_ALL(rows) {EACH_WIDTH(LIST, rows)},
tile_function *const tiles[TILE_ROWS][TILE_VECTORS] = {EACH_HEIGHT(LIST_ALL)};
