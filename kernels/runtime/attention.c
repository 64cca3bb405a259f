/* Attention, a tile of queries at a time, with a running softmax: the scores never leave the cache.
 *
 * Scratch: a tile's scores and its sums of values, then one head's keys and values in panels. */
#include "functions.h"
#include "share.h"
#include "tile.h"

typedef struct head {
    const plait_attention *problem;
    float *scores, *sums, *keys, *values;
    i64 sums_stride;
} head;

/* What the softmax of one query has seen so far. */
typedef struct running {
    vf32 highest, total;
} running;

INLINE const float *head_data(const plait_heads *heads, i64 batch, i64 number) {
    return heads->data + batch * heads->batch_stride + number * heads->head_stride;
}

/* [panel of keys][width][key] */
static void pack_keys(const head *work, const float *from) {
    const plait_attention *problem = work->problem;
    i64 width = problem->key_width, stride = problem->k.row_stride;
    for (i64 key = 0; key < problem->keys; key += LANES) {
        float *to = work->keys + key / PANEL * PANEL * width + key % PANEL;
        i64 last = problem->keys - 1 - key;
        for (i64 e = 0; e < width; e += LANES) {
            i64 count = min(LANES, width - e);
            vf32 square[LANES];
            UNROLL for (i64 i = 0; i < LANES; i++) square[i] =
                load_lanes_f32(from + (key + min(i, last)) * stride + e, 0, count);
            transpose(square);
            UNROLL for (i64 i = 0; i < LANES; i++) if (i < count)
                store_f32(to + (e + i) * PANEL, square[i], LANES);
        }
    }
}

/* [panel of the width][key][width] */
static void pack_values(const head *work, const float *from) {
    const plait_attention *problem = work->problem;
    for (i64 key = 0; key < problem->keys; key++, from += problem->v.row_stride)
        for (uint64_t f = 0; f < (uint64_t)problem->value_width; f += LANES)
            store_f32(work->values + (f / PANEL * problem->keys + key) * PANEL + f % PANEL,
                      load_lanes_f32(from + f, 0, min(LANES, problem->value_width - (i64)f)),
                      LANES);
}

/* Turns one query's scores into weights, of which only the first `seen` count. Returns the factor
 * that brings the weights of earlier keys to the same scale. */
INLINE vf32 weigh(float *scores, i64 count, i64 seen, const float *mask, float scale,
                  running *state) {
    const vf32 none = splat_f32(-__builtin_inff());
    vf32 highest = state->highest, total = {0};
    for (i64 key = 0; key < count; key += LANES) {
        vf32 score = load_f32(scores + key) * scale;
        if (mask)
            score += load_lanes_f32(mask + key, 0, min(LANES, count - key));
        if (key + LANES > seen)
            score = where_f32(lanes_between(0, seen - key), score, none);
        store_f32(scores + key, score, LANES);
        /* This passes a NaN by, but its weight is NaN all the same. */
        highest = at_least(score, highest);
    }
    FOLD_LANES(at_least, highest);
    vf32 origin = where_f32(highest == none, total, highest);
    for (i64 key = 0; key < count; key += LANES) {
        vf32 weight = exp_f32(load_f32(scores + key) - origin);
        store_f32(scores + key, weight, LANES);
        total += weight;
    }
    vf32 factor = state->highest[0] == none[0] ? splat_f32(1) : exp_f32(state->highest - origin);
    *state = (running){highest, multiply_add(state->total, factor, total)};
    return factor;
}

INLINE void scale_sums(const head *work, i64 row, vf32 factor) {
    float *sums = work->sums + row * work->sums_stride;
    for (i64 f = 0; f < work->problem->value_width; f += LANES)
        store_f32(sums + f, load_f32(sums + f) * factor, LANES);
}

