/* Attention, a tile of queries at a time, with a running softmax: the scores never leave the cache.
 * The queries of all the heads that share a key head are rows of one matrix.
 *
 * Scratch: a tile's scores and its sums of values, then one head's keys and values in panels. */
#include "functions.h"
#include "pack.h"
#include "share.h"

typedef struct head {
    const plait_attention *problem;
    const stored *k, *v;
    float *scores, *sums, *keys, *values;
    bool packs_keys, packs_values; /* or else they are read where they are */
    i64 packed;                    /* how many keys so far: those that are masked may never be */
    i64 sums_stride;
} head;

/* A tile of queries, and what the softmax of each has seen so far. */
typedef struct queries {
    i64 rows;
    const float *q[TILE_ROWS], *mask[TILE_ROWS];
    i64 sees[TILE_ROWS], all_see, some_see; /* how many keys, the mask aside */
    vf32 highest[TILE_ROWS], total[TILE_ROWS];
} queries;

/* The rows are the inner loop, so that their long chains of arithmetic overlap. */
#define EACH_ROW(tile) UNROLL for (i64 row = 0; row < TILE_ROWS; row++) if (row < (tile)->rows)
#define NO_SCORE splat_f32(-__builtin_inff())

INLINE i64 find_head(const plait_heads *heads, i64 batch, i64 number) {
    return batch * heads->batch_stride + number * heads->head_stride;
}

INLINE const float *find_row(const plait_heads *heads, i64 batch, i64 number, i64 row) {
    return (const float *)heads->data + find_head(heads, batch, number) + row * heads->row_stride;
}

static void take_head(head *work, i64 batch, i64 number) {
    const plait_attention *problem = work->problem;
    work->k = (const stored *)problem->k.data + find_head(&problem->k, batch, number);
    work->v = (const stored *)problem->v.data + find_head(&problem->v, batch, number);
    work->packed = 0;
}

static void pack_up_to(head *work, i64 end) {
    const plait_attention *problem = work->problem;
    const i64 key_stride = problem->k.row_stride, value_stride = problem->v.row_stride;
    for (; work->packs_values && work->packed < end; work->packed += PANEL) {
        const i64 key = work->packed, count = min(PANEL, problem->keys - key);
        if (work->packs_keys)
            pack_columns(work->keys + key * problem->key_width, work->k + key * key_stride,
                         key_stride, problem->key_width, count);
        for (i64 f = 0; f < problem->value_width; f += PANEL)
            pack_rows(work->values + f * problem->keys + key * PANEL,
                      work->v + key * value_stride + f, value_stride, count,
                      min(PANEL, problem->value_width - f));
    }
}

/* How many keys there are up to the last that any of the queries may see. */
INLINE i64 count_seen_keys(const plait_attention *problem, const queries *tile) {
    i64 keys = tile->some_see;
    for (; problem->mask.data && keys >= LANES; keys -= LANES) {
        vb8 seen = {0};
        EACH_ROW (tile)
            seen |= load_f32(tile->mask[row] + keys - LANES) != NO_SCORE;
        if (lane_bits(seen))
            break;
    }
    return keys;
}

/* e^x for x <= 0. What would be subnormal is zero, since some CPUs take long over those. */
INLINE vf32 weight_of(vf32 x) {
    exp_parts e = split_exp(at_least(splat_f32(-88), x));
    return e.fraction * power_of_two(e.power);
}

