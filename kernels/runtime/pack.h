/* Copying at most a panel's columns of a matrix to [k][column of the panel], in whole vectors. */
#ifndef PLAIT_RUNTIME_PACK_H
#define PLAIT_RUNTIME_PACK_H

#include "arithmetic.h"
#include "tile.h"

/* If set, the matrix is bfloat16, and is widened. */
#ifdef NARROW
typedef bf16 stored;

INLINE vf32 load_stored(const stored *from, i64 count) {
    return widen_from_bf16(count >= LANES ? load_bf16(from) : load_lanes_bf16(from, 0, count));
}
#else
typedef float stored;
#define load_stored load_up_to
#endif

/* From [k][column]. */
static void pack_rows(float *to, const stored *from, i64 stride, i64 depth, i64 columns) {
    for (i64 k = 0; k < depth; k++, from += stride, to += PANEL)
        UNROLL for (i64 column = 0; column < PANEL; column += LANES) if (column < columns)
            store_f32(to + column, load_stored(from + column, columns - column), LANES);
}

/* From [k][2][column] of bfloat16. */
INLINE void pack_pairs(float *to, const bf16 *from, i64 stride, i64 depth, i64 columns) {
    for (i64 k = 0; k < depth; k++, from += 2 * stride, to += PANEL) {
        for (i64 column = 0; column < columns; column += LANES) {
            i64 count = min(LANES, columns - column);
            vu32 low = (vu32)widen_from_bf16(load_lanes_bf16(from + column, 0, count));
            vu32 high = (vu32)widen_from_bf16(load_lanes_bf16(from + stride + column, 0, count));
            store_f32(to + column, (vf32)(low >> 16 | high), LANES);
        }
    }
}

/* From [column][k]. The last column is repeated to fill its vector. */
static void pack_columns(float *to, const stored *from, i64 stride, i64 depth, i64 columns) {
    for (i64 column = 0; column < columns; column += LANES) {
        const i64 last = columns - 1 - column;
        for (i64 k = 0; k < depth; k += LANES) {
            const i64 count = min(LANES, depth - k);
            vf32 square[LANES];
            UNROLL for (i64 i = 0; i < LANES; i++) square[i] =
                load_stored(from + (column + min(i, last)) * stride + k, count);
            transpose(square);
            UNROLL for (i64 i = 0; i < LANES; i++) if (i < count)
                store_f32(to + (k + i) * PANEL + column, square[i], LANES);
        }
    }
}

#endif
