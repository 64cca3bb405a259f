/* Ops that write at places which a tensor gives. */
#include <math.h>

#include "graph/aten/places.h"
#include "graph/ir/primitive.h"

enum { STRICT = ATEN_INDEX_CHECKED, LENIENT = ATEN_INDEX_CHECKED | ATEN_INDEX_WRAPS };

static plait_value filled(aten_lowering *l, plait_dtype dtype, int64_t value,
                          const plait_shape *shape) {
    return plait_build_broadcast(l->graph, plait_build_integer(l->graph, dtype, value), shape);
}

/* From the argument `reduce`, or else the op's row. */
static plait_function find_function(aten_lowering *l) {
    static const struct {
        const char *name;
        plait_function function;
    } known[] = {{"add", PLAIT_FN_ADD},      {"sum", PLAIT_FN_ADD},  {"mean", PLAIT_FN_ADD},
                 {"multiply", PLAIT_FN_MUL}, {"prod", PLAIT_FN_MUL}, {"amax", PLAIT_FN_MAX},
                 {"max", PLAIT_FN_MAX},      {"amin", PLAIT_FN_MIN}, {"min", PLAIT_FN_MIN}};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(known); i++)
        if (aten_is_text(l, "reduce", known[i].name))
            return known[i].function;
    if (aten_given(l, "reduce"))
        aten_refuse(l, "the reduction is not known");
    return (plait_function)l->variant;
}

/* Integers are rounded down. */
static plait_value average(aten_lowering *l, plait_value sums, plait_value counts) {
    counts = aten_cast(l, counts, aten_dtype(sums));
    plait_value quotient = aten_binary(l, PLAIT_FN_DIV, sums, counts);
    if (plait_dtype_is_float(aten_dtype(sums)))
        return quotient;
    plait_value is_above =
        aten_with_number(l, PLAIT_FN_LT, aten_binary(l, PLAIT_FN_REM, sums, counts), 0);
    return aten_binary(l, PLAIT_FN_SUB, quotient, aten_cast(l, is_above, aten_dtype(sums)));
}

static plait_value fold_in(aten_lowering *l, const aten_places *places, plait_value data,
                           plait_value updates) {
    plait_function function = find_function(l);
    bool includes_self = !aten_given(l, "include_self") || aten_flag(l, "include_self");
    plait_shape shape = aten_shape(l, data);
    if (!includes_self) {
        data = aten_widen(l, data);
        data = aten_places_write(l, places, PLAIT_FN_LAST, data,
                                 plait_build_identity(l->graph, function, aten_dtype(data)));
    }
    data = aten_places_write(l, places, function, data, updates);
    if (aten_is_text(l, "reduce", "mean")) {
        plait_value counts = filled(l, PLAIT_I64, includes_self, &shape);
        counts = aten_places_write(l, places, PLAIT_FN_ADD, counts, aten_number(l, counts, 1));
        data = average(l, data, aten_with_number(l, PLAIT_FN_MAX, counts, 1));
    }
    return aten_as_result(l, data, 0);
}

static plait_value scatter(aten_lowering *l) {
    plait_value data = aten_at_least_1d(l, aten_tensor(l, "self"));
    plait_value index = aten_at_least_1d(l, aten_tensor(l, "index"));
    /* An empty index may have any shape. */
    if (index && plait_size_is(plait_shape_count(l->sizes, &index->shape), 0))
        return aten_tensor(l, "self");
    aten_places places = aten_places_of_elements(l, data, aten_dim(l, "dim", data), index, STRICT);
    if (!aten_given(l, "src"))
        return fold_in(l, &places, data,
                       aten_cast(l, aten_operand(l, "value", l->dtype), l->dtype));
    plait_value source = aten_at_least_1d(l, aten_tensor(l, "src"));
    for (int32_t d = 0; d < places.shape.dims; d++)
        source = plait_build_slice(l->graph, source, d, aten_const(l, 0), places.shape.at[d], 1);
    return fold_in(l, &places, data, source);
}

/* index_add, index_copy, index_reduce and index_fill. */
static plait_value write_slices(aten_lowering *l) {
    plait_value data = aten_at_least_1d(l, aten_tensor(l, "self"));
    plait_value index = aten_as_vector(l, aten_tensor(l, "index"));
    bool fills = aten_given(l, "value");
    aten_places places =
        aten_places_of_slices(l, data, aten_dim(l, "dim", data), index, fills ? LENIENT : STRICT);
    plait_value updates = fills ? aten_operand(l, "value", l->dtype) : aten_tensor(l, "source");
    if (aten_given(l, "alpha") && !aten_is_number(l, "alpha", 1))
        updates = aten_binary(l, PLAIT_FN_MUL, aten_widen(l, updates),
                              aten_operand(l, "alpha", l->dtype));
    return fold_in(l, &places, data, updates);
}