/* Scales and masks the scores of `count` keys from `first_key` on, and raises `highest` to them. */
INLINE void finish_scores(const head *work, const queries *tile, i64 first_key, i64 count,
                          vf32 *highest) {
    const plait_attention *problem = work->problem;
    const float scale = problem->scale;
    const bool has_mask = problem->mask.data;
    const i64 all_see = min(count, tile->all_see - first_key);
    float *const scores = work->scores;
    for (i64 key = 0; key < count; key += LANES) {
        bool is_ragged = key + LANES > all_see;
        EACH_ROW (tile) {
            vf32 score = load_f32(scores + row * PLAIT_KEY_BLOCK + key) * scale;
            if (has_mask)
                score +=
                    load_lanes_f32(tile->mask[row] + first_key + key, 0, min(LANES, count - key));
            if (is_ragged)
                score = where_f32(lanes_between(0, min(count, tile->sees[row] - first_key) - key),
                                  score, NO_SCORE);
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

#define ODD_LANE(lane) (EVEN_LANE(lane) + 1)

/* One query against a vector's worth of keys as they lie. Key `last` stands in for later ones. */
INLINE vf32 dot_keys(const plait_attention *problem, const float *q, const stored *k, i64 last) {
    const i64 width = problem->key_width, stride = problem->k.row_stride;
    vf32 sums[LANES];
    UNROLL for (i64 i = 0; i < LANES; i++) sums[i] = (vf32){0};
    for (i64 e = 0; e < width; e += LANES) {
        const vf32 part = load_up_to(q + e, width - e);
        const stored *key = k + e;
        UNROLL for (i64 i = 0; i < LANES; i++) {
            sums[i] = multiply_add(part, load_stored(key, width - e), sums[i]);
            key += i < last ? stride : 0;
        }
    }
    UNROLL for (i64 count = LANES / 2; count > 0; count /= 2) UNROLL for (i64 i = 0; i < count; i++)
        sums[i] = SHUFFLE(sums[2 * i], sums[2 * i + 1], EVEN_LANE) +
                  SHUFFLE(sums[2 * i], sums[2 * i + 1], ODD_LANE);
    return sums[0];
}

static void score_keys(const head *work, const queries *tile, i64 first, i64 count) {
    const plait_attention *problem = work->problem;
    if (work->packs_keys) {
        tile_job job = {.rows = tile->q,
                        .count = problem->key_width,
                        .b = work->keys + first * problem->key_width,
                        .b_stride = PANEL,
                        .sums = work->scores,
                        .sums_stride = PLAIT_KEY_BLOCK};
        multiply_panels(&job, tile->rows, count, problem->key_width * PANEL);
        return;
    }
    for (i64 key = 0; key < count; key += LANES) {
        const stored *k = work->k + (first + key) * problem->k.row_stride;
        for (i64 row = 0; row < tile->rows; row++)
            store_f32(work->scores + row * PLAIT_KEY_BLOCK + key,
                      dot_keys(problem, tile->q[row], k, count - 1 - key), LANES);
    }
}

static void add_values(const head *work, const queries *tile, i64 first, i64 count) {
    const plait_attention *problem = work->problem;
    const float *weights[TILE_ROWS];
    EACH_ROW (tile)
        weights[row] = work->scores + row * PLAIT_KEY_BLOCK;
    tile_job job = {.rows = weights,
                    .count = count,
                    .b_stride = work->packs_values ? PANEL : problem->v.row_stride,
                    .sums = work->sums,
                    .sums_stride = work->sums_stride,
                    .accumulate = first > 0};
    job.b = (work->packs_values ? work->values : (const float *)work->v) + first * job.b_stride;
    multiply_panels(&job, tile->rows, problem->value_width,
                    work->packs_values ? problem->keys * PANEL : PANEL);
}

static void attend(head *work, queries *tile) {
    i64 keys = count_seen_keys(work->problem, tile), key = 0;
    pack_up_to(work, keys);
    do {
        i64 count = min(PLAIT_KEY_BLOCK, keys - key);
        score_keys(work, tile, key, count);
        weigh(work, tile, key, count);
        add_values(work, tile, key, count);
        key += count;
    } while (key < keys);

    EACH_ROW (tile) {
        vf32 total = tile->total[row];
        FOLD_LANES(add_f32, total);
        scale_sums(work, row, where_f32(total == 0, total, 1 / total));
    }
}

/* The rows from `query` of head `number` on, which may run into the next heads. */
static void take_queries(const plait_attention *problem, queries *tile, i64 batch, i64 number,
                         i64 query) {
    tile->all_see = problem->keys;
    tile->some_see = 0;
    for (i64 row = 0; row < tile->rows; row++) {
        tile->q[row] = find_row(&problem->q, batch, number, query);
        tile->mask[row] = problem->mask.data ? find_row(&problem->mask, batch, number, query) : 0;
        tile->sees[row] = problem->causal ? min(problem->keys, query + 1) : problem->keys;
        tile->all_see = min(tile->all_see, tile->sees[row]);
        tile->some_see = max(tile->some_see, tile->sees[row]);
        query = query + 1 < problem->queries ? query + 1 : 0;
        number += query == 0;
    }
}

/* Rows that share a key head. They count the queries of all heads and batches. */
static void attend_rows(const plait_call *call, head *work, range rows) {
    const plait_attention *problem = work->problem;
    plait_tile done = {.stride = work->sums_stride, .columns = problem->value_width};
    done.batch = rows.begin / problem->queries;
    done.row = rows.begin % problem->queries;
    const i64 batch = done.batch / problem->heads;
    take_head(work, batch, done.batch % problem->heads / (problem->heads / problem->key_heads));
    queries tile;
    for (i64 at = rows.begin; at < rows.end; at += tile.rows) {
        tile.rows = next_tile_rows(rows.end - at);
        take_queries(problem, &tile, batch, done.batch - batch * problem->heads, done.row);
        attend(work, &tile);
        done.ahead = at + tile.rows < rows.end ? tile.rows : 0;
        for (i64 row = 0; row < tile.rows; row += done.rows) {
            done.data = work->sums + row * work->sums_stride;
            done.rows = min(tile.rows - row, problem->queries - done.row);
            problem->finish(call, &done);
            done.row = done.row + done.rows < problem->queries ? done.row + done.rows : 0;
            done.batch += done.row == 0;
        }
    }
}

EXPORT plait_driver plait_drive_attention;
void plait_drive_attention(const plait_call *call, const void *described) {
    const plait_attention *problem = described;
    range mine =
        deal(problem->batches * problem->heads * problem->queries, 1, call->thread, call->threads);
    if (mine.begin == mine.end)
        return;
    const i64 sharing = problem->heads / problem->key_heads * problem->queries;
    head work = {.problem = problem, .scores = call->scratch};
    /* Packing pays only if several tiles of rows use it. */
    work.packs_keys = sharing > (i64)2 * TILE_ROWS;
    work.packs_values =
        work.packs_keys || problem->value_width % LANES != 0 || sizeof(stored) < sizeof(float);
    work.sums_stride = round_up(problem->value_width, PANEL);
    work.sums = work.scores + (i64)TILE_ROWS * PLAIT_KEY_BLOCK;
    work.keys = work.sums + TILE_ROWS * work.sums_stride;
    work.values = work.keys + round_up(problem->keys, PANEL) * problem->key_width;
    for (i64 at = mine.begin, end; at < mine.end; at = end) {
        end = min(mine.end, (at / sharing + 1) * sharing);
        attend_rows(call, &work, (range){at, end});
    }
}
