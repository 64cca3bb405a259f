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

static inline plait_value select_combine(const selector *s, plait_function function, plait_value a,
                                         plait_value b, const plait_shape *shape) {
    a = plait_build_broadcast(s->graph, a, shape);
    return plait_build_binary(s->graph, function, a, plait_build_broadcast(s->graph, b, shape));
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

/* codes.c */
/* A value as (codes - zero) * scale. All have its shape. Without codes it has no such form. */
typedef struct select_codes {
    plait_value codes;       /* int8 or uint8 */
    plait_value zero, scale; /* float32; either may be NULL */
    bool is_rounded;         /* to bfloat16, at the end */
} select_codes;

select_codes select_find_codes(const selector *s, plait_value x);
/* uint8 less 128 as int8, or the reverse. */
plait_value select_flip_sign(const selector *s, plait_value codes);
/* The same view of the bfloat16 that x was widened from, or NULL. */
plait_value select_find_narrow(const selector *s, plait_value x);
/* That, if the CPU multiplies pairs of them. */
plait_value select_find_pairs(const selector *s, plait_value x);
/* The length of the aligned blocks along `dim` in which x is known to stay the same. */
plait_size select_find_repeats(const selector *s, plait_value x, int32_t dim);

/* integer.c: a matmul or a convolution of quantized operands; NULL for any other. */
plait_value select_in_integers(const selector *s, const plait_node *node);

/* pack.c. A word is 32 bits of a product's operand: a float32, or a pair or a quad along k. */
/* x with zeros added to `dim`, up to a multiple of `unit`. */
plait_value select_fill_up(const selector *s, plait_value x, int32_t dim, int64_t unit);
plait_value select_whole_words(const selector *s, plait_value x, int32_t dim);
/* x in memory, as words along its last dimension. */
plait_value select_store_words(const selector *s, plait_value x);
/* [batch..., depth..., N] as [batch..., panel, depth..., column of the panel]. The last of the
 * depths counts words, and the elements of a narrow one follow as one more dimension. */
plait_value select_pack(const selector *s, plait_value b, int32_t batch_dims);
/* The zero points of quads, which broadcast to `shape`, as runtime/tiled.h has them. */
plait_value select_pack_zeros(const selector *s, plait_value zeros, const plait_shape *shape);
/* Makes a matrix of weights operands 1 and 2 of `node`, if it has codes that a driver can read. */
bool select_pack_codes(const selector *s, select_codes b, plait_node *node, plait_value *args);

/* product.c and conv.c. With uint8 by int8 the result is int32, and `zeros` is NULL or the int32
 * zero points of operand 1, with size 1 in the dimensions that are summed. */
plait_value select_matmul(const selector *s, plait_value a, plait_value b, plait_value zeros);
plait_value select_conv(const selector *s, const plait_node *node, plait_value zeros);
/* Whether the convolution suits words of that many channels. */
bool select_conv_takes_words(const selector *s, const plait_node *node, int64_t channels);

/* attention.c */
plait_value select_attention(const selector *s, plait_node node);

/* sort.c */
plait_value select_sort(const selector *s, const plait_node *node);

/* fold.c */
plait_value select_fold(const selector *s, plait_function function, plait_value x,
                        uint32_t reduced);

#endif
