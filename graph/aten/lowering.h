/* What the lowering of an op works with. Private to this folder.
 *
 * Like the builders, these record the first failure in the graph and go on with harmless values,
 * so a lowering is straight-line code. It must reach into a value only through aten_shape and
 * aten_dtype, since any value may be NULL. */
#ifndef PLAIT_GRAPH_ATEN_LOWERING_H
#define PLAIT_GRAPH_ATEN_LOWERING_H

#include "graph/capture/capture.h"
#include "graph/ir/build.h"

enum { ATEN_MAX_RESULTS = 5 };

typedef struct aten_lowering {
    plait_graph *graph;
    plait_sizes *sizes;
    const plait_aten_node *node;
    const plait_value *operands;    /* by tensor number */
    const plait_tensor_type *types; /* of the node's results */
    plait_value *results;           /* with room for at least ATEN_MAX_RESULTS */
    int32_t variant;                /* from the op's row */
    /* Of the first result that is used. PyTorch's type promotion has already chosen the dtype. */
    plait_dtype dtype;
    plait_shape shape;
} aten_lowering;

/* `lower` returns the first result, and stores any others. A float16 or bfloat16 result may be left
 * as float32. */
typedef struct aten_op {
    const char *name; /* with "aten." left off */
    plait_value (*lower)(aten_lowering *l);
    int32_t variant; /* tells apart the ops that share a function */
} aten_op;

/* One table for each family, ended by a row without a name. */
extern const aten_op aten_pointwise_ops[], aten_activation_ops[], aten_view_ops[], aten_join_ops[],
    aten_constructor_ops[], aten_reduction_ops[], aten_norm_ops[], aten_index_ops[],
    aten_product_ops[];
extern const aten_op aten_comparison_ops[], aten_elementary_ops[], aten_special_ops[],
    aten_bits_ops[], aten_distance_ops[], aten_histogram_ops[], aten_trilinear_ops[];
extern const aten_op aten_scatter_ops[], aten_sort_ops[], aten_quantized_ops[];
extern const aten_op aten_random_ops[], aten_strided_ops[], aten_grouped_ops[];
extern const aten_op aten_convolution_ops[], aten_unfold_ops[], aten_average_pool_ops[],
    aten_max_pool_ops[], aten_padding_ops[], aten_resample_ops[], aten_area_ops[],
    aten_grid_sample_ops[], aten_attention_ops[], aten_transformer_ops[], aten_loss_ops[],
    aten_ctc_ops[], aten_margin_loss_ops[], aten_embedding_bag_ops[], aten_recurrent_ops[];

/* Declines the node, and returns NULL. */
plait_value aten_refuse(aten_lowering *l, const char *reason);
/* Whether anything uses result number `index`. */
bool aten_wants(const aten_lowering *l, int32_t index);

/* ---- arguments.c: the node's arguments, by their names in its schema ---- */

/* One that the node lacks is None. */
const plait_argument *aten_argument(const aten_lowering *l, const char *name);
bool aten_given(const aten_lowering *l, const char *name);
plait_value aten_tensor(aten_lowering *l, const char *name);
/* A tensor or a number, promoted to `dtype` and then widened for arithmetic. A number that an
 * integer type cannot hold is refused where PyTorch's conversion would raise. */
plait_value aten_operand(aten_lowering *l, const char *name, plait_dtype dtype);
/* The same, but a number is treated as a tensor would be: it wraps, or is rounded to 16 bits. */
plait_value aten_rounded_operand(aten_lowering *l, const char *name, plait_dtype dtype);
/* The operand `self`, promoted to the result's type. */
plait_value aten_self(aten_lowering *l);
/* -1 for a number below all that an integer `dtype` holds, 1 for one above, and otherwise 0. */
int32_t aten_overflow(const aten_lowering *l, const char *name, plait_dtype dtype);
/* The type in which PyTorch compares two arguments. */
plait_dtype aten_common_dtype(aten_lowering *l, const char *first, const char *second);
int64_t aten_integer(aten_lowering *l, const char *name);
/* A bool; None is false. */
bool aten_flag(aten_lowering *l, const char *name);
double aten_real(aten_lowering *l, const char *name);
/* Whether an argument is this number, or this text. */
bool aten_is_number(const aten_lowering *l, const char *name, double number);
bool aten_is_text(const aten_lowering *l, const char *name, const char *text);
/* A list, whose `count` is 0 for None. */
const plait_argument *aten_list(aten_lowering *l, const char *name);
/* Item `index` of a list of small integers that are not negative. A single item stands for all. */
int64_t aten_setting(aten_lowering *l, const char *name, int32_t index);
/* A dimension of `x`, counted from the front. */
int32_t aten_dim(aten_lowering *l, const char *name, plait_value x);
/* A bit for each dimension of `x` in an integer or a list; none for None. */
uint32_t aten_dims(aten_lowering *l, const char *name, plait_value x);

/* The same for an argument or a list's item that is already in hand. */
plait_value aten_as_tensor(aten_lowering *l, const plait_argument *argument);
double aten_as_real(aten_lowering *l, const plait_argument *argument);
plait_size aten_as_size(aten_lowering *l, const plait_argument *argument);
int32_t aten_as_dim(aten_lowering *l, const plait_argument *argument, plait_value x);

