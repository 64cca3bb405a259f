/* 3x3 convolution at stride 1 by Winograd's F(4x4, 3x3). A patch of 6x6 inputs and the weights are
 * each transformed into 36 points, which are multiplied, summed over the channels, and transformed
 * back into 4x4 outputs: a quarter of the multiplications.
 *
 * The weights are packed as for product.c and transformed here, a slice at a time. Transformed ones
 * are four times as large, and take about as long to fetch from memory as to make in the cache.
 *
 * Scratch: a patch's outputs; the points of weights, of inputs and of sums; then the windows. */
#include "arithmetic.h"
#include "share.h"
#include "tile.h"
#include "windows.h"

enum { TAPS = 3, SIDE = PLAIT_PATCH_SIDE, SPAN = SIDE + TAPS - 1, POINTS = PLAIT_PATCH_POINTS };
enum { SLICE = PLAIT_PATCH_SLICE };
/* A spare vector in each stride spreads the points over the sets of the cache. */
#define WEIGHT_STRIDE (SLICE * PANEL + LANES)
#define INPUT_STRIDE (POINTS * SLICE + LANES)
#define SUM_STRIDE (POINTS * PANEL + LANES)

/* Polynomials are evaluated at 0, A, -A, B, -B and infinity. Of the pairs whose powers float32
 * holds exactly, this is among the most accurate: its errors are under half those of 1 and 2. */
#define A 0.625
#define B 1.5

typedef struct block {
    const plait_call *call;
    const plait_product *product;
    windows patches; /* each patch is a row, with a tap for each of its inputs */
    float *outputs, *weights, *inputs, *sums;
    const float *input_rows[PLAIT_BLOCK_ROWS];
    const float *b;
    i64 batch, first, count; /* of patches */
} block;

INLINE vf32 add_scaled(vf32 sum, double factor, vf32 x) {
    return multiply_add(splat_f32((float)factor), x, sum);
}

INLINE void evaluate_weights(vf32 w0, vf32 w1, vf32 w2, vf32 to[SPAN]) {
    vf32 even_a = add_scaled(w0, A * A, w2), even_b = add_scaled(w0, B * B, w2);
    to[0] = w0;
    to[1] = add_scaled(even_a, A, w1);
    to[2] = add_scaled(even_a, -A, w1);
    to[3] = add_scaled(even_b, B, w1);
    to[4] = add_scaled(even_b, -B, w1);
    to[5] = w2;
}

/* Each point weighs the inputs with the polynomial that vanishes at all the other points. */
INLINE void weigh_inputs(const vf32 x[SPAN], vf32 *to, const i64 stride) {
    vf32 even_a = add_scaled(x[4], -B * B, x[2]), odd_a = add_scaled(x[3], -B * B, x[1]);
    vf32 even_b = add_scaled(x[4], -A * A, x[2]), odd_b = add_scaled(x[3], -A * A, x[1]);
    to[0] = add_scaled(even_a, -A * A, add_scaled(x[2], -B * B, x[0]));
    to[stride] = add_scaled(even_a, A, odd_a);
    to[2 * stride] = add_scaled(even_a, -A, odd_a);
    to[3 * stride] = add_scaled(even_b, B, odd_b);
    to[4 * stride] = add_scaled(even_b, -B, odd_b);
    to[5 * stride] = add_scaled(add_scaled(x[5], -B * B, x[3]), -A * A, odd_a);
}

/* Output i sums the i-th powers of the points, each over its own polynomial's value there. */
INLINE void interpolate(const vf32 *m, const i64 step, vf32 *to, const i64 stride) {
    const double at_a = 0.5 / (A * A * (A * A - B * B)), at_b = 0.5 / (B * B * (B * B - A * A));
    vf32 even_a = m[step] + m[2 * step], odd_a = m[step] - m[2 * step];
    vf32 even_b = m[3 * step] + m[4 * step], odd_b = m[3 * step] - m[4 * step];
    to[0] = add_scaled(add_scaled(even_b * (float)at_b, at_a, even_a), 1 / (A * A * B * B), m[0]);
    to[stride] = add_scaled(odd_b * (float)(at_b * B), at_a * A, odd_a);
    to[2 * stride] = add_scaled(even_a * (float)(at_a * A * A), at_b * B * B, even_b);
    to[3 * stride] =
        add_scaled(add_scaled(m[5 * step], at_b * B * B * B, odd_b), at_a * A * A * A, odd_a);
}

/* [point][channel][column of the panel] */
static void transform_weights(const block *work, const float *from, i64 channels, i64 columns) {
    const i64 tap_stride = work->product->depth * PANEL;
    float *const weights = work->weights;
    for (i64 row = 0; row < channels * PANEL; row += PANEL) {
        for (i64 at = row; at < row + columns; at += LANES) {
            vf32 half[TAPS][SPAN], points[SPAN];
            UNROLL for (i64 x = 0; x < TAPS; x++) {
                const float *w = from + x * tap_stride + at;
                evaluate_weights(load_f32(w), load_f32(w + TAPS * tap_stride),
                                 load_f32(w + 2 * TAPS * tap_stride), half[x]);
            }
            UNROLL for (i64 y = 0; y < SPAN; y++) {
                evaluate_weights(half[0][y], half[1][y], half[2][y], points);
                UNROLL for (i64 x = 0; x < SPAN; x++)
                    store_f32(weights + (y * SPAN + x) * WEIGHT_STRIDE + at, points[x], LANES);
            }
        }
    }
}