static plait_function find_writing(aten_lowering *l) {
    return aten_flag(l, "accumulate") ? PLAIT_FN_ADD : PLAIT_FN_LAST;
}

static plait_value put(aten_lowering *l) {
    plait_value data = aten_as_vector(l, aten_tensor(l, "self"));
    aten_places places =
        aten_places_of_slices(l, data, 0, aten_as_vector(l, aten_tensor(l, "index")), LENIENT);
    plait_value source = aten_as_vector(l, aten_tensor(l, "source"));
    return aten_as_result(l, aten_places_write(l, &places, find_writing(l), data, source), 0);
}

/* For each true element of a mask, in row-major order, how many came before it; -1 for the rest. */
typedef struct numbering {
    plait_value numbers, total;
} numbering;

static numbering number_mask(aten_lowering *l, plait_value mask) {
    plait_value ones = aten_cast(l, aten_as_vector(l, mask), PLAIT_I64);
    plait_value counts =
        aten_binary(l, PLAIT_FN_MUL, plait_build_scan(l->graph, PLAIT_FN_ADD, ones, 0), ones);
    return (numbering){aten_with_number(l, PLAIT_FN_SUB, counts, 1),
                       aten_reduce(l, PLAIT_FN_ADD, ones, 1)};
}

/* data[..., mask, ...] = values, where the mask starts at dimension `dim`. */
static plait_value put_under_mask(aten_lowering *l, plait_value mask, int32_t dim,
                                  plait_value values) {
    plait_shape covered = aten_shape(l, mask), merged = {.dims = l->shape.dims - covered.dims + 1};
    if (dim + covered.dims > l->shape.dims || merged.dims > PLAIT_MAX_DIMS)
        return aten_refuse(l, "the mask has too many dimensions");
    for (int32_t d = 0; d < covered.dims; d++)
        plait_graph_require_equal(l->graph, covered.at[d], l->shape.at[dim + d],
                                  "a size of the mask");
    for (int32_t d = 0; d < merged.dims; d++)
        merged.at[d] = d < dim    ? l->shape.at[d]
                       : d == dim ? plait_shape_count(l->sizes, &covered)
                                  : l->shape.at[d + covered.dims - 1];
    values = aten_place(l, values, merged.dims - aten_shape(l, values).dims, merged.dims);
    plait_size given = aten_shape(l, values).at[dim];
    if (!plait_size_is(given, 1)) {
        numbering chosen = number_mask(l, mask);
        plait_value fits =
            aten_binary(l, PLAIT_FN_EQ, chosen.total, aten_size(l, chosen.total, given));
        plait_build_check(l->graph, fits, chosen.total,
                          "the mask does not select as many elements as there are values");
        aten_places places = aten_places_of_slices(l, values, dim, chosen.numbers, 0);
        values = aten_places_read(l, &places, values);
    }
    plait_value data = aten_tensor(l, "self");
    values = aten_as_result(
        l, plait_build_broadcast(l->graph, aten_cast(l, values, l->dtype), &merged), 0);
    if (aten_flag(l, "accumulate"))
        values = aten_cast(
            l, aten_binary(l, PLAIT_FN_ADD, aten_widen(l, data), aten_widen(l, values)), l->dtype);
    return aten_where(l, aten_place(l, mask, dim, l->shape.dims), values, data);
}

/* Leading sizes of 1 may make a tensor longer than the shape that it is assigned to. */
static plait_value without_leading_ones(aten_lowering *l, plait_value x) {
    plait_shape shape = aten_shape(l, x), shorter = {0};
    for (int32_t d = 0; d < shape.dims; d++)
        if (shorter.dims || !plait_size_is(shape.at[d], 1))
            shorter.at[shorter.dims++] = shape.at[d];
    return plait_build_reshape(l->graph, x, &shorter);
}

