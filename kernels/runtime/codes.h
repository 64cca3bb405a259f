/* Weights of one byte, which become (code - zero) * scale on their way into a product. They lie in
 * strips half a panel wide, so that threads which share a panel read different lines. */
#ifndef PLAIT_RUNTIME_CODES_H
#define PLAIT_RUNTIME_CODES_H

#include "arithmetic.h"
#include "share.h"
#include "tile.h"

enum { STRIP_VECTORS = TILE_VECTORS / 2, STRIP = PANEL / 2, CODES_AHEAD_BYTES = 8 << 10 };

/* Some k of one strip. They are taken two at a time, and both ends are even. */
typedef struct code_run {
    const plait_product *product;
    i64 column;
    range k;
} code_run;

#define EACH_OF_TWO_ROWS                                                                           \
    UNROLL for (i64 row = 0; row < 2; row++) UNROLL for (i64 v = 0; v < STRIP_VECTORS; v++)

INLINE void put_two_rows(float *to, vf32 x[2][STRIP_VECTORS]) {
    EACH_OF_TWO_ROWS {
        if (!PAIRS)
            store_f32(to + row * PANEL + v * LANES, x[row][v], LANES);
        else if (row == 0)
            store_f32(to + v * LANES, (vf32)((vu32)x[0][v] >> 16 | (vu32)x[1][v]), LANES);
    }
}

/* Writes the values as a part of a panel or, if it `multiplies`, their products with the row `a`.
 */
INLINE void walk_codes(code_run run, const float *a, float *to, const bool multiplies,
                       const plait_coding coding) {
    const i64 depth = run.product->depth * (PAIRS ? 2 : 1), group = run.product->group;
    const i8 *codes = (const i8 *)run.product->b + run.column * depth + run.k.begin * STRIP;
    vf32 sums[2][STRIP_VECTORS] = {0}, x[2][STRIP_VECTORS], parameters[2][STRIP_VECTORS] = {0};
    for (i64 k = run.k.begin, end = run.k.end; k < run.k.end;) {
        if (coding != PLAIT_PLAIN_CODES) {
            const float *given = (const float *)run.product->b_parameters +
                                 2 * (run.column * (depth / group) + k / group * STRIP);
            EACH_OF_TWO_ROWS parameters[row][v] = load_f32(given + row * STRIP + v * LANES);
            __builtin_prefetch(given + CODES_AHEAD_BYTES / sizeof(float), 0, 2);
            end = min(run.k.end, (k / group + 1) * group);
        }
        for (; k < end; k += 2, codes += (i64)2 * STRIP) {
            __builtin_prefetch(codes + CODES_AHEAD_BYTES, 0, 2);
            EACH_OF_TWO_ROWS {
                x[row][v] = CONVERT(f32, widen_from_i8(load_i8(codes + row * STRIP + v * LANES)));
                if (coding != PLAIT_PLAIN_CODES)
                    x[row][v] = (x[row][v] - parameters[0][v]) * parameters[1][v];
                if (coding == PLAIT_ROUNDED_CODES)
                    x[row][v] = round_to_bf16(x[row][v]);
                if (multiplies)
                    sums[row][v] = multiply_add(splat_f32(a[k + row]), x[row][v], sums[row][v]);
            }
            if (!multiplies)
                put_two_rows(to + (k - run.k.begin) * PANEL / (PAIRS ? 2 : 1), x);
        }
    }
    UNROLL for (i64 v = 0; multiplies && v < STRIP_VECTORS; v++)
        store_f32(to + v * LANES, sums[0][v] + sums[1][v], LANES);
}

/* For each strip of the tile's columns. A row `a` may be NULL. */
static void decode(const plait_product *product, const plait_tile *tile, range k, const float *a,
                   float *to) {
    for (i64 at = 0; at < tile->columns; at += STRIP) {
        const code_run run = {product, tile->column + at, k};
        UNROLL for (int coding = 0; coding <= PLAIT_ROUNDED_CODES; coding++) {
            if (coding == (int)product->coding && a && !PAIRS)
                walk_codes(run, a, to + at, true, (plait_coding)coding);
            else if (coding == (int)product->coding)
                walk_codes(run, a, to + at, false, (plait_coding)coding);
        }
    }
}

#endif
