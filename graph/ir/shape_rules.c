/* What each primitive accepts, and the type and shape of its result. Whatever passes these rules
 * and the conditions they record keeps a kernel inside its buffers. */
#include "graph/ir/rules.h"

static bool expect(plait_graph *graph, const plait_node *node, bool holds, const char *what) {
    if (!holds)
        plait_graph_fail(graph, PLAIT_INVALID, "%s needs %s", plait_primitives[node->op].name,
                         what);
    return holds;
}

static bool expect_dim(plait_graph *graph, const plait_node *node) {
    int32_t dim = node->attrs.dim;
    return expect(graph, node, dim >= 0 && dim < node->args[0]->shape.dims,
                  "a dimension that its operand has");
}

/* Equal in every dimension but `except`. */
static bool expect_shape(plait_graph *graph, const plait_node *node, const plait_shape *a,
                         const plait_shape *b, int32_t except) {
    if (!expect(graph, node, a->dims == b->dims, "operands with the same number of dimensions"))
        return false;
    for (int32_t d = 0; d < a->dims; d++)
        if (d != except && !plait_graph_require_equal(graph, a->at[d], b->at[d], "operand sizes"))
            return false;
    return true;
}

static bool expect_function(plait_graph *graph, const plait_node *node, plait_dtype dtype) {
    const plait_function_traits *function = &plait_functions[node->attrs.function];
    bool selects = node->attrs.function == PLAIT_FN_WHERE || node->attrs.function == PLAIT_FN_LAST;
    if ((function->categories & (1 << plait_dtypes[dtype].category)) &&
        (node->attrs.function != PLAIT_FN_RANDOM || dtype == PLAIT_I64) &&
        (selects || plait_dtypes[dtype].compute == dtype))
        return true;
    plait_graph_fail(graph, PLAIT_UNSUPPORTED, "%s does not take %s", function->name,
                     plait_dtypes[dtype].name);
    return false;
}

static bool expect_fold(plait_graph *graph, const plait_node *node) {
    plait_function fn = node->attrs.function;
    bool known = fn == PLAIT_FN_ADD || fn == PLAIT_FN_MUL || fn == PLAIT_FN_MAX ||
                 fn == PLAIT_FN_MIN || (fn == PLAIT_FN_LOGADDEXP && node->op == PLAIT_OP_SCAN);
    return expect(graph, node, known, "add, mul, max or min") &&
           expect_function(graph, node, node->dtype);
}

/* A bit for each type that a tiled primitive takes. */
enum {
    SINGLES = 1 << PLAIT_F32,
    FLOATS = SINGLES | 1 << PLAIT_F64,
    NUMBERS =
        FLOATS | 1 << PLAIT_U8 | 1 << PLAIT_I8 | 1 << PLAIT_I16 | 1 << PLAIT_I32 | 1 << PLAIT_I64,
};

static bool expect_operands(plait_graph *graph, plait_node *node, uint32_t dtypes) {
    node->dtype = node->args[0]->dtype;
    for (int32_t i = 0; i < node->arg_count; i++) {
        plait_dtype dtype = node->args[i]->dtype;
        if (dtype != node->dtype || !(dtypes >> dtype & 1)) {
            plait_graph_fail(graph, PLAIT_UNSUPPORTED, "%s does not take %s",
                             plait_primitives[node->op].name, plait_dtypes[dtype].name);
            return false;
        }
    }
    return true;
}

/* Elements first + i * step, for i < count, lie inside the extent. */
static bool expect_inside(plait_graph *graph, plait_size first, plait_size count, int64_t step,
                          plait_size extent) {
    plait_sizes *sizes = graph->sizes;
    plait_size zero = plait_size_const(sizes, 0);
    plait_size last = plait_size_add(sizes, first, plait_size_affine(sizes, count, step, -step));
    plait_size ends[] = {
        step < 0 ? last : first,
        plait_size_sub(sizes, plait_size_affine(sizes, extent, 1, -1), step < 0 ? first : last)};
    /* An empty range lies inside anything. */
    plait_size if_empty = plait_size_affine(sizes, count, -1, 0);
    for (int32_t i = 0; i < 2; i++)
        if (!plait_graph_require_at_most(graph, zero, plait_size_max(sizes, ends[i], if_empty),
                                         "the room left by a slice"))
            return false;
    return true;
}

