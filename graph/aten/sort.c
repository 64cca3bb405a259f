/* Ops about the order of elements. */
#include <math.h>

#include "graph/aten/places.h"

/* The tensor with the dimension that is sorted last. */
typedef struct rows {
    plait_value x;
    int32_t dim, last;
    plait_size length;
} rows;

static plait_value swap_dims(aten_lowering *l, const rows *r, plait_value x) {
    int32_t order[PLAIT_MAX_DIMS];
    for (int32_t d = 0; d <= r->last; d++)
        order[d] = d == r->dim ? r->last : d == r->last ? r->dim : d;
    return plait_build_permute(l->graph, x, order);
}

/* With no `dim`, all elements are one row. */
static rows find_rows(aten_lowering *l) {
    plait_value x = aten_at_least_1d(l, aten_tensor(l, "self"));
    x = aten_given(l, "dim") ? x : aten_as_vector(l, x);
    rows r = {.dim = aten_given(l, "dim") ? aten_dim(l, "dim", x) : 0,
              .last = x ? x->shape.dims - 1 : 0};
    r.x = swap_dims(l, &r, x);
    r.length = aten_shape(l, x).at[r.dim];
    return r;
}

static plait_value pick(aten_lowering *l, const rows *r, plait_value data, plait_value index) {
    aten_places places = aten_places_of_elements(l, data, r->last, index, 0);
    return aten_places_read(l, &places, data);
}

/* The elements at `positions`, and the positions. */
static plait_value give(aten_lowering *l, const rows *r, plait_value positions) {
    l->results[1] = aten_as_result(l, swap_dims(l, r, positions), 1);
    return aten_as_result(l, swap_dims(l, r, pick(l, r, r->x, positions)), 0);
}

static plait_value sort(aten_lowering *l) {
    rows r = find_rows(l);
    plait_size count = aten_given(l, "k") ? aten_as_size(l, aten_argument(l, "k")) : r.length;
    bool descending = aten_flag(l, "descending") || aten_flag(l, "largest");
    return give(l, &r, plait_build_sort(l->graph, r.x, count, descending));
}

static plait_value kth_value(aten_lowering *l) {
    rows r = find_rows(l);
    plait_size k = aten_as_size(l, aten_argument(l, "k"));
    return give(l, &r,
                plait_build_slice(l->graph, plait_build_sort(l->graph, r.x, k, false), r.last,
                                  plait_size_affine(l->sizes, k, 1, -1), aten_const(l, 1), 1));
}

/* The lower of two middle elements. Unless NaNs are skipped, the first of them is the median. */
static plait_value median(aten_lowering *l) {
    rows r = find_rows(l);
    if (plait_size_is(r.length, 0) && !aten_given(l, "dim"))
        return aten_cast(l, plait_build_real(l->graph, PLAIT_F32, NAN), l->dtype);
    plait_graph_require_at_most(l->graph, aten_const(l, 1), r.length, "the number of elements");
    plait_value wide = aten_widen(l, r.x);
    plait_value numbers = aten_cast(l, aten_binary(l, PLAIT_FN_EQ, wide, wide), PLAIT_I64);
    numbers = aten_reduce(l, PLAIT_FN_ADD, numbers, 1U << r.last);
    plait_value rank =
        aten_with_number(l, PLAIT_FN_DIV, aten_with_number(l, PLAIT_FN_SUB, numbers, 1), 2);
    if (!l->variant)
        rank = aten_where(l, aten_binary(l, PLAIT_FN_LT, numbers, aten_size(l, numbers, r.length)),
                          numbers, rank);
    return give(l, &r, pick(l, &r, plait_build_sort(l->graph, r.x, r.length, false), rank));
}

/* The last element of the first of the longest runs, in sorted order. */
static plait_value mode(aten_lowering *l) {
    rows r = find_rows(l);
    plait_size zero = aten_const(l, 0), one = aten_const(l, 1);
    plait_graph_require_at_most(l->graph, one, r.length, "the number of elements");
    plait_value order = plait_build_sort(l->graph, r.x, r.length, false);
    plait_value sorted = aten_widen(l, pick(l, &r, r.x, order)),
                at = aten_positions(l, sorted, r.last);
    plait_value before =
        plait_build_pad(l->graph, sorted, r.last, one, zero, aten_number(l, sorted, 0));
    before = plait_build_slice(l->graph, before, r.last, zero, r.length, 1);
    plait_value starts =
        aten_where(l, aten_binary(l, PLAIT_FN_NE, sorted, before), at, aten_number(l, at, 0));
    plait_value runs =
        aten_binary(l, PLAIT_FN_SUB, at, plait_build_scan(l->graph, PLAIT_FN_MAX, starts, r.last));
    plait_value is_longest =
        aten_binary(l, PLAIT_FN_EQ, runs, aten_reduce(l, PLAIT_FN_MAX, runs, 1U << r.last));
    plait_value ends = aten_where(l, is_longest, at, aten_size(l, at, r.length));
    return give(l, &r, pick(l, &r, order, aten_reduce(l, PLAIT_FN_MIN, ends, 1U << r.last)));
}

