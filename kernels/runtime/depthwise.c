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

INLINE void rotate(vf32 sums[TILE_ROWS][TILE_VECTORS], const i64 vectors, i64 group) {
    if (group == 2)
        EACH_SUM (vectors)
            sums[row][v] = SHUFFLE(sums[row][v], sums[row][v], NEXT_OF_2);
    else if (group == 4 || LANES == 4)
        EACH_SUM (vectors)
            sums[row][v] = SHUFFLE(sums[row][v], sums[row][v], NEXT_OF_4);
    else if (group == 8 || LANES == 8)
        EACH_SUM (vectors)
            sums[row][v] = SHUFFLE(sums[row][v], sums[row][v], NEXT_OF_8);
    else
        EACH_SUM (vectors)
            sums[row][v] = SHUFFLE(sums[row][v], sums[row][v], NEXT_OF_16);
}

/* TILE_ROWS rows from the table's `entry` on, by `vectors` vectors of `lanes` channels. */
INLINE void convolve(const windows *w, const float **entry, i64 column, const float *b, float *to,
                     const i64 vectors, const i64 lanes) {
    const i64 group = w->product->depth, taps = w->taps;
    vf32 sums[TILE_ROWS][TILE_VECTORS];
    EACH_SUM (vectors)
        sums[row][v] = (vf32){0};
    for (i64 turn = 0; turn < group; turn++) {
        if (turn > 0)
            rotate(sums, vectors, group);
        for (i64 tap = 0; tap < taps; tap++) {
            vf32 weights[TILE_VECTORS];
            UNROLL for (i64 v = 0; v < vectors; v++) weights[v] =
                load_f32(b + (tap * group + turn) * PANEL + v * LANES);
            EACH_SUM (vectors) {
                const float *x = entry[tap * PLAIT_TABLE_ROWS + row] + column + v * LANES;
                sums[row][v] = multiply_add(load_up_to(x, lanes), weights[v], sums[row][v]);
            }
        }
    }
    EACH_SUM (vectors)
        store_f32(to + row * PANEL + v * LANES, sums[row][v], LANES);
}

static void convolve_panel(const windows *w, const float **entry, const float *b, float *sums,
                           const plait_tile *tile) {
    const i64 whole = tile->columns / LANES * LANES;
    UNROLL for (i64 vectors = 1; vectors <= TILE_VECTORS; vectors++) if (whole == vectors * LANES)
        convolve(w, entry, tile->column, b, sums, vectors, LANES);
    if (whole < tile->columns)
        convolve(w, entry, tile->column + whole, b + whole, sums + whole, 1, tile->columns - whole);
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
                convolve_panel(&w, w.table + row, b, sums, &done);
                product->finish(call, &done);
            }
        }
    }
}
