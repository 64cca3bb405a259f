/* The one loop nest of float32 matmul and convolution. The rows of `a` are read where they are,
 * through a table of pointers, so a convolution makes no copy of its windows.
 *
 * Scratch: a block's sums, then a row of zeros, then the table. */
#include "share.h"
#include "tile.h"

typedef struct block {
    const plait_call *call;
    const plait_product *product;
    i64 taps, slice; /* slice: how many k are multiplied at a time */
    float *sums;
    const float *zeros;
    const float **table; /* [tap][row] */
    i64 batch, row, rows;
} block;

/* Fills in the taps of one row, for slide `d` and those after it. `at` is NULL in the padding. */
static const float **point_at_taps(const block *work, const i64 *place, i64 d, const float *at,
                                   const float **entry) {
    const plait_slide *slide = &work->product->slides[d];
    i64 input = place[d] * slide->step - slide->padding;
    for (i64 tap = 0; tap < slide->taps; tap++, input += slide->dilation) {
        const float *next =
            at && input >= 0 && input < slide->inputs ? at + input * slide->stride : 0;
        if (d + 1 < work->product->slide_count) {
            entry = point_at_taps(work, place, d + 1, next, entry);
        } else {
            *entry = next ? next : work->zeros;
            entry += PLAIT_BLOCK_ROWS;
        }
    }
    return entry;
}

static void point_at_rows(const block *work, const float *a) {
    const plait_product *product = work->product;
    i64 place[PLAIT_ROW_DIMS] = {0}, image = work->row;
    for (i64 d = product->slide_count - 1; d >= 0; d--) {
        place[d] = image % product->slides[d].outputs;
        image /= product->slides[d].outputs;
    }
    for (i64 row = 0; row < work->rows; row++) {
        work->table[row] = a + image * product->image_stride;
        if (product->slide_count)
            point_at_taps(work, place, 0, work->table[row], &work->table[row]);
        i64 d = product->slide_count - 1;
        for (; d >= 0 && ++place[d] == product->slides[d].outputs; d--)
            place[d] = 0;
        image += d < 0;
    }
}

/* One panel of `b` against every row of the block. `next` is the panel that follows. */
static void multiply_panel(const block *work, const float *panel, const float *next, i64 column) {
    const plait_product *product = work->product;
    i64 total = work->taps * product->depth, tile_count = ceil_div(work->rows, TILE_ROWS);
    plait_tile done = {.stride = PANEL, .batch = work->batch, .column = column};
    done.columns = min(PANEL, product->columns - column);
    tile_job job = {.tap_stride = PLAIT_BLOCK_ROWS, .depth = product->depth, .sums_stride = PANEL};
    /* The tiles fetch the next slice between them, and skip lines if they are too few. */
    job.ahead_step = ceil_div(PANEL * sizeof(float), tile_count);

    i64 k = 0;
    do {
        i64 tap = k ? k / product->depth : 0;
        job.first = k - tap * product->depth;
        job.count = min(work->slice, total - k);
        job.accumulate = k > 0;
        job.b = panel + k * PANEL;
        k += job.count;
        job.ahead = (const char *)(k < total ? panel + k * PANEL : next);
        for (i64 row = 0; row < work->rows; row += done.rows) {
            done.rows = next_tile_rows(work->rows - row);
            job.rows = work->table + tap * PLAIT_BLOCK_ROWS + row;
            done.data = job.sums = work->sums + (work->slice < total ? row * PANEL : 0);
            multiply_tile(&job, done.rows, done.columns);
            job.ahead += job.count * job.ahead_step;
            done.row = work->row + row;
            if (k == total)
                product->finish(work->call, &done);
        }
    } while (k < total);
}

EXPORT plait_driver plait_drive_product;
void plait_drive_product(const plait_call *call, const void *problem) {
    const plait_product *product = problem;
    share mine = find_share(call, product, PANEL);
    block work = {.call = call, .product = product, .taps = 1, .sums = call->scratch};
    for (i64 d = 0; d < product->slide_count; d++)
        work.taps *= product->slides[d].taps;
    float *zeros = work.sums + (i64)PLAIT_BLOCK_ROWS * PANEL;
    if (product->slide_count > 0)
        __builtin_memset(zeros, 0, product->depth * sizeof(float));
    work.zeros = zeros;
    work.table = (const float **)(zeros + ceil_div(product->depth, LANES) * LANES);

    /* A slice of a panel and the one being fetched take a quarter of the cache. */
    i64 total = work.taps * product->depth, panel_elements = total * PANEL;
    i64 longest = max(64, product->cache_bytes / 8 / (i64)(PANEL * sizeof(float)));
    work.slice = total <= longest ? total : ceil_div(total, ceil_div(total, longest));
    i64 rows = mine.rows.end - mine.rows.begin;
    if (rows == 0)
        return;
    i64 height = ceil_div(ceil_div(rows, ceil_div(rows, PLAIT_BLOCK_ROWS)), TILE_ROWS) * TILE_ROWS;
    height = min(height, PLAIT_BLOCK_ROWS);

    for (work.batch = mine.batches.begin; work.batch < mine.batches.end; work.batch++) {
        i64 a_offset, b_offset;
        locate_batch(product, work.batch, &a_offset, &b_offset);
        const float *first = (const float *)product->b + b_offset + mine.columns.begin * total;
        for (work.row = mine.rows.begin; work.row < mine.rows.end; work.row += work.rows) {
            work.rows = min(height, mine.rows.end - work.row);
            point_at_rows(&work, (const float *)product->a + a_offset);
            const float *panel = first;
            for (i64 column = mine.columns.begin; column < mine.columns.end; column += PANEL) {
                bool again =
                    column + PANEL >= mine.columns.end && work.row + work.rows < mine.rows.end;
                multiply_panel(&work, panel, again ? first : panel + panel_elements, column);
                panel += panel_elements;
            }
        }
    }
}