bool plait_shape_given(plait_graph *graph, plait_node *node) {
    (void)graph;
    (void)node;
    return true;
}

bool plait_shape_same(plait_graph *graph, plait_node *node) {
    (void)graph;
    node->dtype = node->args[0]->dtype;
    node->shape = node->args[0]->shape;
    return true;
}

bool plait_shape_map(plait_graph *graph, plait_node *node) {
    const plait_function_traits *function = &plait_functions[node->attrs.function];
    if (!expect(graph, node, node->arg_count == function->operands, "another number of operands"))
        return false;
    plait_dtype dtype = node->args[node->arg_count - 1]->dtype;
    node->shape = node->args[0]->shape;
    node->dtype = function->gives_bool ? PLAIT_BOOL : dtype;
    for (int32_t i = 0; i < node->arg_count; i++) {
        bool is_condition = node->attrs.function == PLAIT_FN_WHERE && i == 0;
        if (!expect(graph, node, node->args[i]->dtype == (is_condition ? PLAIT_BOOL : dtype),
                    "operands of one type") ||
            !expect_shape(graph, node, &node->shape, &node->args[i]->shape, -1))
            return false;
    }
    return expect_function(graph, node, dtype);
}

bool plait_shape_cast(plait_graph *graph, plait_node *node) {
    plait_dtype from = node->args[0]->dtype, to = node->dtype;
    bool same_bits = plait_dtypes[from].bytes == plait_dtypes[to].bytes && from != PLAIT_BOOL &&
                     to != PLAIT_BOOL;
    node->shape = node->args[0]->shape;
    return expect(graph, node, !node->attrs.integer || same_bits, "numbers of the same width");
}

bool plait_shape_reshape(plait_graph *graph, plait_node *node) {
    node->dtype = node->args[0]->dtype;
    return plait_graph_require_equal(graph, plait_shape_count(graph->sizes, &node->args[0]->shape),
                                     plait_shape_count(graph->sizes, &node->shape),
                                     "the element counts of a reshape");
}

bool plait_shape_permute(plait_graph *graph, plait_node *node) {
    plait_shape_same(graph, node);
    uint32_t seen = 0;
    for (int32_t d = 0; d < node->shape.dims; d++) {
        int32_t from = node->attrs.order[d];
        if (!expect(graph, node, from >= 0 && from < node->shape.dims && !(seen >> from & 1),
                    "each dimension once"))
            return false;
        seen |= 1U << from;
        node->shape.at[d] = node->args[0]->shape.at[from];
    }
    return true;
}

bool plait_shape_broadcast(plait_graph *graph, plait_node *node) {
    const plait_shape *from = &node->args[0]->shape;
    node->dtype = node->args[0]->dtype;
    if (!expect(graph, node, from->dims == node->shape.dims, "no fewer dimensions than it had"))
        return false;
    for (int32_t d = 0; d < from->dims; d++)
        if (!plait_size_is(from->at[d], 1) &&
            !plait_graph_require_equal(graph, from->at[d], node->shape.at[d], "broadcast sizes"))
            return false;
    return true;
}

/* The prototype gives the length as its own size in the dimension. */
bool plait_shape_slice(plait_graph *graph, plait_node *node) {
    if (!expect_dim(graph, node) ||
        !expect(graph, node, node->attrs.step != 0 && node->attrs.step != INT64_MIN, "a step"))
        return false;
    int32_t dim = node->attrs.dim;
    plait_size length = node->shape.at[dim];
    plait_shape_same(graph, node);
    node->shape.at[dim] = length;
    return expect_inside(graph, node->attrs.start, length, node->attrs.step,
                         node->args[0]->shape.at[dim]);
}

