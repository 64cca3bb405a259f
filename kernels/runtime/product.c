/* The loop nest of matmul and convolution, for any element that a tile takes.
 *
 * Scratch: a block's sums, a slice of a panel unless `b` is packed, then the windows. */
#include "codes.h"
#include "dot.h"
#include "pack.h"
#include "share.h"
#include "windows.h"

/* If set, `b` is coded. */
#ifndef CODES
#define CODES 0
#endif

enum { SOON_BYTES = 2 << 10, SHORT_SLICE_BYTES = 16 << 10 };

typedef struct block {
    const plait_call *call;
    const plait_product *product;
    windows windows;
    i64 slice; /* how many k are multiplied at a time */
    float *sums, *packed;
    const float *b; /* of the batch */
    i64 batch, row, rows;
    share mine;
    i64 ahead; /* as in a tile */
    /* What the next block adds of `a`, which the tiles fetch once `b` is in the cache. */
    const char *next_rows;
    i64 next_step; /* in bytes for each k; 0 while they fetch `b` */
} block;

/* Points the job at its slice of an operand that is not packed, or at a packed copy. */
static void take_slice(const block *work, tile_job *job, i64 k, const plait_tile *tile) {
    const i64 stride = work->product->b_stride;
    job->b = work->packed;
    job->b_stride = PANEL;
    if (CODES) {
        const i64 each = PAIRS ? 2 : 1;
        decode(work->product, tile, (range){k * each, (k + job->count) * each}, 0, work->packed);
    } else if (work->product->packing == PLAIT_BY_COLUMNS) {
        pack_columns(work->packed, work->b + tile->column * stride + k, stride, job->count,
                     tile->columns);
    } else if (PAIRS) {
        pack_pairs(work->packed, (const bf16 *)(work->b + k * stride) + tile->column, stride,
                   job->count, tile->columns);
    } else if (tile->columns % LANES != 0 || (work->rows > TILE_ROWS && stride > PANEL)) {
        pack_rows(work->packed, work->b + k * stride + tile->column, stride, job->count,
                  tile->columns);
    } else {
        job->b = work->b + k * stride + tile->column;
        job->b_stride = stride;
    }
    job->ahead = (const char *)job->b;
    job->ahead_step = 0;
}

INLINE const float *packed_column(const block *work, i64 column, i64 total) {
    const i64 within = column % PANEL;
    return work->b + (column - within) * total + within;
}

/* After a panel's last rows come the first of the next panel, or else those of the next block. */
INLINE void look_ahead(const block *work, plait_tile *tile) {
    const i64 end = tile->row + tile->rows;
    const bool turns = end + work->ahead > work->row + work->rows &&
                       tile->column + tile->columns < work->mine.columns.end;
    tile->aside = turns ? (i64)((uint64_t)tile->columns / LANES) : 0;
    tile->ahead = turns ? max(min(work->ahead, work->rows) - work->rows, work->row - tile->row)
                        : min(work->ahead, work->mine.rows.end - end);
}

static i32 sum_bytes(const block *work, i64 row) {
    const i64 depth = work->product->depth;
    vi32 sums = {0};
    for (i64 tap = 0; tap < work->windows.taps; tap++)
        for (i64 k = 0; k < depth; k += LANES)
            sums = dot_quads(
                (vi32)load_up_to(work->windows.table[tap * PLAIT_TABLE_ROWS + row] + k, depth - k),
                splat_i32(0x01010101), sums);
    FOLD_LANES(add_i32, sums);
    return sums[0];
}

/* The zero points of the tile's columns, or NULL if they are all zero, as they nearly always are.
 */
INLINE const i32 *find_zeros(const block *work, const plait_tile *tile) {
    const i32 *zeros = work->product->b_parameters;
    if (!zeros || !QUADS)
        return 0;
    zeros += work->batch * round_up(work->product->columns, PANEL) + tile->column;
    vi32 any = {0};
    for (i64 at = 0; at < tile->columns; at += LANES)
        any |= load_i32(zeros + at);
    return lane_bits(any != 0) ? zeros : 0;
}

static void take_off_zeros(const block *work, const plait_tile *tile, const i32 *zeros) {
    for (i64 row = 0; row < tile->rows; row++) {
        i32 *sums = (i32 *)tile->data + row * PANEL;
        const i32 total = sum_bytes(work, tile->row - work->row + row);
        for (i64 at = 0; at < tile->columns; at += LANES)
            store_i32(sums + at, load_i32(sums + at) - load_i32(zeros + at) * total, LANES);
    }
}

