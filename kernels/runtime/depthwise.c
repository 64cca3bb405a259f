/* Convolution whose groups are no wider than a vector. Vectors run across the channels, and each
 * lane multiplies its own input channel. In a group of `depth` channels, the sums then move one
 * lane round the group and the taps are gone through again, until each has met every input.
 *
 * Scratch: a tile's sums, then the windows. */
#include "share.h"
#include "tile.h"
#include "windows.h"

#define NEXT_AMONG(count, lane) ((lane) - (lane) % (count) + ((lane) + 1) % (count))
#define NEXT_OF_2(lane) NEXT_AMONG(2, lane)
#define NEXT_OF_4(lane) NEXT_AMONG(4, lane)
#define NEXT_OF_8(lane) NEXT_AMONG(8, lane)
#define NEXT_OF_16(lane) NEXT_AMONG(16, lane)

#define EACH_SUM(vectors)                                                                          \
    UNROLL for (i64 row = 0; row < TILE_ROWS; row++) UNROLL for (i64 v = 0; v < (vectors); v++)

#define EACH_ROW UNROLL for (i64 row = 0; row < TILE_ROWS; row++)

INLINE vf32 rotate(vf32 x, const i64 group) {
    if (group == 2)
        return SHUFFLE(x, x, NEXT_OF_2);
    if (group == 4 || LANES == 4)
        return SHUFFLE(x, x, NEXT_OF_4);
    return group == 8 || LANES == 8 ? SHUFFLE(x, x, NEXT_OF_8) : SHUFFLE(x, x, NEXT_OF_16);
}

/* TILE_ROWS rows from the table's `entry` on, by `vectors` vectors of `lanes` groups of one. */
INLINE void convolve(const windows *w, const float **entry, i64 column, const float *b, float *to,
                     const i64 vectors, const i64 lanes) {
    const i64 taps = w->taps;
    vf32 sums[TILE_ROWS][TILE_VECTORS];
    EACH_SUM (vectors)
        sums[row][v] = (vf32){0};
    for (i64 tap = 0; tap < taps; tap++) {
        vf32 weights[TILE_VECTORS];
        UNROLL for (i64 v = 0; v < vectors; v++) weights[v] = load_f32(b + tap * PANEL + v * LANES);
        EACH_SUM (vectors) {
            const float *x = entry[tap * PLAIT_TABLE_ROWS + row] + column + v * LANES;
            sums[row][v] = multiply_add(load_up_to(x, lanes), weights[v], sums[row][v]);
        }
    }
    EACH_SUM (vectors)
        store_f32(to + row * PANEL + v * LANES, sums[row][v], LANES);
}

/* As `convolve`, for one vector of wider groups. Several turns share each load of an input. */
INLINE void convolve_groups(const windows *w, const float **entry, i64 column, const float *b,
                            float *to, const i64 group, const i64 lanes) {
    const i64 taps = w->taps, turns = min(group, TILE_VECTORS);
    vf32 sums[TILE_ROWS][TILE_VECTORS];
    EACH_ROW
        sums[row][0] = (vf32){0};
    for (i64 turn = 0; turn < group; turn += turns) {
        EACH_SUM (turns)
            sums[row][v] = v ? (vf32){0} : rotate(sums[row][0], group);
        for (i64 tap = 0; tap < taps; tap++) {
            vf32 weights[TILE_VECTORS];
            UNROLL for (i64 v = 0; v < turns; v++) weights[v] =
                load_f32(b + (tap * group + turn + v) * PANEL);
            EACH_ROW {
                vf32 x = settled(load_up_to(entry[tap * PLAIT_TABLE_ROWS + row] + column, lanes));
                UNROLL for (i64 v = 0; v < turns; v++) sums[row][v] =
                    settled(multiply_add(x, weights[v], sums[row][v]));
            }
        }
        EACH_SUM (turns)
            if (v > 0)
                sums[row][0] = rotate(sums[row][0], group) + sums[row][v];
    }
    EACH_ROW
        store_f32(to + row * PANEL, sums[row][0], LANES);
}

static void convolve_panel(const windows *w, const float **entry, const float *b, float *sums,
                           const plait_tile *tile) {
    const i64 whole = tile->columns / LANES * LANES;
    UNROLL for (i64 vectors = 1; vectors <= TILE_VECTORS; vectors++) if (whole == vectors * LANES)
        convolve(w, entry, tile->column, b, sums, vectors, LANES);
    if (whole < tile->columns)
        convolve(w, entry, tile->column + whole, b + whole, sums + whole, 1, tile->columns - whole);
}

static void convolve_panel_of_groups(const windows *w, const float **entry, const float *b,
                                     float *sums, const plait_tile *tile) {
    for (i64 at = 0; at < tile->columns; at += LANES)
        UNROLL for (i64 group = 2; group <= LANES; group *= 2) if (group == w->product->depth) {
            if (at + LANES <= tile->columns)
                convolve_groups(w, entry, tile->column + at, b + at, sums + at, group, LANES);
            else
                convolve_groups(w, entry, tile->column + at, b + at, sums + at, group,
                                tile->columns - at);
        }
}

EXPORT plait_driver plait_drive_depthwise;
void plait_drive_depthwise(const plait_call *call, const void *problem) {
    const plait_product *product = problem;
    share mine = find_share(call, product, PANEL);
    float *sums = call->scratch;
    windows w = make_windows(product, sums + (i64)TILE_ROWS * PANEL, product->columns);
    plait_tile done = {.data = sums, .stride = PANEL};
    for (i64 first = mine.rows.begin; first < mine.rows.end; first += PLAIT_BLOCK_ROWS) {
        i64 rows = min(PLAIT_BLOCK_ROWS, mine.rows.end - first);
        point_at_rows(&w, product->a, first, rows);
        for (i64 row = rows; row % TILE_ROWS != 0; row++)
            for (i64 tap = 0; tap < w.taps; tap++)
                w.table[tap * PLAIT_TABLE_ROWS + row] = w.zeros;
        for (done.column = mine.columns.begin; done.column < mine.columns.end;
             done.column += PANEL) {
            const float *b = (const float *)product->b + done.column * w.taps * product->depth;
            done.columns = min(PANEL, product->columns - done.column);
            for (i64 row = 0; row < rows; row += TILE_ROWS) {
                done.row = first + row;
                done.rows = min(TILE_ROWS, rows - row);
                done.ahead = min(TILE_ROWS, rows - row - done.rows);
                (product->depth == 1 ? convolve_panel : convolve_panel_of_groups)(&w, w.table + row,
                                                                                  b, sums, &done);
                product->finish(call, &done);
            }
        }
    }
}