static plait_value index_put(aten_lowering *l) {
    const plait_argument *list = aten_list(l, "indices");
    plait_value data = aten_tensor(l, "self"), only = NULL;
    plait_value values = without_leading_ones(l, aten_tensor(l, "values"));
    int32_t count = 0, dim = 0;
    for (int32_t d = 0; d < list->count; d++) {
        if (list->items[d].kind != PLAIT_ARGUMENT_NONE) {
            only = aten_as_tensor(l, &list->items[dim = d]);
            count++;
        }
    }
    if (count == 1 && (aten_dtype(only) == PLAIT_BOOL || aten_dtype(only) == PLAIT_U8))
        return put_under_mask(l, aten_cast(l, only, PLAIT_BOOL), dim, values);
    aten_places places = aten_places_listed(l, data, l->variant);
    return aten_places_write(l, &places, find_writing(l), data, values);
}

static plait_value masked_scatter(aten_lowering *l) {
    plait_value mask = plait_build_broadcast(l->graph, aten_tensor(l, "mask"), &l->shape);
    plait_value source = aten_as_vector(l, aten_tensor(l, "source"));
    numbering chosen = number_mask(l, mask);
    plait_value given = aten_size(l, chosen.total, aten_shape(l, source).at[0]);
    plait_build_check(l->graph, aten_binary(l, PLAIT_FN_LE, chosen.total, given), chosen.total,
                      "the mask selects more elements than the source has");
    aten_places places = aten_places_of_slices(l, source, 0, chosen.numbers, 0);
    return aten_where(l, mask, aten_as_result(l, aten_places_read(l, &places, source), 0),
                      aten_tensor(l, "self"));
}

/* The first `length` elements of the vector x that the mask selects, and then `fill`. */
static plait_value compress(aten_lowering *l, plait_value x, plait_value mask, plait_size length,
                            int64_t fill) {
    plait_value data = filled(l, aten_dtype(x), fill, &(plait_shape){1, {length}});
    aten_places places = aten_places_of_slices(l, data, 0, number_mask(l, mask).numbers, 0);
    return aten_places_write(l, &places, PLAIT_FN_LAST, data, x);
}

static plait_value masked_scatter_backward(aten_lowering *l) {
    plait_value gradient = aten_tensor(l, "grad_output");
    plait_shape shape = aten_shape(l, gradient);
    plait_value mask = plait_build_broadcast(l->graph, aten_tensor(l, "mask"), &shape);
    plait_size length = plait_shape_count(l->sizes, &l->shape);
    return aten_as_result(l, compress(l, aten_as_vector(l, gradient), mask, length, 0), 0);
}

static plait_value nonzero_static(aten_lowering *l) {
    plait_value mask = aten_cast(l, aten_tensor(l, "self"), PLAIT_BOOL),
                coordinates[PLAIT_MAX_DIMS];
    plait_shape shape = aten_shape(l, mask);
    plait_value fill = plait_build_integer(l->graph, PLAIT_I64, aten_integer(l, "fill_value"));
    if (shape.dims == 0)
        return plait_build_broadcast(l->graph, fill, &l->shape);
    plait_value all = plait_build_iota(l->graph, plait_shape_count(l->sizes, &shape));
    plait_value found = aten_place(l, compress(l, all, mask, l->shape.at[0], -1), 0, 2),
                rest = found;
    for (int32_t d = shape.dims - 1; d >= 0; d--) {
        coordinates[d] = aten_binary(l, PLAIT_FN_REM, rest, aten_size(l, rest, shape.at[d]));
        rest = aten_binary(l, PLAIT_FN_DIV, rest, aten_size(l, rest, shape.at[d]));
    }
    return aten_where(l, aten_with_number(l, PLAIT_FN_LT, found, 0), fill,
                      plait_build_concat(l->graph, coordinates, shape.dims, 1));
}

/* How often each of 0 to length - 1 is among the indices. */
/* The result rises by one wherever a run ends. */
static plait_value repeat_interleave(aten_lowering *l) {
    plait_value repeats = aten_cast(l, aten_tensor(l, "repeats"), PLAIT_I64);
    plait_build_check(l->graph, aten_binary(l, PLAIT_FN_LE, aten_number(l, repeats, 0), repeats),
                      repeats, "a number of repeats is negative");
    plait_value total = aten_reduce(l, PLAIT_FN_ADD, repeats, 1);
    plait_build_check(l->graph,
                      aten_binary(l, PLAIT_FN_EQ, total, aten_size(l, total, l->shape.at[0])),
                      total, "the repeats do not add up to output_size");
    plait_value ends =
        aten_count_each(l, plait_build_scan(l->graph, PLAIT_FN_ADD, repeats, 0), l->shape.at[0]);
    return aten_cast(l, plait_build_scan(l->graph, PLAIT_FN_ADD, ends, 0), l->dtype);
}

