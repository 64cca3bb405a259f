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

/* A tile of queries, and what the softmax of each has seen so far. */
typedef struct queries {
    i64 first, rows;
    const float *mask; /* of the first, or NULL */
    vf32 highest[TILE_ROWS], total[TILE_ROWS];
} queries;

/* The rows are the inner loop, so that their long chains of arithmetic overlap. */
#define EACH_ROW(tile) UNROLL for (i64 row = 0; row < TILE_ROWS; row++) if (row < (tile)->rows)
#define NO_SCORE splat_f32(-__builtin_inff())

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

/* How many keys there are up to the last that any of the queries may see. */
INLINE i64 count_seen_keys(const plait_attention *problem, const queries *tile) {
    i64 keys = problem->causal ? min(problem->keys, tile->first + tile->rows) : problem->keys;
    for (; tile->mask && keys >= LANES; keys -= LANES) {
        vb8 seen = {0};
        EACH_ROW (tile)
            seen |=
                load_f32(tile->mask + row * problem->mask.row_stride + keys - LANES) != NO_SCORE;
        FOLD_LANES(or_b8, seen);
        if (seen[0])
            break;
    }
    return keys;
}

/* e^x for x <= 0. What would be subnormal is zero, since some CPUs take long over those. */
INLINE vf32 weight_of(vf32 x) {
    vi32 power;
    vf32 excess = split_exp(at_least(splat_f32(-88), x), &power);
    vf32 scale = power_of_two(power);
    return multiply_add(excess, scale, scale);
}

/* Scales and masks the scores of `count` keys from `first_key` on, and raises `highest` to them. */
INLINE void finish_scores(const head *work, const queries *tile, i64 first_key, i64 count,
                          vf32 *highest) {
    const plait_attention *problem = work->problem;
    const float scale = problem->scale, *mask = tile->mask;
    const i64 mask_stride = problem->mask.row_stride;
    const i64 first_sees = problem->causal ? tile->first + 1 - first_key : count;
    float *const scores = work->scores;
    for (i64 key = 0; key < count; key += LANES) {
        bool is_ragged = key + LANES > min(count, first_sees);
        EACH_ROW (tile) {
            vf32 score = load_f32(scores + row * PLAIT_KEY_BLOCK + key) * scale;
            if (mask)
                score += load_lanes_f32(mask + row * mask_stride + first_key + key, 0,
                                        min(LANES, count - key));
            if (is_ragged)
                score = where_f32(lanes_between(0, min(count, first_sees + row) - key), score,
                                  NO_SCORE);
            store_f32(scores + row * PLAIT_KEY_BLOCK + key, score, LANES);
            /* This passes a NaN by, but its weight is NaN all the same. */
            highest[row] = at_least(score, highest[row]);
        }
    }
    EACH_ROW (tile)
        FOLD_LANES(at_least, highest[row]);
}

INLINE void scale_sums(const head *work, i64 row, vf32 factor) {
    float *sums = work->sums + row * work->sums_stride;
    for (i64 f = 0; f < work->problem->value_width; f += LANES)
        store_f32(sums + f, load_f32(sums + f) * factor, LANES);
}

/* Turns scores into weights, and brings what earlier keys gave to the same scale. */
INLINE void weigh(const head *work, queries *tile, i64 first_key, i64 count) {
    vf32 highest[TILE_ROWS], origin[TILE_ROWS] = {0}, total[TILE_ROWS] = {0};
    UNROLL for (i64 row = 0; row < TILE_ROWS; row++) highest[row] =
        first_key > 0 ? tile->highest[row] : NO_SCORE;
    finish_scores(work, tile, first_key, count, highest);
    EACH_ROW (tile) {
        origin[row] = where_f32(highest[row] == NO_SCORE, (vf32){0}, highest[row]);
        if (first_key > 0) {
            vf32 factor = weight_of(tile->highest[row] - origin[row]);
            total[row] = tile->total[row] * factor;
            scale_sums(work, row, factor);
        }
    }
    float *const scores = work->scores;
    for (i64 key = 0; key < count; key += LANES) {
        EACH_ROW (tile) {
            vf32 weight = weight_of(load_f32(scores + row * PLAIT_KEY_BLOCK + key) - origin[row]);
            store_f32(scores + row * PLAIT_KEY_BLOCK + key, weight, LANES);
            total[row] += weight;
        }
    }
    UNROLL for (i64 row = 0; row < TILE_ROWS; row++) {
        tile->highest[row] = highest[row];
        tile->total[row] = total[row];
    }
}

/* Multiplies `rows` by panels that lie `panel_stride` apart, into job->sums. */
INLINE void multiply_panels(tile_job *job, i64 rows, i64 columns, i64 panel_stride) {
    job->depth = job->count;
    job->ahead = (const char *)job->b;
    for (; columns > 0; columns -= PANEL, job->b += panel_stride, job->sums += PANEL)
        multiply_tile(job, rows, min(columns, PANEL));
}

static void attend(const head *work, const float *q, const float *mask, i64 first, i64 rows) {
    const plait_attention *problem = work->problem;
    queries tile;
    tile.first = first;
    tile.rows = rows;
    tile.mask = mask ? mask + first * problem->mask.row_stride : 0;
    const float *query_rows[TILE_ROWS], *weight_rows[TILE_ROWS];
    EACH_ROW (&tile) {
        query_rows[row] = q + (first + row) * problem->q.row_stride;
        weight_rows[row] = work->scores + row * PLAIT_KEY_BLOCK;
    }
    i64 keys = count_seen_keys(problem, &tile), key = 0;
    do {
        i64 count = min(PLAIT_KEY_BLOCK, keys - key);
        tile_job score = {.rows = query_rows,
                          .count = problem->key_width,
                          .b = work->keys + key * problem->key_width,
                          .sums = work->scores,
                          .sums_stride = PLAIT_KEY_BLOCK};
        multiply_panels(&score, rows, count, problem->key_width * PANEL);
        weigh(work, &tile, key, count);
        tile_job sum = {.rows = weight_rows,
                        .count = count,
                        .b = work->values + key * PANEL,
                        .sums = work->sums,
                        .sums_stride = work->sums_stride,
                        .accumulate = key > 0};
        multiply_panels(&sum, rows, problem->value_width, problem->keys * PANEL);
        key += count;
    } while (key < keys);

    EACH_ROW (&tile) {
        vf32 total = tile.total[row];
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
