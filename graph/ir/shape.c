#include "graph/ir/graph.h"

bool plait_shape_is_within_limit(const plait_shape *shape, const int64_t *symbols) {
    int64_t count = 1;
    for (int32_t d = 0; d < shape->dims; d++) {
        int64_t size = shape->at[d]->low;
        if ((symbols && !plait_size_evaluate(shape->at[d], symbols, &size)) ||
            (size > 0 && __builtin_mul_overflow(count, size, &count)))
            return false;
    }
    return count <= INT64_C(1) << PLAIT_MAX_ELEMENTS_LOG2;
}

bool plait_shape_equal(const plait_shape *a, const plait_shape *b) {
    bool equal = a->dims == b->dims;
    for (int32_t d = 0; equal && d < a->dims; d++)
        equal = a->at[d] == b->at[d];
    return equal;
}

plait_size plait_shape_count(plait_sizes *sizes, const plait_shape *shape) {
    return plait_size_product(sizes, shape->at, shape->dims);
}

double plait_shape_estimate(plait_sizes *sizes, const plait_shape *shape, const int64_t *symbols) {
    return plait_size_estimate(plait_shape_count(sizes, shape), symbols);
}

void plait_shape_strides(plait_sizes *sizes, const plait_shape *shape, const int32_t *order,
                         plait_size *strides) {
    plait_size stride = plait_size_const(sizes, 1);
    for (int32_t i = shape->dims - 1; i >= 0; i--) {
        int32_t d = order ? order[i] : i;
        strides[d] = stride;
        stride = plait_size_mul(sizes, stride, shape->at[d]);
    }
}

void plait_order_descending(const double *keys, int32_t count, int32_t *order) {
    for (int32_t i = 0; i < count; i++) {
        int32_t at = i;
        for (; at > 0 && keys[order[at - 1]] < keys[i]; at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
}

plait_size plait_port_bytes(plait_sizes *sizes, const plait_port *port) {
    plait_size one = plait_size_const(sizes, 1), span = one;
    for (int32_t d = 0; d < port->shape.dims; d++) {
        plait_size steps = plait_size_sub(sizes, port->shape.at[d], one);
        span = plait_size_add(sizes, span, plait_size_mul(sizes, steps, port->strides[d]));
    }
    plait_size count = plait_shape_count(sizes, &port->shape);
    if (span != count)
        span = plait_size_mul(sizes, span, plait_size_min(sizes, count, one));
    return plait_size_affine(sizes, span, plait_dtypes[port->dtype].bytes, 0);
}

const char *plait_shape_string(plait_arena *arena, const plait_shape *shape) {
    plait_text text = {.arena = arena};
    plait_text_printf(&text, "[");
    for (int32_t d = 0; d < shape->dims; d++)
        plait_text_printf(&text, "%s%s", d ? ", " : "", plait_size_string(arena, shape->at[d]));
    plait_text_printf(&text, "]");
    return plait_text_string(&text);
}
