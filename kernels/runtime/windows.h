/* The table through which a product reads its rows where they are, so that a convolution makes no
 * copy of its windows. Entry [tap * PLAIT_TABLE_ROWS + row] points into the input, or at zeros. */
#ifndef PLAIT_RUNTIME_WINDOWS_H
#define PLAIT_RUNTIME_WINDOWS_H

#include "memory.h"
#include "share.h"

typedef struct windows {
    const plait_product *product;
    i64 taps;
    const float *zeros;
    const float **table;
} windows;

/* `memory` gets `reach` zeros, in whole vectors, and then the table. */
INLINE windows make_windows(const plait_product *product, float *memory, i64 reach) {
    windows made = {product, 1, memory, (const float **)(memory + round_up(reach, LANES))};
    for (i64 d = 0; d < product->slide_count; d++)
        made.taps *= product->slides[d].taps;
    if (product->slide_count > 0)
        __builtin_memset(memory, 0, reach * sizeof(float));
    return made;
}

enum { POINTERS = LANES / 2 };

/* Rows that follow one another along the last slide. */
typedef struct row_run {
    i64 place[PLAIT_ROW_DIMS], rows;
    half_i64 steps, step_bytes; /* from the first of a vector of pointers to each */
} row_run;

/* Writes whole vectors, so some entries after the run's own are spoiled. */
INLINE void point_along_run(const windows *w, const row_run *run, const plait_slide *slide,
                            const float *at, i64 input, const float **entry) {
    const i64 inputs = at ? slide->inputs : 0, bytes = slide->stride * (i64)sizeof(float);
    for (i64 row = 0; row < run->rows; row += POINTERS, input += POINTERS * slide->step) {
        half_i64 inside = (run->steps + input >= 0) & (run->steps + input < inputs);
        half_i64 pointers = run->step_bytes + ((i64)(intptr_t)at + input * bytes);
        pointers = (pointers & inside) | (~inside & (i64)(intptr_t)w->zeros);
        __builtin_memcpy((void *)(entry + row), &pointers, sizeof pointers);
    }
}

/* Fills in the taps of slide `d` and those after it. `at` is NULL in the padding. */
static const float **point_at_taps(const windows *w, const row_run *run, i64 d, const float *at,
                                   const float **entry) {
    const plait_slide slide = w->product->slides[d];
    const bool is_last = d + 1 == w->product->slide_count;
    i64 input = run->place[d] * slide.step - slide.padding;
    for (i64 tap = 0; tap < slide.taps; tap++, input += slide.dilation) {
        if (is_last) {
            point_along_run(w, run, &slide, at, input, entry);
            entry += PLAIT_TABLE_ROWS;
        } else {
            bool inside = at && input >= 0 && input < slide.inputs;
            entry = point_at_taps(w, run, d + 1, inside ? at + input * slide.stride : 0, entry);
        }
    }
    return entry;
}

/* Fills the table for at most PLAIT_BLOCK_ROWS rows, from row `first` on. */
static void point_at_rows(const windows *w, const float *a, i64 first, i64 rows) {
    const plait_product *product = w->product;
    const i64 last = product->slide_count - 1;
    if (last < 0) {
        for (i64 row = 0; row < rows; row++)
            w->table[row] = a + (first + row) * product->image_stride;
        return;
    }
    row_run run = {0};
    for (i64 i = 0; i < POINTERS; i++)
        run.steps[i] = i * product->slides[last].step;
    run.step_bytes = run.steps * (product->slides[last].stride * (i64)sizeof(float));
    i64 image = first;
    for (i64 d = last; d >= 0; d--) {
        run.place[d] = image % product->slides[d].outputs;
        image /= product->slides[d].outputs;
    }
    for (i64 row = 0; row < rows; row += run.rows) {
        run.rows = min(rows - row, product->slides[last].outputs - run.place[last]);
        point_at_taps(w, &run, 0, a + image * product->image_stride, w->table + row);
        run.place[last] = 0;
        i64 d = last - 1;
        for (; d >= 0 && ++run.place[d] == product->slides[d].outputs; d--)
            run.place[d] = 0;
        image += d < 0;
    }
}

#endif