bool plait_shape_window(plait_graph *graph, plait_node *node) {
    const plait_attrs *attrs = &node->attrs;
    if (!expect_dim(graph, node) ||
        !expect(graph, node, attrs->step > 0 && attrs->dilation > 0, "positive steps"))
        return false;
    int32_t last = node->args[0]->shape.dims;
    plait_size count = node->shape.at[attrs->dim], length = node->shape.at[last];
    plait_shape_same(graph, node);
    node->shape.at[attrs->dim] = count;
    node->shape.at[node->shape.dims++] = length;
    plait_size reach = plait_size_affine(graph->sizes, length, attrs->dilation, -attrs->dilation);
    plait_size room = plait_size_sub(graph->sizes, node->args[0]->shape.at[attrs->dim], reach);
    return expect_inside(graph, plait_size_const(graph->sizes, 0), count, attrs->step, room);
}

bool plait_shape_pad(plait_graph *graph, plait_node *node) {
    plait_value x = node->args[0], fill = node->args[1];
    if (!expect_dim(graph, node) ||
        !expect(graph, node, fill->shape.dims == 0 && fill->dtype == x->dtype,
                "a 0-d fill of its operand's type"))
        return false;
    int32_t dim = node->attrs.dim;
    plait_size length = node->shape.at[dim], before = node->attrs.start;
    plait_shape_same(graph, node);
    node->shape.at[dim] = length;
    return plait_graph_require_at_most(graph, plait_size_const(graph->sizes, 0), before,
                                       "padding") &&
           plait_graph_require_at_most(
               graph, plait_size_add(graph->sizes, before, x->shape.at[dim]), length, "padding");
}

bool plait_shape_concat(plait_graph *graph, plait_node *node) {
    if (!expect(graph, node, node->arg_count > 0, "an operand") || !expect_dim(graph, node))
        return false;
    int32_t dim = node->attrs.dim;
    plait_shape_same(graph, node);
    for (int32_t i = 1; i < node->arg_count; i++) {
        plait_value part = node->args[i];
        if (!expect(graph, node, part->dtype == node->dtype, "operands of one type") ||
            !expect_shape(graph, node, &node->shape, &part->shape, dim))
            return false;
        node->shape.at[dim] =
            plait_size_add(graph->sizes, node->shape.at[dim], part->shape.at[dim]);
    }
    return true;
}

/* Operands from `first` on are indices into operand 0, which have the shape `places`. */
static bool expect_places(plait_graph *graph, const plait_node *node, const plait_shape *places,
                          int32_t first) {
    const plait_shape *data = &node->args[0]->shape;
    for (int32_t i = first; i < node->arg_count; i++)
        if (!expect(graph, node, node->args[i]->dtype == PLAIT_I64, "int64 indices") ||
            !expect_shape(graph, node, places, &node->args[i]->shape, -1))
            return false;
    int32_t indexed = 0;
    for (int32_t d = 0; d < data->dims; d++) {
        int32_t from = node->attrs.order[d];
        indexed += from == -1;
        if (!expect(graph, node, from >= -1 && from < places->dims, "dimensions that exist"))
            return false;
        if (from >= 0 && node->op == PLAIT_OP_GATHER)
            plait_graph_require_equal(graph, data->at[d], places->at[from], "gathered sizes");
        else if (from >= 0)
            plait_graph_require_at_most(graph, places->at[from], data->at[d], "scattered sizes");
    }
    return expect(graph, node, indexed == node->arg_count - first,
                  "an index for each dimension named");
}

bool plait_shape_gather(plait_graph *graph, plait_node *node) {
    if (!expect(graph, node, node->arg_count > 1, "an index"))
        return false;
    node->dtype = node->args[0]->dtype;
    node->shape = node->args[1]->shape;
    return expect_places(graph, node, &node->shape, 1);
}

bool plait_shape_scatter(plait_graph *graph, plait_node *node) {
    plait_shape_same(graph, node);
    return expect(graph, node, node->args[1]->dtype == node->dtype, "operands of one type") &&
           (node->attrs.function == PLAIT_FN_LAST || expect_fold(graph, node)) &&
           expect_places(graph, node, &node->args[1]->shape, 2);
}