/* Columns of one panel against every row of the block. `next` is the column that follows. */
static void multiply_panel(block *work, range columns, i64 next) {
    const plait_product *product = work->product;
    i64 total = work->windows.taps * product->depth, tile_count = ceil_div(work->rows, TILE_ROWS);
    plait_tile done = {.stride = PANEL, .batch = work->batch, .column = columns.begin};
    done.columns = columns.end - columns.begin;
    if (CODES && !PAIRS && work->rows == 1) {
        done.data = work->sums, done.row = work->row, done.rows = 1;
        decode(product, &done, (range){0, total}, work->windows.table[0], work->sums);
        product->finish(work->call, &done);
        return;
    }
    const i32 *zeros = find_zeros(work, &done);
    tile_job job = {.tap_stride = PLAIT_TABLE_ROWS, .depth = product->depth};
    job.b_stride = job.sums_stride = PANEL;
    /* The tiles fetch the next slice between them, and skip lines if they are too few. */
    job.ahead_step = ceil_div(PANEL * sizeof(float), tile_count);

    i64 k = 0;
    do {
        i64 tap = k ? k / product->depth : 0;
        job.first = k - tap * product->depth;
        job.count = min(work->slice, total - k);
        job.accumulate = k > 0;
        if (product->packing == PLAIT_PACKED) {
            job.b = packed_column(work, columns.begin, total) + k * PANEL;
            job.ahead = (const char *)(k + job.count < total ? job.b + job.count * PANEL
                                                             : packed_column(work, next, total));
            /* A single row waits for memory throughout, and is best served by what it needs soon.
             */
            if (work->rows == 1)
                job.ahead = (const char *)job.b + SOON_BYTES;
        } else {
            take_slice(work, &job, k, &done);
        }
        k += job.count;
        if (work->next_step) {
            job.ahead = work->next_rows;
            job.ahead_step = work->next_step;
            work->next_rows += tile_count * job.count * job.ahead_step;
        }
        for (i64 row = 0; row < work->rows; row += done.rows) {
            done.rows = next_tile_rows(work->rows - row);
            job.rows = work->windows.table + tap * PLAIT_TABLE_ROWS + row;
            done.data = job.sums = work->sums + (work->slice < total ? row * PANEL : 0);
            multiply_tile(&job, done.rows, done.columns);
            job.ahead += job.count * job.ahead_step;
            done.row = work->row + row;
            look_ahead(work, &done);
            if (k == total && zeros)
                take_off_zeros(work, &done, zeros);
            if (k == total)
                product->finish(work->call, &done);
        }
    } while (k < total);
}

/* Where in `a` the elements end that the rows up to this one read, to a line of the input. */
INLINE i64 find_reach(const plait_product *product, i64 row) {
    const plait_slide *slide = product->slides;
    if (product->slide_count == 0)
        return (row + 1) * product->image_stride;
    for (i64 d = 1; d < product->slide_count; d++)
        row /= product->slides[d].outputs;
    i64 line = row % slide->outputs * slide->step + (slide->taps - 1) * slide->dilation;
    return row / slide->outputs * product->image_stride +
           min(line + 1 - slide->padding, slide->inputs) * slide->stride;
}

static void plan_next_rows(block *work, const float *a) {
    const plait_product *product = work->product;
    const i64 last = work->row + work->rows - 1, total = work->windows.taps * product->depth;
    const i64 panels = ceil_div(work->mine.columns.end - work->mine.columns.begin, PANEL);
    work->next_step = 0;
    if (work->row == work->mine.rows.begin || total * panels == 0 ||
        total * panels * PANEL * (i64)sizeof(float) > product->cache_bytes / 2)
        return;
    const i64 begin = find_reach(product, last);
    const i64 end = find_reach(product, min(last + work->rows, work->mine.rows.end - 1));
    const i64 steps = panels * ceil_div(work->rows, TILE_ROWS) * total;
    work->next_rows = (const char *)(a + begin);
    work->next_step = min(LINE_BYTES, ceil_div(max(end - begin, 0) * (i64)sizeof(float), steps));
}

/* Two or three tiles are done with a slice sooner than the next can come from memory. They keep up
 * best with slices that stay in the first-level cache. */
static i64 choose_slice(const block *work, i64 total, i64 longest) {
    const i64 count = ceil_div(work->mine.rows.end - work->mine.rows.begin, TILE_ROWS);
    if (count <= 3 && (CODES || (work->product->packing == PLAIT_PACKED && count > 1)))
        longest = min(longest, SHORT_SLICE_BYTES / (PANEL * (i64)sizeof(float)));
    return total <= longest ? total
                            : round_up(ceil_div(total, ceil_div(total, longest)), 1 + CODES);
}

EXPORT plait_driver plait_drive_product;
void plait_drive_product(const plait_call *call, const void *problem) {
    const plait_product *product = problem;
    share mine = find_share(call, product, PANEL / 2);
    if (mine.rows.begin == mine.rows.end)
        return;
    block work = {.call = call, .product = product, .mine = mine, .sums = call->scratch};
    work.packed = work.sums + (i64)PLAIT_BLOCK_ROWS * PANEL;
    /* A slice of a panel and the one being fetched take a quarter of the cache. */
    const i64 longest = product->cache_bytes / 8 / (i64)(PANEL * sizeof(float));
    work.windows = make_windows(
        product, work.packed + (product->packing == PLAIT_PACKED ? 0 : longest * PANEL),
        product->depth);
    i64 total = work.windows.taps * product->depth;
    work.slice = choose_slice(&work, total, longest);
    work.ahead = rows_ahead(total * TILE_VECTORS / 2);
    i64 height = block_height(mine.rows, PLAIT_BLOCK_ROWS);

    for (work.batch = mine.batches.begin; work.batch < mine.batches.end; work.batch++) {
        i64 a_offset, b_offset;
        locate_batch(product, work.batch, &a_offset, &b_offset);
        const float *a = (const float *)product->a + a_offset;
        work.b = (const float *)product->b + b_offset;
        for (work.row = mine.rows.begin; work.row < mine.rows.end; work.row += work.rows) {
            work.rows = min(height, mine.rows.end - work.row);
            point_at_rows(&work.windows, a, work.row, work.rows);
            plan_next_rows(&work, a);
            for (i64 column = mine.columns.begin, end; column < mine.columns.end; column = end) {
                end = min(mine.columns.end, round_up(column + 1, PANEL));
                bool again = end == mine.columns.end && work.row + work.rows < mine.rows.end;
                multiply_panel(&work, (range){column, end}, again ? mine.columns.begin : end);
            }
        }
    }
}