/* Of equal elements the last counts, and so does the last NaN. */
static plait_value running_extreme(aten_lowering *l) {
    plait_value x = aten_at_least_1d(l, aten_widen(l, aten_tensor(l, "self")));
    int32_t dim = aten_dim(l, "dim", x);
    plait_value best = plait_build_scan(l->graph, (plait_function)l->variant, x, dim);
    plait_value is_best =
        aten_binary(l, PLAIT_FN_OR, aten_binary(l, PLAIT_FN_EQ, x, best), aten_is_nan(l, x));
    plait_value at = aten_narrow_positions(l, x, dim);
    at = plait_build_scan(l->graph, PLAIT_FN_MAX, aten_where(l, is_best, at, aten_number(l, at, 0)),
                          dim);
    l->results[1] = aten_as_result(l, aten_cast(l, at, PLAIT_I64), 1);
    return aten_as_result(l, best, 0);
}

static plait_value running_log_sum_exp(aten_lowering *l) {
    plait_value x = aten_at_least_1d(l, aten_operand(l, "self", l->dtype));
    return aten_as_result(
        l, plait_build_scan(l->graph, PLAIT_FN_LOGADDEXP, x, aten_dim(l, "dim", x)), 0);
}

/* Whether a search goes on past `boundary`. It goes past everything for a NaN. */
static plait_value is_passed(aten_lowering *l, plait_value boundary, plait_value x, bool right) {
    return aten_unary(l, PLAIT_FN_NOT,
                      aten_binary(l, right ? PLAIT_FN_LT : PLAIT_FN_LE, x, boundary));
}

/* Takes each power of two in turn, from the greatest, if the boundary there is passed. */
static plait_value bisect(aten_lowering *l, const rows *r, plait_value x, bool right) {
    static const int64_t longest = INT32_MAX;
    plait_graph_require_at_most(l->graph, r->length, aten_const(l, longest),
                                "the number of boundaries");
    plait_shape shape = aten_shape(l, x);
    plait_value found =
        plait_build_broadcast(l->graph, plait_build_integer(l->graph, PLAIT_I64, 0), &shape);
    for (int64_t step = (longest + 1) / 2; step > 0; step /= 2) {
        if (step > r->length->high)
            continue;
        plait_value at = aten_with_number(l, PLAIT_FN_ADD, found, (double)(step - 1));
        aten_places places = r->last ? aten_places_of_elements(l, r->x, r->last, at, 0)
                                     : aten_places_of_slices(l, r->x, 0, at, 0);
        plait_value goes =
            aten_binary(l, PLAIT_FN_AND, is_passed(l, aten_places_read(l, &places, r->x), x, right),
                        aten_binary(l, PLAIT_FN_LT, at, aten_size(l, at, r->length)));
        found = aten_where(l, goes, aten_with_number(l, PLAIT_FN_ADD, at, 1), found);
    }
    return found;
}

plait_value aten_bisect(aten_lowering *l, plait_value sorted, plait_value x, bool right) {
    if (!sorted || !x)
        return NULL;
    int32_t last = sorted->shape.dims - 1;
    return bisect(l, &(rows){.x = sorted, .last = last, .length = sorted->shape.at[last]}, x,
                  right);
}

static plait_value search(aten_lowering *l) {
    enum { MOST_COUNTED = 64 };
    bool right = aten_flag(l, "right") || aten_is_text(l, "side", "right");
    const char *name = aten_given(l, "boundaries") ? "boundaries" : "sorted_sequence";
    plait_dtype dtype = aten_common_dtype(l, name, "self");
    plait_value x =
        aten_at_least_1d(l, aten_widen(l, aten_cast(l, aten_operand(l, "self", dtype), dtype)));
    rows r = {.x = aten_at_least_1d(l, aten_operand(l, name, dtype))};
    if (!x || !r.x)
        return NULL;
    r.last = r.x->shape.dims - 1;
    r.length = r.x->shape.at[r.last];
    if (aten_given(l, "sorter")) {
        aten_places places =
            aten_places_of_elements(l, r.x, r.last, aten_tensor(l, "sorter"), ATEN_INDEX_CHECKED);
        r.x = aten_places_read(l, &places, r.x);
    }
    if (r.length->high > MOST_COUNTED || x->shape.dims == PLAIT_MAX_DIMS ||
        r.last + 2 > PLAIT_MAX_DIMS)
        return aten_cast(l, aten_as_result(l, bisect(l, &r, x, right), 0), l->dtype);
    /* Comparing with a few boundaries takes less than looking them up lane by lane. */
    plait_shape each = aten_shape(l, r.x);
    each.at[r.last] = aten_const(l, 1);
    each.at[each.dims++] = r.length;
    int32_t dims = x->shape.dims;
    plait_value passed = is_passed(l, plait_build_reshape(l->graph, r.x, &each),
                                   aten_place(l, x, 0, dims + 1), right);
    passed = aten_reduce(l, PLAIT_FN_ADD, aten_cast(l, passed, PLAIT_I32), 1U << dims);
    return aten_cast(l, aten_as_result(l, passed, 0), l->dtype);
}

const aten_op aten_sort_ops[] = {
    {"sort.default", sort, 0},
    {"sort.stable", sort, 0},
    {"topk.default", sort, 0},
    {"kthvalue.default", kth_value, 0},
    {"median.default", median, false},
    {"median.dim", median, false},
    {"nanmedian.default", median, true},
    {"nanmedian.dim", median, true},
    {"mode.default", mode, 0},
    {"cummax.default", running_extreme, PLAIT_FN_MAX},
    {"cummin.default", running_extreme, PLAIT_FN_MIN},
    {"logcumsumexp.default", running_log_sum_exp, 0},
    {"searchsorted.Tensor", search, 0},
    {"searchsorted.Scalar", search, 0},
    {"bucketize.Tensor", search, 0},
    {"bucketize.Scalar", search, 0},
    {0},
};
