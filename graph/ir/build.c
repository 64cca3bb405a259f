#include "graph/ir/build.h"

#include "graph/ir/primitive.h"

#include <math.h>
#include <string.h>

static plait_value add(plait_graph *graph, plait_node node, const plait_value *args,
                       int32_t count) {
    node.args = args;
    node.arg_count = count;
    return plait_graph_add(graph, &node);
}

static plait_value fail_dims(plait_graph *graph) {
    return plait_graph_fail(graph, PLAIT_UNSUPPORTED, "a value has more than %d dimensions",
                            PLAIT_MAX_DIMS);
}

static bool has_dim(plait_graph *graph, plait_value x, int32_t dim) {
    if (x && dim >= 0 && dim < x->shape.dims)
        return true;
    plait_graph_fail(graph, PLAIT_INVALID, "an operand has no dimension %d", dim);
    return false;
}

static bool holds(plait_dtype dtype, int64_t value) {
    return value >= plait_fold_identity(PLAIT_FN_MAX, dtype).integer &&
           value <= plait_fold_identity(PLAIT_FN_MIN, dtype).integer;
}

plait_value plait_build_real(plait_graph *graph, plait_dtype dtype, double value) {
    if (plait_dtypes[dtype].category == PLAIT_CATEGORY_INTEGER && fabs(value) < 0x1p62 &&
        value == trunc(value) && holds(dtype, (int64_t)value))
        return plait_build_integer(graph, dtype, (int64_t)value);
    bool direct = dtype == PLAIT_F32 || dtype == PLAIT_F64;
    plait_node node = {.op = PLAIT_OP_CONSTANT, .dtype = direct ? dtype : PLAIT_F64};
    node.attrs.real = dtype == PLAIT_F32 ? (float)value : value;
    return plait_build_cast(graph, add(graph, node, NULL, 0), dtype);
}

plait_value plait_build_integer(plait_graph *graph, plait_dtype dtype, int64_t value) {
    if (plait_dtype_is_float(dtype))
        return plait_build_real(graph, dtype, dtype == PLAIT_F64 ? (double)value : (float)value);
    bool direct = dtype == PLAIT_BOOL || holds(dtype, value);
    plait_node node = {.op = PLAIT_OP_CONSTANT, .dtype = direct ? dtype : PLAIT_I64};
    node.attrs.integer = dtype == PLAIT_BOOL ? value != 0 : value;
    return plait_build_cast(graph, add(graph, node, NULL, 0), dtype);
}

plait_value plait_build_identity(plait_graph *graph, plait_function function, plait_dtype dtype) {
    plait_node identity = {
        .op = PLAIT_OP_CONSTANT, .dtype = dtype, .attrs = plait_fold_identity(function, dtype)};
    return plait_graph_add(graph, &identity);
}

plait_value plait_build_size(plait_graph *graph, plait_size size) {
    if (plait_size_is_const(size))
        return plait_build_integer(graph, PLAIT_I64, size->constant);
    plait_node node = {.op = PLAIT_OP_SIZE, .dtype = PLAIT_I64, .attrs.start = size};
    return add(graph, node, NULL, 0);
}

plait_value plait_build_iota(plait_graph *graph, plait_size length) {
    plait_node node = {.op = PLAIT_OP_IOTA, .dtype = PLAIT_I64, .shape = {1, {length}}};
    return add(graph, node, NULL, 0);
}

plait_value plait_build_unary(plait_graph *graph, plait_function function, plait_value x) {
    return add(graph, (plait_node){.op = PLAIT_OP_MAP, .attrs.function = function}, &x, 1);
}

plait_value plait_build_binary(plait_graph *graph, plait_function function, plait_value a,
                               plait_value b) {
    plait_node node = {.op = PLAIT_OP_MAP, .attrs.function = function};
    return add(graph, node, (plait_value[]){a, b}, 2);
}

plait_value plait_build_where(plait_graph *graph, plait_value condition, plait_value yes,
                              plait_value no) {
    plait_node node = {.op = PLAIT_OP_MAP, .attrs.function = PLAIT_FN_WHERE};
    return add(graph, node, (plait_value[]){condition, yes, no}, 3);
}

plait_value plait_build_cast(plait_graph *graph, plait_value x, plait_dtype dtype) {
    /* As in PyTorch, the 16-bit floats are reached only through float32. */
    if (x && x->dtype != dtype && x->dtype != PLAIT_F32 && dtype != PLAIT_F32 &&
        (plait_dtypes[x->dtype].compute != x->dtype || plait_dtypes[dtype].compute != dtype))
        x = plait_build_cast(graph, x, PLAIT_F32);
    return add(graph, (plait_node){.op = PLAIT_OP_CAST, .dtype = dtype}, &x, 1);
}