/* Multiplies `rows` by panels that lie `panel_stride` apart, into job.sums. */
static void multiply_panels(tile_job job, i64 rows, i64 columns, i64 panel_stride) {
    job.depth = job.count;
    job.ahead = (const char *)job.b;
    for (; columns > 0; columns -= PANEL, job.b += panel_stride, job.sums += PANEL)
        multiply_tile(&job, rows, min(columns, PANEL));
}

static void attend(const head *work, const float *q, const float *mask, i64 first, i64 rows) {
    const plait_attention *problem = work->problem;
    const float *queries[TILE_ROWS], *weights[TILE_ROWS];
    running states[TILE_ROWS];
    for (i64 row = 0; row < rows; row++) {
        queries[row] = q + (first + row) * problem->q.row_stride;
        weights[row] = work->scores + row * PLAIT_KEY_BLOCK;
        states[row] = (running){splat_f32(-__builtin_inff()), {0}};
    }
    i64 keys = problem->causal ? min(problem->keys, first + rows) : problem->keys, key = 0;
    do {
        i64 count = min(PLAIT_KEY_BLOCK, keys - key);
        tile_job score = {.rows = queries,
                          .count = problem->key_width,
                          .b = work->keys + key * problem->key_width,
                          .sums = work->scores,
                          .sums_stride = PLAIT_KEY_BLOCK};
        multiply_panels(score, rows, count, problem->key_width * PANEL);
        for (i64 row = 0; row < rows; row++) {
            i64 seen = problem->causal ? min(count, first + row + 1 - key) : count;
            const float *added = mask ? mask + (first + row) * problem->mask.row_stride + key : 0;
            vf32 factor = weigh(work->scores + row * PLAIT_KEY_BLOCK, count, seen, added,
                                problem->scale, &states[row]);
            if (key > 0)
                scale_sums(work, row, factor);
        }
        tile_job sum = {.rows = weights,
                        .count = count,
                        .b = work->values + key * PANEL,
                        .sums = work->sums,
                        .sums_stride = work->sums_stride,
                        .accumulate = key > 0};
        multiply_panels(sum, rows, problem->value_width, problem->keys * PANEL);
        key += count;
    } while (key < keys);

    for (i64 row = 0; row < rows; row++) {
        vf32 total = states[row].total;
        FOLD_LANES(add_f32, total);
        scale_sums(work, row, where_f32(total == 0, total, 1 / total));
    }
}

EXPORT plait_driver plait_drive_attention;
void plait_drive_attention(const plait_call *call, const void *described) {
    const plait_attention *problem = described;
    head work = {.problem = problem, .scores = call->scratch};
    work.sums_stride = ceil_div(problem->value_width, PANEL) * PANEL;
    work.sums = work.scores + (i64)TILE_ROWS * PLAIT_KEY_BLOCK;
    work.keys = work.sums + TILE_ROWS * work.sums_stride;
    work.values = work.keys + ceil_div(problem->keys, PANEL) * PANEL * problem->key_width;

    plait_tile done = {.data = work.sums, .stride = work.sums_stride};
    done.columns = problem->value_width;
    range mine =
        deal(problem->batches * problem->heads * problem->queries, 1, call->thread, call->threads);
    for (i64 at = mine.begin, packed = -1; at < mine.end;) {
        done.batch = at / problem->queries;
        i64 batch = done.batch / problem->heads, number = done.batch % problem->heads;
        i64 key_head = number / (problem->heads / problem->key_heads);
        if (packed != batch * problem->key_heads + key_head) {
            packed = batch * problem->key_heads + key_head;
            pack_keys(&work, head_data(&problem->k, batch, key_head));
            pack_values(&work, head_data(&problem->v, batch, key_head));
        }
        const float *mask = problem->mask.data ? head_data(&problem->mask, batch, number) : 0;
        i64 end = min(mine.end, (done.batch + 1) * problem->queries);
        for (done.row = at % problem->queries; at < end; at += done.rows, done.row += done.rows) {
            done.rows = next_tile_rows(end - at);
            attend(&work, head_data(&problem->q, batch, number), mask, done.row, done.rows);
            problem->finish(call, &done);
        }
    }
}