static plait_value embedding_backward(aten_lowering *l) {
    plait_value gradient = aten_widen(l, aten_tensor(l, "grad_output"));
    plait_value indices = aten_cast(l, aten_tensor(l, "indices"), PLAIT_I64);
    if (aten_flag(l, "scale_grad_by_freq")) {
        plait_value counts = aten_place(l, aten_count_each(l, indices, l->shape.at[0]), 0, 2);
        aten_places own = aten_places_of_slices(l, counts, 0, indices, 0);
        gradient =
            aten_binary(l, PLAIT_FN_DIV, gradient,
                        aten_cast(l, aten_places_read(l, &own, counts), aten_dtype(gradient)));
    }
    plait_value padding = aten_operand(l, "padding_idx", PLAIT_I64);
    indices = aten_where(l, aten_binary(l, PLAIT_FN_EQ, indices, padding),
                         aten_number(l, indices, -1), indices);
    plait_value table = filled(l, aten_dtype(gradient), 0, &l->shape);
    aten_places places = aten_places_of_slices(l, table, 0, indices, 0);
    return aten_places_write(l, &places, PLAIT_FN_ADD, table, gradient);
}

static plait_value embedding_renorm(aten_lowering *l) {
    plait_value table = aten_tensor(l, "self");
    aten_places places =
        aten_places_of_slices(l, table, 0, aten_as_vector(l, aten_tensor(l, "indices")), LENIENT);
    plait_value rows = aten_widen(l, aten_places_read(l, &places, table));
    double power = aten_real(l, "norm_type"), most = aten_real(l, "max_norm");
    plait_value norm = aten_unary(l, PLAIT_FN_ABS, rows);
    if (power == 0)
        norm = aten_reduce(l, PLAIT_FN_ADD,
                           aten_cast(l, aten_cast(l, norm, PLAIT_BOOL), aten_dtype(rows)), 2);
    else if (isinf(power))
        norm = aten_reduce(l, power > 0 ? PLAIT_FN_MAX : PLAIT_FN_MIN, norm, 2);
    else
        norm = aten_with_number(
            l, PLAIT_FN_POW,
            aten_reduce(l, PLAIT_FN_ADD, aten_with_number(l, PLAIT_FN_POW, norm, power), 2),
            1 / power);
    plait_value limit = aten_number(l, norm, most);
    plait_value scale =
        aten_binary(l, PLAIT_FN_DIV, limit, aten_with_number(l, PLAIT_FN_ADD, norm, 1e-7));
    scale = aten_where(l, aten_binary(l, PLAIT_FN_LT, limit, norm), scale, aten_number(l, norm, 1));
    return aten_places_write(l, &places, PLAIT_FN_LAST, table,
                             aten_binary(l, PLAIT_FN_MUL, rows, scale));
}

const aten_op aten_scatter_ops[] = {
    {"scatter.src", scatter, PLAIT_FN_LAST},
    {"scatter.value", scatter, PLAIT_FN_LAST},
    {"scatter.reduce", scatter, 0},
    {"scatter.value_reduce", scatter, 0},
    {"scatter_add.default", scatter, PLAIT_FN_ADD},
    {"scatter_reduce.two", scatter, 0},
    {"index_add.default", write_slices, PLAIT_FN_ADD},
    {"index_copy.default", write_slices, PLAIT_FN_LAST},
    {"index_fill.int_Scalar", write_slices, PLAIT_FN_LAST},
    {"index_fill.int_Tensor", write_slices, PLAIT_FN_LAST},
    {"index_reduce.default", write_slices, 0},
    {"put.default", put, 0},
    {"index_put.default", index_put, LENIENT},
    {"_index_put_impl.default", index_put, LENIENT},
    {"_unsafe_index_put.default", index_put, ATEN_INDEX_WRAPS},
    {"masked_scatter.default", masked_scatter, 0},
    {"masked_scatter_backward.default", masked_scatter_backward, 0},
    {"nonzero_static.default", nonzero_static, 0},
    {"repeat_interleave.Tensor", repeat_interleave, 0},
    {"embedding_dense_backward.default", embedding_backward, 0},
    {"embedding_renorm.default", embedding_renorm, 0},
    {0},
};
