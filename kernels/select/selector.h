/* What the files of this folder share. */
#ifndef PLAIT_KERNELS_SELECTOR_H
#define PLAIT_KERNELS_SELECTOR_H

#include "graph/ir/build.h"

typedef struct select_traits {
    int32_t run;      /* the dimension that will be consecutive in memory, or -1 */
    plait_size seam;  /* the length of the pieces of `run`, if it joins several; or NULL */
    bool in_epilogue; /* it may be computed tile by tile, along with a product */
    bool varies;      /* from call to call, and not just with the weights */
} select_traits;

typedef struct known_traits {
    select_traits *traits; /* by node id */
    int32_t count;
} known_traits;

typedef struct selector {
    plait_graph *graph;
    const int64_t *symbols;
    int64_t lanes, panel;
    bool has_pairs;
    known_traits *known;
} selector;

static inline plait_size select_const(const selector *s, int64_t value) {
    return plait_size_const(s->graph->sizes, value);
}

static inline double select_estimate(const selector *s, plait_size size) {
    return plait_size_estimate(size, s->symbols);
}

/* traits.c */
select_traits select_traits_of(const selector *s, plait_value x);
int32_t select_port_run(const plait_port *port);

/* layout.c */
/* Splits dimension `dim` into `outer` by `inner`. */
plait_value select_split_dim(const selector *s, plait_value x, int32_t dim, plait_size outer,
                             plait_size inner);
/* Splits a dimension into blocks of `length`, and fills up the last. */
plait_value select_blocks(const selector *s, plait_value x, int32_t dim, int64_t length,
                          plait_value fill);
/* x in memory with dimension `run` consecutive. */
plait_value select_along(const selector *s, plait_value x, int32_t run);
/* A map in an epilogue has its other operands transposed to the way that its vectors run. */
plait_value select_map(const selector *s, plait_node node);
/* x, about to be stored with dimension `run` consecutive. An epilogue would write that one element
 * at a time if its vectors run another way, so x is then stored as it comes, and transposed. */
plait_value select_before_store(const selector *s, plait_value x, int32_t run);
/* As plait_build_store. */
plait_value select_store(const selector *s, plait_value x, bool loose);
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
