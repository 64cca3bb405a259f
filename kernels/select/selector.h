/* What the files of this folder share. */
#ifndef PLAIT_KERNELS_SELECTOR_H
#define PLAIT_KERNELS_SELECTOR_H

#include "graph/ir/build.h"

typedef struct selector {
    plait_graph *graph;
    const int64_t *symbols;
    int64_t lanes, panel;
} selector;

static inline plait_size select_const(const selector *s, int64_t value) {
    return plait_size_const(s->graph->sizes, value);
}

/* layout.c */
plait_value select_move_dim(const selector *s, plait_value x, int32_t from, int32_t to);
/* Splits dimension `dim` into `outer` by `inner`. */
plait_value select_split_dim(const selector *s, plait_value x, int32_t dim, plait_size outer,
                             plait_size inner);
/* Splits a dimension into blocks of `length`, and fills up the last. */
plait_value select_blocks(const selector *s, plait_value x, int32_t dim, int64_t length,
                          plait_value fill);
/* The dimension along which x will probably be consecutive. The fuser decides. */
int32_t select_guess_innermost(const selector *s, plait_value x);
/* x in memory with its last dimension consecutive. What is repeated is stored only once. */
plait_value select_in_memory(const selector *s, plait_value x);

/* product.c */
/* [batch..., depth..., N] as [batch..., panel, depth..., column of the panel]. */
plait_value select_pack(const selector *s, plait_value b, int32_t batch_dims);
plait_value select_matmul(const selector *s, plait_value a, plait_value b);

/* conv.c */
plait_value select_conv(const selector *s, const plait_node *node);

/* sort.c */
plait_value select_sort(const selector *s, const plait_node *node);

/* fold.c */
plait_value select_fold(const selector *s, plait_function function, plait_value x,
                        uint32_t reduced);

#endif
