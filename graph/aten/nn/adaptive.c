#include "graph/aten/nn/adaptive.h"

bool nn_adaptive_read(aten_lowering *l, const plait_shape *input, const plait_shape *result,
                      nn_sliding *s) {
    *s = nn_sliding_start(l, input, l->variant);
    nn_sliding_count(s, result);
    bool is_even = true;
    for (nn_axis *a = s->axes; a < s->axes + s->rank; a++) {
        plait_size count = plait_size_max(l->sizes, a->count, aten_const(l, 1));
        plait_size whole = plait_size_div(l->sizes, a->extent, count);
        bool divides = plait_size_mul(l->sizes, whole, count) == a->extent;
        /* A window starts at most count - 1 parts in count into its first element. */
        plait_size parts =
            plait_size_add(l->sizes, a->extent, plait_size_affine(l->sizes, count, 2, -2));
        a->kernel = divides ? whole : plait_size_div(l->sizes, parts, count);
        if (divides && plait_size_is_const(whole) && whole->constant > 0)
            a->stride = whole->constant;
        else
            is_even &= plait_size_is(a->count, 1);
    }
    return is_even;
}

static plait_value scaled_down(aten_lowering *l, const nn_axis *a, plait_size offset) {
    plait_value i = plait_build_iota(l->graph, a->count);
    plait_value parts = aten_mul(l, i, plait_build_size(l->graph, a->extent));
    return aten_div(l, aten_add(l, parts, plait_build_size(l->graph, offset)),
                    plait_build_size(l->graph, a->count));
}

plait_value nn_adaptive_places(aten_lowering *l, const nn_axis *a) {
    return aten_add(l, nn_counter(l, a->kernel, 0, 2), scaled_down(l, a, aten_const(l, 0)));
}

plait_value nn_adaptive_ends(aten_lowering *l, const nn_axis *a) {
    plait_size rounding = plait_size_affine(l->sizes, a->count, 1, -1);
    return scaled_down(l, a, plait_size_add(l->sizes, a->extent, rounding));
}
