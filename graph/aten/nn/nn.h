/* What the lowerings of neural-network layers share. Private to this folder.
 *
 * As in lowering.h, any value may be NULL, and a dimension that does not exist fails the graph. */
#ifndef PLAIT_GRAPH_ATEN_NN_H
#define PLAIT_GRAPH_ATEN_NN_H

#include "graph/aten/places.h"

/* ---- operands.c ---- */

/* A tensor argument in the type that arithmetic on it is done in. NULL if it is None. */
plait_value nn_optional(aten_lowering *l, const char *name);
plait_value nn_widened(aten_lowering *l, const char *name);
/* The same, for an op that does not promote: its dtype must be that of the argument `like`. */
plait_value nn_factor(aten_lowering *l, const char *name, const char *like);
plait_value nn_integers(aten_lowering *l, const char *name);

plait_value nn_zeros(aten_lowering *l, plait_value like, const plait_shape *shape);
/* The 0-d value of x's type that no other is below. */
plait_value nn_lowest(aten_lowering *l, plait_value x);
/* x where `keep` is true, and `number` elsewhere. */
plait_value nn_masked(aten_lowering *l, plait_value keep, plait_value x, double number);
plait_value nn_between(aten_lowering *l, plait_value low, plait_value x, plait_value high);
/* 0, 1, ... along dimension `dim` of `dims`. */
plait_value nn_counter(aten_lowering *l, plait_size length, int32_t dim, int32_t dims);

/* ---- views.c ---- */

plait_size nn_extent(aten_lowering *l, plait_value x, int32_t dim);
plait_value nn_move_dim(aten_lowering *l, plait_value x, int32_t from, int32_t to);
/* Swaps the last two dimensions. */
plait_value nn_transpose(aten_lowering *l, plait_value x);
/* Makes one dimension of first..end - 1, which is a new one of size 1 if there are none. */
plait_value nn_merge(aten_lowering *l, plait_value x, int32_t first, int32_t end);
/* Makes `count` dimensions of one. With none, it removes a dimension of size 1. */
plait_value nn_split(aten_lowering *l, plait_value x, int32_t dim, const plait_size *sizes,
                     int32_t count);
/* Makes two dimensions of one, the first of size `parts`. */
plait_value nn_divide(aten_lowering *l, plait_value x, int32_t dim, int64_t parts);
/* Part number `index` of a dimension that has `parts` equal ones. */
plait_value nn_part(aten_lowering *l, plait_value x, int32_t dim, int64_t index, int64_t parts);
/* Element `index` of a dimension, which goes away. */
plait_value nn_select(aten_lowering *l, plait_value x, int32_t dim, plait_size index);
plait_value nn_flip(aten_lowering *l, plait_value x, int32_t dim);
/* Elements start to start + length - 1 of a dimension, with `fill` for those that it lacks. */
plait_value nn_frame(aten_lowering *l, plait_value x, int32_t dim, plait_size start,
                     plait_size length, double fill);

/* Places along the last dimension of x. The first dimensions of `index` broadcast against x's
 * others, and the rest stand in for its last. */
aten_places nn_places_in_rows(aten_lowering *l, plait_value x, plait_value index);
plait_value nn_pick_in_rows(aten_lowering *l, plait_value x, plait_value index);

/* ---- product.c ---- */

/* x times the transposed weight, along x's last dimension. The bias may be NULL. */
plait_value nn_linear(aten_lowering *l, plait_value x, plait_value weight, plait_value bias);

/* ---- norm.c ---- */

plait_value nn_softmax(aten_lowering *l, plait_value x, int32_t dim);
/* x less its mean, over its deviation, with the node's `eps`. */
plait_value nn_standardize(aten_lowering *l, plait_value x, uint32_t reduced);

/* ---- attention.c ---- */

/* The operands of plait_build_attention, in any float type. The mask is NULL, or broadcasts. */
typedef struct nn_attention {
    plait_value query, key, value, mask;
    bool causal;
} nn_attention;

/* These use the node's `scale` if it has one. */
plait_value nn_attend(aten_lowering *l, const nn_attention *a);
/* What the softmax is taken of. */
plait_value nn_scores(aten_lowering *l, const nn_attention *a);

/* ---- resample.c ---- */

/* The cubic convolution kernel with parameter `a`, at distances that are not negative. */
plait_value nn_cubic(aten_lowering *l, plait_value distance, double a);

/* ---- loss.c ---- */

/* The values of a loss's argument `reduction`. */
enum { NN_REDUCE_NONE, NN_REDUCE_MEAN, NN_REDUCE_SUM };

#endif