bool plait_shape_reduce(plait_graph *graph, plait_node *node) {
    plait_shape_same(graph, node);
    for (int32_t d = 0; d < node->shape.dims; d++)
        if (node->attrs.reduced >> d & 1)
            node->shape.at[d] = plait_size_const(graph->sizes, 1);
    return expect(graph, node, node->attrs.reduced >> node->shape.dims == 0,
                  "dimensions that exist") &&
           expect_fold(graph, node);
}

bool plait_shape_scan(plait_graph *graph, plait_node *node) {
    return plait_shape_same(graph, node) && expect_dim(graph, node) && expect_fold(graph, node);
}

/* The prototype gives the count as its own last size. */
bool plait_shape_sort(plait_graph *graph, plait_node *node) {
    const plait_shape *x = &node->args[0]->shape;
    plait_size count = node->shape.at[node->attrs.dim];
    node->dtype = PLAIT_I64;
    node->shape = *x;
    node->shape.at[node->attrs.dim] = count;
    return plait_graph_require_at_most(graph, count, x->at[node->attrs.dim],
                                       "the number of elements to select");
}

bool plait_shape_step(plait_graph *graph, plait_node *node) {
    return plait_graph_require_at_most(graph, plait_size_const(graph->sizes, 0), node->attrs.start,
                                       "the trips of a loop");
}

bool plait_shape_carry(plait_graph *graph, plait_node *node) {
    return plait_shape_same(graph, node) &&
           expect(graph, node, node->args[1]->op == PLAIT_OP_STEP && !node->args[0]->loop,
                  "a step, and a value from outside its loop") &&
           expect(graph, node, node->shape.dims < PLAIT_MAX_DIMS, "fewer dimensions");
}

/* The operands are the carries, and then what each trip leaves for them. */
bool plait_shape_loop(plait_graph *graph, plait_node *node) {
    int32_t count = node->arg_count / 2;
    for (int32_t i = 0; i < count; i++) {
        plait_value carry = node->args[i], next = node->args[count + i];
        if (!expect(graph, node, carry->op == PLAIT_OP_CARRY && carry->dtype == next->dtype,
                    "carries that keep their type") ||
            !expect_shape(graph, node, &carry->shape, &next->shape, -1))
            return false;
    }
    return expect(graph, node, count > 0, "a carry");
}

bool plait_shape_history(plait_graph *graph, plait_node *node) {
    plait_value carry = node->args[0]->args[node->attrs.index];
    node->dtype = carry->dtype;
    node->shape.dims = carry->shape.dims + 1;
    node->shape.at[0] = plait_size_affine(graph->sizes, carry->loop->attrs.start, 1, 1);
    for (int32_t d = 0; d < carry->shape.dims; d++)
        node->shape.at[d + 1] = carry->shape.at[d];
    return true;
}

/* A node with a packed operand was validated before it was packed, and brings its shape. */
bool plait_shape_matmul(plait_graph *graph, plait_node *node) {
    if (node->attrs.panel)
        return true;
    plait_shape a = node->args[0]->shape, b = node->args[1]->shape;
    if (!expect_operands(graph, node, NUMBERS) ||
        !expect(graph, node, a.dims >= 2 && a.dims == b.dims, "matrices with the same batch"))
        return false;
    int32_t rows = a.dims - 2, columns = a.dims - 1;
    node->shape = a;
    node->shape.at[columns] = b.at[columns];
    plait_size depth_a = a.at[columns], depth_b = b.at[rows];
    a.dims = b.dims = rows;
    return plait_graph_require_equal(graph, depth_a, depth_b, "the inner sizes of a matmul") &&
           expect_shape(graph, node, &a, &b, -1);
}

