/* Dealing a product out to threads. */
#ifndef PLAIT_RUNTIME_SHARE_H
#define PLAIT_RUNTIME_SHARE_H

#include "tiled.h"
#include "vector.h"

INLINE i64 round_up(i64 count, i64 unit) {
    return ceil_div(count, unit) * unit;
}

typedef struct range {
    i64 begin, end;
} range;

typedef struct share {
    range batches, rows, columns;
} share;

/* Fetching an element of `a` takes about as long as this many multiply-adds. A packed `b` is
 * fetched ahead, which hides all the time it takes once there are enough rows. So threads mostly
 * share out rows, as the kernels before and after do, and little passes from one core to another.
 */
enum { FETCH_A = 6, ROWS_TO_HIDE_B = 24 };

INLINE range deal(i64 count, i64 unit, i64 part, i64 parts) {
    i64 units = ceil_div(count, unit);
    return (range){min(count, share_start(units, part, parts) * unit),
                   min(count, share_start(units, part + 1, parts) * unit)};
}

/* Lays the threads out in the grid whose largest cell takes the least time. Columns are cut at
 * multiples of `panel`. */
static inline share find_share(const plait_call *call, const plait_product *product, i64 panel) {
    i64 batches = 1, rows = product->images, columns = product->columns;
    for (i64 d = 0; d < product->batch_dims; d++)
        batches *= product->batches[d].count;
    for (i64 d = 0; d < product->slide_count; d++)
        rows *= product->slides[d].outputs;

    i64 threads = call->threads, best = INT64_MAX, batch_parts = 1, row_parts = 1, column_parts = 1;
    for (i64 b = 1; b <= min(threads, batches); b++) {
        for (i64 c = 1; c <= min(threads / b, ceil_div(columns, panel)); c++) {
            i64 r = threads / b / c;
            i64 height = ceil_div(rows, r), width = deal(columns, panel, 0, c).end;
            i64 passes = product->packing == PLAIT_PACKED ? max(height, ROWS_TO_HIDE_B) + 1
                                                          : height + ROWS_TO_HIDE_B;
            i64 time = ceil_div(batches, b) * (passes * width + FETCH_A * height);
            if (time < best)
                best = time, batch_parts = b, row_parts = r, column_parts = c;
        }
    }
    i64 cell = call->thread / column_parts;
    return (share){deal(batches, 1, cell / row_parts, batch_parts),
                   deal(rows, 1, cell % row_parts, row_parts),
                   deal(columns, panel, call->thread % column_parts, column_parts)};
}

/* The height of nearly equal blocks of whole tiles. There is a row. */
INLINE i64 block_height(range rows, i64 most) {
    i64 count = rows.end - rows.begin;
    return min(min(most, count), round_up(ceil_div(count, ceil_div(count, most)), TILE_ROWS));
}

/* A tile's `ahead`, given its cycles for each row. Memory that another core wrote last takes about
 * a thousand cycles to come. */
INLINE i64 rows_ahead(i64 row_cycles) {
    enum { FETCH_CYCLES = 1000 };
    return TILE_ROWS * min(4, ceil_div(FETCH_CYCLES, TILE_ROWS * max(row_cycles, 1)));
}

INLINE void locate_batch(const plait_product *product, i64 batch, i64 *a_offset, i64 *b_offset) {
    *a_offset = *b_offset = 0;
    for (i64 d = product->batch_dims - 1; d >= 0; d--) {
        i64 at = batch % product->batches[d].count;
        batch /= product->batches[d].count;
        *a_offset += at * product->batches[d].a_stride;
        *b_offset += at * product->batches[d].b_stride;
    }
}

#endif