INLINE void transform_patch(const float **entry, i64 channel, const i64 lanes, vf32 *to) {
    vf32 half[SPAN][SPAN], line[SPAN];
    UNROLL for (i64 x = 0; x < SPAN; x++) {
        UNROLL for (i64 y = 0; y < SPAN; y++) line[y] =
            load_up_to(entry[(y * SPAN + x) * PLAIT_TABLE_ROWS] + channel, lanes);
        weigh_inputs(line, &half[0][x], SPAN);
    }
    UNROLL for (i64 y = 0; y < SPAN; y++)
        weigh_inputs(half[y], to + y * SPAN * SLICE / LANES, SLICE / LANES);
}

/* [patch][point][channel] */
static void transform_inputs(const block *work, i64 first, i64 channels) {
    for (i64 patch = 0; patch < work->count; patch++) {
        for (i64 c = 0; c < channels; c += LANES) {
            vf32 *to = (vf32 *)(work->inputs + patch * INPUT_STRIDE + c);
            if (c + LANES <= channels)
                transform_patch(work->patches.table + patch, first + c, LANES, to);
            else
                transform_patch(work->patches.table + patch, first + c, channels - c, to);
        }
    }
}

/* Adds a slice of channels to sums of [patch][point][column], and fetches the weights at `next`. */
static void multiply_points(const block *work, tile_job *job, i64 columns, const float *next) {
    enum { POINTS_FOR_A_TAP = POINTS / (TAPS * TAPS) };
    float *sums = job->sums;
    job->ahead_step =
        ceil_div(PANEL * sizeof(float), POINTS_FOR_A_TAP * ceil_div(work->count, TILE_ROWS));
    for (i64 point = 0; point < POINTS; point++) {
        if (point % POINTS_FOR_A_TAP == 0)
            job->ahead =
                (const char *)(next + point / POINTS_FOR_A_TAP * work->product->depth * PANEL);
        job->first = point * SLICE;
        job->b = work->weights + point * WEIGHT_STRIDE;
        for (i64 patch = 0, rows; patch < work->count; patch += rows) {
            rows = next_tile_rows(work->count - patch);
            job->rows = work->input_rows + patch;
            job->sums = sums + patch * SUM_STRIDE + point * PANEL;
            multiply_tile(job, rows, columns);
            job->ahead += job->count * job->ahead_step;
        }
    }
}

/* Makes [y][x][column]. Returns whether all are finite. */
static bool transform_sums(const float *sums, i64 columns, float *outputs) {
    enum { STEP = PANEL / LANES };
    vf32 zero_if_finite = {0};
    for (i64 column = 0; column < columns; column += LANES) {
        const vf32 *from = (const vf32 *)(sums + column);
        vf32 half[SIDE][SPAN], line[SIDE];
        UNROLL for (i64 x = 0; x < SPAN; x++)
            interpolate(from + x * STEP, (i64)SPAN * STEP, &half[0][x], SPAN);
        UNROLL for (i64 y = 0; y < SIDE; y++) {
            interpolate(half[y], 1, line, 1);
            UNROLL for (i64 x = 0; x < SIDE; x++)
                store_f32(outputs + (y * SIDE + x) * PANEL + column, line[x], LANES);
            zero_if_finite = add_scaled(zero_if_finite, 0, line[0] + line[1] + (line[2] + line[3]));
        }
    }
    vb8 spoiled = zero_if_finite != 0;
    FOLD_LANES(or_b8, spoiled);
    return !spoiled[0];
}

/* The transforms spread a NaN or an infinity over the patch, and may overflow by themselves. */
static void convolve_directly(const block *work, i64 patch, const plait_tile *tile) {
    const i64 depth = work->product->depth;
    const float *rows[TAPS * TAPS][SIDE];
    tile_job job = {.rows = rows[0], .tap_stride = SIDE, .depth = depth, .sums_stride = PANEL};
    job.b_stride = PANEL;
    job.count = depth * TAPS * TAPS;
    job.b = work->b + tile->column * job.count;
    for (i64 y = 0; y < SIDE; y++) {
        for (i64 tap = 0; tap < (i64)TAPS * TAPS; tap++)
            for (i64 x = 0; x < SIDE; x++)
                rows[tap][x] =
                    work->patches
                        .table[((y + tap / TAPS) * SPAN + x + tap % TAPS) * PLAIT_TABLE_ROWS +
                               patch];
        job.sums = work->outputs + y * SIDE * PANEL;
        multiply_tile(&job, SIDE, tile->columns);
    }
}