plait_value plait_build_bitcast(plait_graph *graph, plait_value x, plait_dtype dtype) {
    return add(graph, (plait_node){.op = PLAIT_OP_CAST, .dtype = dtype, .attrs.integer = 1}, &x, 1);
}

plait_value plait_build_reshape(plait_graph *graph, plait_value x, const plait_shape *shape) {
    return add(graph, (plait_node){.op = PLAIT_OP_RESHAPE, .shape = *shape}, &x, 1);
}

plait_value plait_build_permute(plait_graph *graph, plait_value x, const int32_t *order) {
    plait_node node = {.op = PLAIT_OP_PERMUTE};
    for (int32_t d = 0; x && d < x->shape.dims; d++)
        node.attrs.order[d] = order[d];
    return add(graph, node, &x, 1);
}

plait_value plait_build_move(plait_graph *graph, plait_value x, int32_t from, int32_t to) {
    int32_t order[PLAIT_MAX_DIMS];
    for (int32_t d = 0; d < PLAIT_MAX_DIMS; d++)
        order[d] = d == to ? from : d + (d >= from && d < to) - (d > to && d <= from);
    return plait_build_permute(graph, x, order);
}

plait_value plait_build_broadcast(plait_graph *graph, plait_value x, const plait_shape *shape) {
    if (x && x->shape.dims < shape->dims) {
        plait_shape longer = {.dims = shape->dims};
        int32_t added = shape->dims - x->shape.dims;
        for (int32_t d = 0; d < shape->dims; d++)
            longer.at[d] = d < added ? plait_size_const(graph->sizes, 1) : x->shape.at[d - added];
        x = plait_build_reshape(graph, x, &longer);
    }
    return add(graph, (plait_node){.op = PLAIT_OP_BROADCAST, .shape = *shape}, &x, 1);
}

plait_value plait_build_slice(plait_graph *graph, plait_value x, int32_t dim, plait_size start,
                              plait_size length, int64_t step) {
    if (!has_dim(graph, x, dim))
        return NULL;
    plait_node node = {.op = PLAIT_OP_SLICE, .attrs = {.dim = dim, .start = start, .step = step}};
    node.shape.at[dim] = length;
    if (plait_size_is(length, 1))
        node.attrs.step = 1;
    return add(graph, node, &x, 1);
}

plait_value plait_build_window(plait_graph *graph, plait_value x, int32_t dim, plait_size count,
                               plait_size length, int64_t step, int64_t dilation) {
    if (!has_dim(graph, x, dim))
        return NULL;
    if (x->shape.dims == PLAIT_MAX_DIMS)
        return fail_dims(graph);
    plait_node node = {.op = PLAIT_OP_WINDOW,
                       .attrs = {.dim = dim, .step = step, .dilation = dilation}};
    node.shape.at[dim] = count;
    node.shape.at[x->shape.dims] = length;
    return add(graph, node, &x, 1);
}

plait_value plait_build_pad(plait_graph *graph, plait_value x, int32_t dim, plait_size before,
                            plait_size after, plait_value fill) {
    if (!has_dim(graph, x, dim))
        return NULL;
    plait_node node = {.op = PLAIT_OP_PAD, .attrs = {.dim = dim, .start = before}};
    node.shape.at[dim] =
        plait_size_add(graph->sizes, x->shape.at[dim], plait_size_add(graph->sizes, before, after));
    return add(graph, node, (plait_value[]){x, fill}, 2);
}

plait_value plait_build_concat(plait_graph *graph, const plait_value *parts, int32_t count,
                               int32_t dim) {
    return add(graph, (plait_node){.op = PLAIT_OP_CONCAT, .attrs.dim = dim}, parts, count);
}

/* The prototype has the operands that come before the indices. */
static plait_value add_indexed(plait_graph *graph, plait_node node, const int32_t *from,
                               const plait_value *indices, int32_t index_count) {
    if (index_count > PLAIT_MAX_DIMS)
        return fail_dims(graph);
    plait_value args[2 + PLAIT_MAX_DIMS];
    memcpy(args, node.args, (size_t)node.arg_count * sizeof(plait_value));
    memcpy(args + node.arg_count, indices, (size_t)index_count * sizeof(plait_value));
    for (int32_t d = 0; args[0] && d < args[0]->shape.dims; d++)
        node.attrs.order[d] = from[d];
    return add(graph, node, args, node.arg_count + index_count);
}

plait_value plait_build_gather(plait_graph *graph, plait_value data, const int32_t *from,
                               const plait_value *indices, int32_t index_count) {
    plait_node node = {.op = PLAIT_OP_GATHER, .args = &data, .arg_count = 1};
    return add_indexed(graph, node, from, indices, index_count);
}