/* ---- values.c: builders that broadcast ---- */

/* Sizes past the last dimension are 1, so a 0-d tensor has a dimension 0, as in PyTorch. */
plait_shape aten_shape(aten_lowering *l, plait_value x);
plait_dtype aten_dtype(plait_value x);
plait_size aten_const(aten_lowering *l, int64_t value);
/* A 0-d constant, or size, with the type of `like`. */
plait_value aten_number(aten_lowering *l, plait_value like, double value);
plait_value aten_size(aten_lowering *l, plait_value like, plait_size size);

plait_value aten_cast(aten_lowering *l, plait_value x, plait_dtype dtype);
/* x in the type that arithmetic on it is done in. */
plait_value aten_widen(aten_lowering *l, plait_value x);
/* x rounded to `dtype`, and widened again. */
plait_value aten_rounded(aten_lowering *l, plait_value x, plait_dtype dtype);
plait_value aten_unary(aten_lowering *l, plait_function function, plait_value x);
plait_value aten_binary(aten_lowering *l, plait_function function, plait_value a, plait_value b);
plait_value aten_with_number(aten_lowering *l, plait_function function, plait_value a, double b);
plait_value aten_where(aten_lowering *l, plait_value condition, plait_value yes, plait_value no);
plait_value aten_reciprocal(aten_lowering *l, plait_value x);
plait_value aten_is_nan(aten_lowering *l, plait_value x);
plait_value aten_is_infinite(aten_lowering *l, plait_value x);

static inline plait_value aten_add(aten_lowering *l, plait_value a, plait_value b) {
    return aten_binary(l, PLAIT_FN_ADD, a, b);
}

static inline plait_value aten_sub(aten_lowering *l, plait_value a, plait_value b) {
    return aten_binary(l, PLAIT_FN_SUB, a, b);
}

static inline plait_value aten_mul(aten_lowering *l, plait_value a, plait_value b) {
    return aten_binary(l, PLAIT_FN_MUL, a, b);
}

static inline plait_value aten_div(aten_lowering *l, plait_value a, plait_value b) {
    return aten_binary(l, PLAIT_FN_DIV, a, b);
}

/* The shape that both broadcast to. */
plait_shape aten_common_shape(aten_lowering *l, const plait_shape *a, const plait_shape *b);
/* x with dimensions of size 1 around its own, which start at `dim` of `dims`. */
plait_value aten_place(aten_lowering *l, plait_value x, int32_t dim, int32_t dims);
/* 0, 1, ... along dimension `dim` of `x`, ready to broadcast against it. */
plait_value aten_positions(aten_lowering *l, plait_value x, int32_t dim);
/* The same as int32, which is twice as fast, where that is sure to hold them. */
plait_value aten_narrow_positions(aten_lowering *l, plait_value x, int32_t dim);
/* x under the shape of result number `index`, or NULL if that is not used. */
plait_value aten_as_result(aten_lowering *l, plait_value x, int32_t index);

/* ---- Shared between families ---- */

/* A bit for each of the dimensions first..end - 1. */
static inline uint32_t aten_span(int32_t first, int32_t end) {
    return first < 0 || first > end ? 0 : (1U << end) - (1U << first);
}

/* A lowering: the row's variant is a function of `self` and, if it takes two operands, `other`. */
plait_value aten_map_self(aten_lowering *l);
plait_value aten_sigmoid(aten_lowering *l, plait_value x);
/* The exact form, unless the node's `approximate` is "tanh". */
plait_value aten_gelu(aten_lowering *l, plait_value x);
/* `self`, held between the arguments of these names, of which either may be None. */
plait_value aten_clamp(aten_lowering *l, const char *low, const char *high);
/* By products or a root, where those will do. */
plait_value aten_power(aten_lowering *l, plait_value x, double exponent);
/* x with the dimensions of the int64 `index` in place of `dim`. Nothing checks the index. */
plait_value aten_pick(aten_lowering *l, plait_value x, int32_t dim, plait_value index);

/* These keep the `reduced` dimensions, with size 1. */
plait_value aten_reduce(aten_lowering *l, plait_function function, plait_value x, uint32_t reduced);
plait_value aten_mean(aten_lowering *l, plait_value x, uint32_t reduced);
plait_value aten_norm(aten_lowering *l, plait_value x, double order, uint32_t reduced);
plait_size aten_reduced_count(aten_lowering *l, plait_value x, uint32_t reduced);

/* For each element of x, how many in the matching row of `sorted` are below it or, if `right`, not
 * above. */
plait_value aten_bisect(aten_lowering *l, plait_value sorted, plait_value x, bool right);

/* The part of a dimension that a slice covers, from the node's arguments `start` and `step`. */
typedef struct aten_range {
    plait_size start, length, step;
} aten_range;

aten_range aten_slice_range(aten_lowering *l, plait_size extent, plait_size length);
/* The diagonal of x that the node's `offset`, `dim1` and `dim2` name. */
typedef struct aten_diagonal {
    int32_t dim[2];
    plait_size start[2];
} aten_diagonal;

aten_diagonal aten_find_diagonal(aten_lowering *l, plait_value x);
/* The argument `name` as a position: a negative one counts from the end. */
plait_size aten_position(aten_lowering *l, const char *name, plait_size extent);

#endif