static void finish_panel(const block *work, const float *sums, i64 column) {
    const plait_product *product = work->product;
    const i64 height = product->slides[0].outputs, width = product->slides[1].outputs;
    const i64 down = ceil_div(height, SIDE), across = ceil_div(width, SIDE);
    i64 image = work->first / across / down;
    i64 top = work->first / across % down * SIDE, left = work->first % across * SIDE;
    plait_tile done = {.stride = PANEL, .batch = work->batch, .column = column};
    done.columns = min(PANEL, product->columns - column);
    for (i64 patch = 0; patch < work->count; patch++) {
        if (!transform_sums(sums + patch * SUM_STRIDE, done.columns, work->outputs))
            convolve_directly(work, patch, &done);
        done.rows = min(SIDE, width - left);
        done.ahead = left + SIDE < width ? SIDE : 0;
        for (i64 y = 0; y < min(SIDE, height - top); y++) {
            done.data = work->outputs + y * SIDE * PANEL;
            done.row = (image * height + top + y) * width + left;
            product->finish(work->call, &done);
        }
        left = left + SIDE < width ? left + SIDE : 0;
        if (left == 0) {
            top = top + SIDE < height ? top + SIDE : 0;
            image += top == 0;
        }
    }
}

/* The block's patches against some panels. `after` is the column that comes next. */
static void convolve_block(const block *work, range columns, i64 after) {
    const plait_product *product = work->product;
    const i64 depth = product->depth, total = depth * TAPS * TAPS;
    for (i64 channel = 0; channel < depth; channel += SLICE) {
        tile_job job = {.depth = INPUT_STRIDE, .b_stride = PANEL, .sums_stride = SUM_STRIDE};
        job.count = min(SLICE, depth - channel);
        job.accumulate = channel > 0;
        bool is_last = channel + SLICE >= depth;
        transform_inputs(work, channel, job.count);
        float *sums = work->sums;
        for (i64 column = columns.begin; column < columns.end; column += PANEL) {
            const float *weights = work->b + column * total + channel * PANEL;
            const float *next = column + PANEL < columns.end ? weights + total * PANEL
                                : is_last
                                    ? work->b + after * total
                                    : work->b + columns.begin * total + (channel + SLICE) * PANEL;
            i64 width = min(PANEL, columns.end - column);
            transform_weights(work, weights, job.count, width);
            job.sums = sums;
            multiply_points(work, &job, width, next);
            if (is_last)
                finish_panel(work, sums, column);
            sums += work->count * SUM_STRIDE;
        }
    }
}

EXPORT plait_driver plait_drive_winograd;
void plait_drive_winograd(const plait_call *call, const void *problem) {
    const plait_product *product = problem;
    plait_product by_patch = *product;
    for (i64 d = 0; d < 2; d++) {
        by_patch.slides[d].outputs = ceil_div(product->slides[d].outputs, SIDE);
        by_patch.slides[d].taps = SPAN;
        by_patch.slides[d].step = SIDE;
    }
    share mine = find_share(call, &by_patch, PANEL);
    if (mine.rows.begin == mine.rows.end)
        return;
    /* The points of inputs take a quarter of the cache, and those of sums half. */
    const i64 quarter = product->cache_bytes / 4 / (i64)sizeof(float) / LANES * LANES;
    const i64 height = block_height(mine.rows, min(PLAIT_BLOCK_ROWS, quarter / INPUT_STRIDE));
    const i64 width = 2 * quarter / SUM_STRIDE / height * PANEL;
    _Static_assert(SUM_STRIDE <= 2 * INPUT_STRIDE, "the sums of one panel fit");
    block work = {.call = call, .product = product, .outputs = call->scratch};
    work.weights = work.outputs + (i64)SIDE * SIDE * PANEL;
    work.inputs = work.weights + (i64)POINTS * WEIGHT_STRIDE;
    work.sums = work.inputs + quarter;
    work.patches = make_windows(&by_patch, work.sums + 2 * quarter, product->depth);
    for (i64 patch = 0; patch < height; patch++)
        work.input_rows[patch] = work.inputs + patch * INPUT_STRIDE;

    for (work.batch = mine.batches.begin; work.batch < mine.batches.end; work.batch++) {
        i64 a_offset, b_offset;
        locate_batch(product, work.batch, &a_offset, &b_offset);
        work.b = (const float *)product->b + b_offset;
        for (work.first = mine.rows.begin; work.first < mine.rows.end; work.first += height) {
            work.count = min(height, mine.rows.end - work.first);
            point_at_rows(&work.patches, (const float *)product->a + a_offset, work.first,
                          work.count);
            for (i64 column = mine.columns.begin; column < mine.columns.end; column += width) {
                i64 end = min(column + width, mine.columns.end);
                convolve_block(&work, (range){column, end},
                               end < mine.columns.end ? end : mine.columns.begin);
            }
        }
    }
}