static bool shape_conv_dim(plait_graph *graph, plait_node *node, int32_t spatial) {
    plait_sizes *sizes = graph->sizes;
    const plait_conv_geometry *conv = &node->attrs.conv;
    int64_t stride = conv->stride[spatial], padding = conv->padding[spatial];
    int64_t dilation = conv->dilation[spatial];
    plait_size taps = node->args[1]->shape.at[2 + spatial];
    if (!expect(graph, node, stride > 0 && dilation > 0 && padding >= 0 && padding < INT32_MAX,
                "positive strides and dilations, and padding that is not negative") ||
        !plait_graph_require_at_most(graph, plait_size_const(sizes, 1), taps, "the kernel size"))
        return false;
    plait_size padded = plait_size_affine(sizes, node->shape.at[2 + spatial], 1, 2 * padding);
    plait_size span = plait_size_affine(sizes, taps, dilation, 1 - dilation);
    plait_size steps =
        plait_size_div(sizes, plait_size_sub(sizes, padded, span), plait_size_const(sizes, stride));
    node->shape.at[2 + spatial] = plait_size_affine(sizes, steps, 1, 1);
    return plait_graph_require_at_most(graph, span, padded, "the kernel and input sizes");
}

bool plait_shape_conv(plait_graph *graph, plait_node *node) {
    if (node->attrs.panel)
        return true;
    plait_sizes *sizes = graph->sizes;
    const plait_shape *x = &node->args[0]->shape, *weight = &node->args[1]->shape;
    int64_t groups = node->attrs.conv.groups;
    if (!expect_operands(graph, node, FLOATS) ||
        !expect(graph, node,
                x->dims > 2 && x->dims <= 2 + PLAIT_MAX_SPATIAL_DIMS && weight->dims == x->dims,
                "1 to 3 spatial dimensions") ||
        !expect(graph, node, groups > 0, "a group"))
        return false;
    node->shape = *x;
    node->shape.at[1] = weight->at[0];
    for (int32_t spatial = 0; spatial < x->dims - 2; spatial++)
        if (!shape_conv_dim(graph, node, spatial))
            return false;
    plait_size left_over = plait_size_mod(sizes, weight->at[0], plait_size_const(sizes, groups));
    return plait_graph_require_equal(graph, plait_size_affine(sizes, weight->at[1], groups, 0),
                                     x->at[1], "the input channels") &&
           plait_graph_require_equal(graph, left_over, plait_size_const(sizes, 0),
                                     "output channels outside any group");
}

bool plait_shape_attention(plait_graph *graph, plait_node *node) {
    if (node->attrs.panel)
        return true;
    if (!expect_operands(graph, node, SINGLES))
        return false;
    for (int32_t i = 0; i < node->arg_count; i++)
        if (!expect(graph, node, node->args[i]->shape.dims == 4, "4-d operands"))
            return false;
    const plait_shape *q = &node->args[0]->shape, *k = &node->args[1]->shape;
    const plait_shape *v = &node->args[2]->shape;
    plait_shape scores = *q;
    scores.at[3] = k->at[2];
    node->shape = *q;
    node->shape.at[3] = v->at[3];
    plait_size left_over = q->at[1] == k->at[1] ? plait_size_const(graph->sizes, 0)
                                                : plait_size_mod(graph->sizes, q->at[1], k->at[1]);
    return expect_shape(graph, node, k, v, 3) &&
           plait_graph_require_equal(graph, q->at[0], k->at[0], "the batches of attention") &&
           plait_graph_require_equal(graph, q->at[3], k->at[3], "the widths of queries and keys") &&
           plait_graph_require_equal(graph, left_over, plait_size_const(graph->sizes, 0),
                                     "query heads without a key head") &&
           (node->arg_count == 3 || expect_shape(graph, node, &scores, &node->args[3]->shape, -1));
}

bool plait_shape_check(plait_graph *graph, plait_node *node) {
    plait_shape_same(graph, node);
    return expect(graph, node, node->dtype == PLAIT_BOOL && node->args[1]->dtype == PLAIT_I64,
                  "a bool and an int64") &&
           expect_shape(graph, node, &node->shape, &node->args[1]->shape, -1);
}
