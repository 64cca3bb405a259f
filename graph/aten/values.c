/* Builders that broadcast their operands, and that take values which may have failed. */
#include <math.h>

#include "graph/aten/lowering.h"

plait_size aten_const(aten_lowering *l, int64_t value) {
    return plait_size_const(l->sizes, value);
}

plait_shape aten_shape(aten_lowering *l, plait_value x) {
    plait_shape shape = x ? x->shape : (plait_shape){0};
    plait_size one = aten_const(l, 1);
    for (int32_t d = shape.dims; d < PLAIT_MAX_DIMS; d++)
        shape.at[d] = one;
    return shape;
}

plait_dtype aten_dtype(plait_value x) {
    return x ? x->dtype : PLAIT_F32;
}

plait_value aten_number(aten_lowering *l, plait_value like, double value) {
    return plait_build_real(l->graph, aten_dtype(like), value);
}

plait_value aten_size(aten_lowering *l, plait_value like, plait_size size) {
    if (plait_size_is_const(size))
        return plait_build_integer(l->graph, aten_dtype(like), size->constant);
    return aten_cast(l, plait_build_size(l->graph, size), aten_dtype(like));
}

plait_value aten_cast(aten_lowering *l, plait_value x, plait_dtype dtype) {
    return aten_dtype(x) == dtype ? x : plait_build_cast(l->graph, x, dtype);
}

plait_value aten_widen(aten_lowering *l, plait_value x) {
    return aten_cast(l, x, plait_dtypes[aten_dtype(x)].compute);
}

plait_value aten_rounded(aten_lowering *l, plait_value x, plait_dtype dtype) {
    return aten_widen(l, aten_cast(l, x, dtype));
}

plait_shape aten_common_shape(aten_lowering *l, const plait_shape *a, const plait_shape *b) {
    plait_shape common = a->dims >= b->dims ? *a : *b;
    const plait_shape *shorter = a->dims >= b->dims ? b : a;
    for (int32_t d = 0; d < shorter->dims; d++) {
        plait_size *size = &common.at[common.dims - shorter->dims + d];
        if (*size == aten_const(l, 1))
            *size = shorter->at[d];
    }
    return common;
}

plait_value aten_unary(aten_lowering *l, plait_function function, plait_value x) {
    return plait_build_unary(l->graph, function, x);
}

plait_value aten_binary(aten_lowering *l, plait_function function, plait_value a, plait_value b) {
    if (!a || !b)
        return NULL;
    if (a->dtype == PLAIT_BOOL && (function == PLAIT_FN_ADD || function == PLAIT_FN_MUL))
        function = function == PLAIT_FN_ADD ? PLAIT_FN_OR : PLAIT_FN_AND;
    plait_shape shape = aten_common_shape(l, &a->shape, &b->shape);
    a = plait_build_broadcast(l->graph, a, &shape);
    b = plait_build_broadcast(l->graph, b, &shape);
    return plait_build_binary(l->graph, function, a, b);
}

plait_value aten_with_number(aten_lowering *l, plait_function function, plait_value a, double b) {
    return aten_binary(l, function, a, aten_number(l, a, b));
}

plait_value aten_where(aten_lowering *l, plait_value condition, plait_value yes, plait_value no) {
    if (!condition || !yes || !no)
        return NULL;
    plait_shape shape = aten_common_shape(l, &yes->shape, &no->shape);
    shape = aten_common_shape(l, &shape, &condition->shape);
    condition = plait_build_broadcast(l->graph, condition, &shape);
    yes = plait_build_broadcast(l->graph, yes, &shape);
    no = plait_build_broadcast(l->graph, no, &shape);
    return plait_build_where(l->graph, condition, yes, no);
}

plait_value aten_reciprocal(aten_lowering *l, plait_value x) {
    return aten_binary(l, PLAIT_FN_DIV, aten_number(l, x, 1), x);
}

plait_value aten_is_nan(aten_lowering *l, plait_value x) {
    return aten_binary(l, PLAIT_FN_NE, x, x);
}

plait_value aten_is_infinite(aten_lowering *l, plait_value x) {
    if (!plait_dtype_is_float(aten_dtype(x)))
        return aten_is_nan(l, x);
    return aten_with_number(l, PLAIT_FN_EQ, aten_unary(l, PLAIT_FN_ABS, x), INFINITY);
}

plait_value aten_place(aten_lowering *l, plait_value x, int32_t dim, int32_t dims) {
    plait_shape own = aten_shape(l, x);
    if (dim < 0 || dim + own.dims > dims || dims > PLAIT_MAX_DIMS)
        return aten_refuse(l, "an operand has too many or too few dimensions");
    plait_shape placed = aten_shape(l, NULL);
    placed.dims = dims;
    for (int32_t d = 0; d < own.dims; d++)
        placed.at[dim + d] = own.at[d];
    return plait_build_reshape(l->graph, x, &placed);
}

plait_value aten_positions(aten_lowering *l, plait_value x, int32_t dim) {
    plait_shape shape = aten_shape(l, x);
    if (shape.dims == 0)
        return plait_build_integer(l->graph, PLAIT_I64, 0);
    return aten_place(l, plait_build_iota(l->graph, shape.at[dim]), dim, shape.dims);
}

plait_value aten_narrow_positions(aten_lowering *l, plait_value x, int32_t dim) {
    bool fits = aten_shape(l, x).at[dim]->high <= INT32_MAX;
    return aten_cast(l, aten_positions(l, x, dim), fits ? PLAIT_I32 : PLAIT_I64);
}

plait_value aten_as_result(aten_lowering *l, plait_value x, int32_t index) {
    return aten_wants(l, index) ? plait_build_reshape(l->graph, x, &l->types[index].shape) : NULL;
}