plait_value plait_build_scatter(plait_graph *graph, plait_function function, plait_value data,
                                plait_value updates, const int32_t *from,
                                const plait_value *indices, int32_t index_count) {
    plait_node node = {.op = PLAIT_OP_SCATTER,
                       .args = (plait_value[]){data, updates},
                       .arg_count = 2,
                       .attrs.function = function};
    return add_indexed(graph, node, from, indices, index_count);
}

plait_value plait_build_reduce(plait_graph *graph, plait_function function, plait_value x,
                               uint32_t reduced) {
    plait_node node = {.op = PLAIT_OP_REDUCE, .attrs = {.function = function, .reduced = reduced}};
    return add(graph, node, &x, 1);
}

plait_value plait_build_scan(plait_graph *graph, plait_function function, plait_value x,
                             int32_t dim) {
    plait_node node = {.op = PLAIT_OP_SCAN, .attrs = {.function = function, .dim = dim}};
    return add(graph, node, &x, 1);
}

plait_value plait_build_sort(plait_graph *graph, plait_value x, plait_size count, bool descending) {
    int32_t last = x ? x->shape.dims - 1 : 0;
    if (!has_dim(graph, x, last))
        return NULL;
    plait_node node = {.op = PLAIT_OP_SORT, .attrs = {.dim = last, .integer = descending}};
    node.shape.at[last] = count;
    return add(graph, node, &x, 1);
}

plait_value plait_build_step(plait_graph *graph, plait_size trips) {
    plait_node node = {.op = PLAIT_OP_STEP,
                       .dtype = PLAIT_I64,
                       .attrs = {.index = graph->node_count, .start = trips}};
    return add(graph, node, NULL, 0);
}

plait_value plait_build_carry(plait_graph *graph, plait_value step, plait_value initial) {
    plait_node node = {.op = PLAIT_OP_CARRY, .attrs.index = graph->node_count};
    return add(graph, node, (plait_value[]){initial, step}, 2);
}

void plait_build_loop(plait_graph *graph, const plait_value *carries, const plait_value *nexts,
                      int32_t count, plait_value *histories) {
    plait_value *args = PLAIT_NEW(graph->arena, plait_value, 2 * (size_t)count);
    for (int32_t i = 0; i < count; i++) {
        args[i] = carries[i];
        args[count + i] = nexts[i];
    }
    plait_value loop = add(graph, (plait_node){.op = PLAIT_OP_LOOP}, args, 2 * count);
    for (int32_t i = 0; i < count; i++)
        histories[i] = add(graph, (plait_node){.op = PLAIT_OP_HISTORY, .attrs.index = i}, &loop, 1);
}

plait_value plait_build_matmul(plait_graph *graph, plait_value a, plait_value b) {
    return add(graph, (plait_node){.op = PLAIT_OP_MATMUL}, (plait_value[]){a, b}, 2);
}

plait_value plait_build_conv(plait_graph *graph, plait_value x, plait_value weight,
                             const plait_conv_geometry *geometry) {
    plait_node node = {.op = PLAIT_OP_CONV, .attrs.conv = *geometry};
    return add(graph, node, (plait_value[]){x, weight}, 2);
}

plait_value plait_build_attention(plait_graph *graph, plait_value q, plait_value k, plait_value v,
                                  plait_value mask, double scale, bool causal) {
    plait_node node = {.op = PLAIT_OP_ATTENTION, .attrs = {.real = scale, .integer = causal}};
    return add(graph, node, (plait_value[]){q, k, v, mask}, mask ? 4 : 3);
}

void plait_build_check(plait_graph *graph, plait_value ok, plait_value shown, const char *message) {
    plait_node node = {.op = PLAIT_OP_CHECK, .attrs.message = message};
    add(graph, node, (plait_value[]){ok, shown}, 2);
}

plait_value plait_build_store(plait_graph *graph, plait_value x, bool loose) {
    return add(graph, (plait_node){.op = PLAIT_OP_STORE, .attrs.integer = loose}, &x, 1);
}

plait_value plait_build_all_reduce(plait_graph *graph, int32_t level, plait_function function,
                                   plait_value x) {
    plait_node node = {
        .op = PLAIT_OP_ALL_REDUCE,
        .attrs = {.index = graph->effect_count, .function = function, .integer = level}};
    x = plait_build_store(graph, x, false);
    return add(graph, node, &x, 1);
}

plait_value plait_build_all_gather(plait_graph *graph, int32_t level, plait_value x,
                                   plait_size length, plait_size units) {
    if (!has_dim(graph, x, 0))
        return NULL;
    plait_node node = {
        .op = PLAIT_OP_ALL_GATHER, .dtype = x->dtype, .shape = x->shape, .attrs.units = units};
    node.attrs.index = graph->effect_count;
    node.attrs.integer = level;
    node.shape.at[0] = length;
    x = plait_build_store(graph, x, false);
    return add(graph, node, &x, 1);
}
