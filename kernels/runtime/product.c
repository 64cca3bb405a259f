/* The loop nest of float32 matmul and convolution.
 *
 * Scratch: a block's sums, then the windows. */
#include "share.h"
#include "tile.h"
#include "windows.h"

typedef struct block {
    const plait_call *call;
    const plait_product *product;
    windows windows;
    i64 slice; /* how many k are multiplied at a time */
    float *sums;
    i64 batch, row, rows;
} block;

/* One panel of `b` against every row of the block. `next` is the panel that follows. */
static void multiply_panel(const block *work, const float *panel, const float *next, i64 column) {
    const plait_product *product = work->product;
    i64 total = work->windows.taps * product->depth, tile_count = ceil_div(work->rows, TILE_ROWS);
    plait_tile done = {.stride = PANEL, .batch = work->batch, .column = column};
    done.columns = min(PANEL, product->columns - column);
    tile_job job = {.tap_stride = PLAIT_TABLE_ROWS, .depth = product->depth, .sums_stride = PANEL};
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
            job.rows = work->windows.table + tap * PLAIT_TABLE_ROWS + row;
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
    if (mine.rows.begin == mine.rows.end)
        return;
    block work = {.call = call, .product = product, .sums = call->scratch};
    work.windows = make_windows(product, work.sums + (i64)PLAIT_BLOCK_ROWS * PANEL, product->depth);

    /* A slice of a panel and the one being fetched take a quarter of the cache. */
    i64 total = work.windows.taps * product->depth, panel_elements = total * PANEL;
    i64 longest = max(64, product->cache_bytes / 8 / (i64)(PANEL * sizeof(float)));
    work.slice = total <= longest ? total : ceil_div(total, ceil_div(total, longest));
    i64 height = block_height(mine.rows, PLAIT_BLOCK_ROWS);

    for (work.batch = mine.batches.begin; work.batch < mine.batches.end; work.batch++) {
        i64 a_offset, b_offset;
        locate_batch(product, work.batch, &a_offset, &b_offset);
        const float *first = (const float *)product->b + b_offset + mine.columns.begin * total;
        for (work.row = mine.rows.begin; work.row < mine.rows.end; work.row += work.rows) {
            work.rows = min(height, mine.rows.end - work.row);
            point_at_rows(&work.windows, (const float *)product->a + a_offset, work.row, work.rows);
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
