/* Depthwise convolution whose windows overlap along the last slide, which has a step of 1 and
 * no dilation. Loads are what takes the time, so a strip of neighbouring outputs is made at once,
 * and each input that is loaded meets several weights.
 *
 * Scratch: a strip's sums, then the windows. */
#include "share.h"
#include "tile.h"
#include "windows.h"

enum { STRIP = PLAIT_STRIP_LENGTH, VECTORS = TILE_VECTORS / 2, MOST_TAPS = 3 };
/* Strips in a block. */
enum { BLOCK = 32 };
/* The entries of a strip, in the table. */
#define APART ((i64)PLAIT_TABLE_ROWS)

typedef struct strip {
    const float **entry; /* its inputs, in the table */
    const float *b;      /* of the panel */
    float *sums;
    i64 column;      /* of the panel */
    i64 lines, taps; /* the taps of the other slides, and of the last */
} strip;

#define EACH_VECTOR UNROLL for (i64 v = 0; v < vectors; v++)

INLINE void add_taps(vf32 sums[STRIP][VECTORS], const float **entry, i64 column, const float *b,
                     const i64 taps, const i64 vectors, const i64 lanes) {
    vf32 weights[MOST_TAPS][VECTORS];
    UNROLL for (i64 tap = 0; tap < taps; tap++) EACH_VECTOR weights[tap][v] =
        load_f32(b + tap * PANEL + v * LANES);
    UNROLL for (i64 input = 0; input < STRIP - 1 + taps; input++) EACH_VECTOR {
        vf32 x = settled(load_up_to(entry[input * APART] + column + v * LANES, lanes));
        UNROLL for (i64 tap = 0; tap < taps; tap++) if (input >= tap && input - tap < STRIP)
            sums[input - tap][v] = settled(multiply_add(x, weights[tap][v], sums[input - tap][v]));
    }
}

/* `vectors` vectors of `lanes` channels, from `at` on in the panel. */
INLINE void convolve(const strip *s, i64 at, const i64 vectors, const i64 lanes) {
    vf32 sums[STRIP][VECTORS];
    UNROLL for (i64 i = 0; i < STRIP; i++) EACH_VECTOR sums[i][v] = (vf32){0};
    const float **entry = s->entry, *b = s->b + at;
    for (i64 line = 0; line < s->lines; line++, entry += (STRIP - 1) * APART) {
        /* Threes and twos make up any number of taps but one. */
        i64 left = s->taps;
        for (; left == 3 || left > 4; left -= 3, entry += 3 * APART, b += (i64)3 * PANEL)
            add_taps(sums, entry, s->column + at, b, 3, vectors, lanes);
        for (; left > 0; left -= 2, entry += 2 * APART, b += (i64)2 * PANEL)
            add_taps(sums, entry, s->column + at, b, 2, vectors, lanes);
    }
    float *const to = s->sums + at;
    UNROLL for (i64 i = 0; i < STRIP; i++)
        EACH_VECTOR store_f32(to + i * PANEL + v * LANES, sums[i][v], LANES);
}

static void convolve_panel(const strip *s, i64 columns) {
    i64 at = 0;
    for (; at + (i64)VECTORS * LANES <= columns; at += (i64)VECTORS * LANES)
        convolve(s, at, VECTORS, LANES);
    for (; at < columns; at += LANES)
        if (at + LANES <= columns)
            convolve(s, at, 1, LANES);
        else
            convolve(s, at, 1, columns - at);
}

/* The first strip that starts at this row or after it. */
INLINE i64 find_strip(const plait_slide *last, i64 row) {
    return row / last->outputs * ceil_div(last->outputs, STRIP) +
           ceil_div(row % last->outputs, STRIP);
}

EXPORT plait_driver plait_drive_strips;
void plait_drive_strips(const plait_call *call, const void *problem) {
    const plait_product *product = problem;
    const plait_slide *last = &product->slides[product->slide_count - 1];
    /* Each strip is a row, with a tap for each of its inputs. */
    plait_product by_strip = *product;
    plait_slide *wide = &by_strip.slides[product->slide_count - 1];
    wide->outputs = ceil_div(last->outputs, STRIP);
    wide->taps += STRIP - 1;
    wide->step = STRIP;
    /* Threads keep to the rows that they have in the kernels around, to the nearest strip. */
    share mine = find_share(call, product, PANEL);
    if (mine.rows.begin == mine.rows.end)
        return;
    mine.rows = (range){find_strip(last, mine.rows.begin), find_strip(last, mine.rows.end)};
    strip s = {.sums = call->scratch, .taps = last->taps};
    windows w = make_windows(&by_strip, s.sums + (i64)STRIP * PANEL, product->columns);
    s.lines = w.taps / wide->taps;
    plait_tile done = {.data = s.sums, .stride = PANEL};
    for (i64 first = mine.rows.begin; first < mine.rows.end; first += BLOCK) {
        i64 count = min(BLOCK, mine.rows.end - first);
        point_at_rows(&w, product->a, first, count);
        const i64 first_place = first % wide->outputs * STRIP;
        const i64 first_row = first / wide->outputs * last->outputs + first_place;
        for (s.column = mine.columns.begin; s.column < mine.columns.end; s.column += PANEL) {
            s.b = (const float *)product->b + s.column * s.lines * s.taps;
            done.column = s.column;
            done.columns = min(PANEL, product->columns - s.column);
            done.row = first_row;
            for (i64 i = 0, place = first_place; i < count; i++, done.row += done.rows) {
                s.entry = w.table + i;
                convolve_panel(&s, done.columns);
                done.rows = min(STRIP, last->outputs - place);
                done.ahead = i + 1 < count ? done.rows : 0;
                product->finish(call, &done);
                place = place + STRIP < last->outputs ? place + STRIP : 0;
            }
        }
    }
}
