/* The places in a tensor that indices name, for the ops that read there and those that write. */
#ifndef PLAIT_GRAPH_ATEN_PLACES_H
#define PLAIT_GRAPH_ATEN_PLACES_H

#include "graph/aten/lowering.h"

typedef struct aten_places {
    plait_shape shape; /* of what is read or written */
    int32_t from[PLAIT_MAX_DIMS];
    plait_value indices[PLAIT_MAX_DIMS]; /* int64, and ready to broadcast to `shape` */
    int32_t count;
} aten_places;

/* A bit for each thing to do about an index. With neither, one outside reads zero and writes
 * nothing. */
enum { ATEN_INDEX_CHECKED = 1, ATEN_INDEX_WRAPS = 2 };

/* x, or for a 0-d tensor a vector of one element. */
plait_value aten_at_least_1d(aten_lowering *l, plait_value x);
plait_value aten_as_vector(aten_lowering *l, plait_value x);

/* The dimensions of `index` stand in for dimension `dim` of the data, as in index_select. */
aten_places aten_places_of_slices(aten_lowering *l, plait_value data, int32_t dim,
                                  plait_value index, int32_t handling);
/* Each element of `index` names one of the data, along `dim`, as in gather. */
aten_places aten_places_of_elements(aten_lowering *l, plait_value data, int32_t dim,
                                    plait_value index, int32_t handling);
/* The node's list `indices` of integer tensors and Nones, as in data[a, :, b]. */
aten_places aten_places_listed(aten_lowering *l, plait_value data, int32_t handling);

plait_value aten_places_read(aten_lowering *l, const aten_places *places, plait_value data);
/* `updates` is cast and broadcast. The function is one that a scatter takes; with any but LAST, a
 * 16-bit float comes back as float32. */
plait_value aten_places_write(aten_lowering *l, const aten_places *places, plait_function function,
                              plait_value data, plait_value updates);

/* How often each number from 0 to length - 1 is in a vector. */
plait_value aten_count_each(aten_lowering *l, plait_value indices, plait_size length);

#endif
