/* Sums, means and maxima over bags of a table's rows, and their gradients. */
#include <math.h>

#include "graph/aten/nn/nn.h"
#include "graph/ir/primitive.h"

enum { SUM, MEAN, MAX };

/* The vectors have an element for each index. */
typedef struct bags {
    plait_size count;
    plait_size members; /* of each, if they are known to be equal and without padding; or NULL */
    plait_value indices;
    plait_value owners;  /* the bag that each index is in */
    plait_value counted; /* the same, but -1 for padding */
} bags;

/* Folds each row of `updates` into the row that `index` names, of `count` that start as `start`. */
static plait_value fold_rows(aten_lowering *l, plait_function function, plait_size count,
                             plait_value start, plait_value index, plait_value updates) {
    plait_shape shape = aten_shape(l, updates);
    shape.dims += shape.dims == 0;
    shape.at[0] = count;
    start = plait_build_broadcast(l->graph, start, &shape);
    aten_places places = aten_places_of_slices(l, start, 0, index, 0);
    return aten_places_write(l, &places, function, start, updates);
}

/* The rows of a matrix of indices come as a vector, with offsets that are multiples of a size. */
static plait_size find_members(aten_lowering *l, const bags *b, plait_value offsets) {
    if (!offsets || offsets->op != PLAIT_OP_MAP || offsets->attrs.function != PLAIT_FN_MUL ||
        offsets->args[0]->op != PLAIT_OP_IOTA || !aten_is_number(l, "padding_idx", -1))
        return NULL;
    plait_value step = plait_value_behind_views(offsets->args[1]);
    plait_size members = step->op == PLAIT_OP_CONSTANT ? aten_const(l, step->attrs.integer)
                         : step->op == PLAIT_OP_SIZE   ? step->attrs.start
                                                       : NULL;
    return members && members->low > 0 &&
                   plait_size_mul(l->sizes, members, b->count) == nn_extent(l, b->indices, 0)
               ? members
               : NULL;
}

static bags read_bags(aten_lowering *l, plait_size count) {
    bags b = {.count = count, .indices = nn_integers(l, "indices")};
    plait_value offsets = nn_integers(l, "offsets");
    plait_size length = nn_extent(l, b.indices, 0);
    b.members = find_members(l, &b, offsets);
    if (b.members) {
        plait_value numbers = aten_positions(l, b.indices, 0);
        b.owners = b.counted =
            aten_binary(l, PLAIT_FN_DIV, numbers, aten_size(l, numbers, b.members));
        return b;
    }
    plait_value previous = nn_frame(l, offsets, 0, aten_const(l, -1), nn_extent(l, offsets, 0), 0);
    plait_value most = nn_masked(l, aten_cast(l, aten_positions(l, offsets, 0), PLAIT_BOOL),
                                 aten_size(l, offsets, length), 0);
    plait_build_check(l->graph, nn_between(l, previous, offsets, most), offsets,
                      "offsets must start at 0 and rise to at most the number of indices");
    b.owners = plait_build_scan(l->graph, PLAIT_FN_ADD, aten_count_each(l, offsets, length), 0);
    b.owners = aten_with_number(l, PLAIT_FN_SUB, b.owners, 1);
    plait_value padding = aten_operand(l, "padding_idx", PLAIT_I64);
    b.counted = nn_masked(l, aten_binary(l, PLAIT_FN_NE, b.indices, padding), b.owners, -1);
    return b;
}

static plait_value count_members(aten_lowering *l, const bags *b) {
    return b->members ? plait_build_broadcast(l->graph, plait_build_size(l->graph, b->members),
                                              &(plait_shape){1, {b->count}})
                      : aten_count_each(l, b->counted, b->count);
}

/* `rows` has one for each index. */
static plait_value sum_members(aten_lowering *l, const bags *b, plait_value rows) {
    if (!b->members)
        return fold_rows(l, PLAIT_FN_ADD, b->count, aten_number(l, rows, 0), b->counted, rows);
    rows = nn_split(l, rows, 0, (plait_size[]){b->count, b->members}, 2);
    return nn_merge(l, aten_reduce(l, PLAIT_FN_ADD, rows, 1U << 1), 0, 2);
}

static plait_value as_column(aten_lowering *l, plait_value vector) {
    return nn_merge(l, vector, 1, 1);
}

/* Divides a row for each bag by its size. */
static plait_value per_member(aten_lowering *l, const bags *b, plait_value x) {
    plait_value sizes = aten_with_number(l, PLAIT_FN_MAX, count_members(l, b), 1);
    return aten_div(l, x, as_column(l, aten_cast(l, sizes, aten_dtype(x))));
}

static plait_value has_members(aten_lowering *l, const bags *b) {
    return as_column(l, aten_cast(l, count_members(l, b), PLAIT_BOOL));
}

static plait_value weigh(aten_lowering *l, plait_value rows) {
    plait_value weights = nn_optional(l, "per_sample_weights");
    return weights ? aten_mul(l, rows, as_column(l, weights)) : rows;
}

/* A member replaces the maximum so far only if it is greater, so only a first NaN stays. The last
 * result is the index that each maximum came from. */
static plait_value maxima(aten_lowering *l, const bags *b, plait_value rows) {
    plait_value numbers = aten_positions(l, b->indices, 0);
    plait_value none = aten_size(l, numbers, nn_extent(l, numbers, 0));
    plait_value firsts = fold_rows(l, PLAIT_FN_MIN, b->count, none, b->counted, numbers);
    plait_value is_first =
        aten_binary(l, PLAIT_FN_EQ, numbers, aten_pick(l, firsts, 0, b->counted));
    plait_value stands = aten_binary(l, PLAIT_FN_LE, aten_is_nan(l, rows), as_column(l, is_first));
    rows = nn_masked(l, stands, rows, -INFINITY);
    plait_value peaks = fold_rows(l, PLAIT_FN_MAX, b->count, nn_lowest(l, rows), b->counted, rows);
    if (aten_wants(l, 3)) {
        plait_value hit = aten_binary(l, PLAIT_FN_EQ, rows, aten_pick(l, peaks, 0, b->counted));
        hit = aten_binary(l, PLAIT_FN_OR, hit, aten_is_nan(l, rows));
        plait_value chosen = fold_rows(l, PLAIT_FN_MIN, b->count, none, b->counted,
                                       aten_where(l, hit, as_column(l, numbers), none));
        l->results[3] = aten_pick(l, b->indices, 0, chosen);
    }
    return nn_masked(l, has_members(l, b), peaks, 0);
}

/* PyTorch gives the results that only a backward pass reads in the length and type it has use for.
 */
static void fit_result(aten_lowering *l, int32_t index) {
    if (!aten_wants(l, index))
        return;
    const plait_tensor_type *type = &l->types[index];
    plait_size length = type->shape.dims ? type->shape.at[0] : aten_const(l, 1);
    plait_value x = nn_frame(l, l->results[index], 0, aten_const(l, 0), length, 0);
    l->results[index] = aten_cast(l, x, type->dtype);
}

static plait_value embedding_bag(aten_lowering *l) {
    plait_value table = aten_tensor(l, "weight"), result;
    plait_size offsets = nn_extent(l, aten_tensor(l, "offsets"), 0);
    bags b =
        read_bags(l, plait_size_affine(l->sizes, offsets, 1, -aten_flag(l, "include_last_offset")));
    aten_places places = aten_places_of_slices(l, table, 0, b.indices, ATEN_INDEX_CHECKED);
    plait_value rows = weigh(l, aten_widen(l, aten_places_read(l, &places, table)));
    l->results[1] = b.owners;
    l->results[2] = l->results[3] = count_members(l, &b);
    if (aten_is_number(l, "mode", MAX))
        result = maxima(l, &b, rows);
    else
        result = sum_members(l, &b, rows);
    for (int32_t i = 1; i <= 3; i++)
        fit_result(l, i);
    return aten_is_number(l, "mode", MEAN) ? per_member(l, &b, result) : result;
}

static plait_value table_gradient(aten_lowering *l) {
    plait_value gradient = nn_widened(l, "grad");
    bags b = read_bags(l, nn_extent(l, gradient, 0));
    if (aten_is_number(l, "mode", MAX)) {
        plait_value table = nn_zeros(l, gradient, &l->shape);
        plait_value chosen =
            nn_masked(l, has_members(l, &b), nn_integers(l, "maximum_indices"), -1);
        aten_places places = aten_places_of_elements(l, table, 0, chosen, 0);
        return aten_places_write(l, &places, PLAIT_FN_ADD, table, gradient);
    }
    if (aten_is_number(l, "mode", MEAN))
        gradient = per_member(l, &b, gradient);
    plait_value rows = weigh(l, aten_pick(l, gradient, 0, b.counted));
    if (aten_flag(l, "scale_grad_by_freq")) {
        plait_value uses =
            aten_pick(l, aten_count_each(l, b.indices, l->shape.at[0]), 0, b.indices);
        rows = aten_div(l, rows, as_column(l, aten_cast(l, uses, aten_dtype(rows))));
    }
    return fold_rows(l, PLAIT_FN_ADD, l->shape.at[0], aten_number(l, rows, 0), b.indices, rows);
}

static plait_value sample_weights_gradient(aten_lowering *l) {
    plait_value gradient = nn_widened(l, "grad");
    bags b = read_bags(l, nn_extent(l, gradient, 0));
    plait_value rows = aten_widen(l, aten_pick(l, aten_tensor(l, "weight"), 0, b.indices));
    rows = aten_mul(l, rows, aten_pick(l, gradient, 0, b.counted));
    return aten_as_result(l, aten_reduce(l, PLAIT_FN_ADD, rows, 1U << 1), 0);
}

const aten_op aten_embedding_bag_ops[] = {
    {"_embedding_bag.default", embedding_bag, 0},
    {"_embedding_bag_forward_only.default", embedding_bag, 0},
    {"_embedding_bag_backward.default", table_gradient, 0},
    {"_embedding_bag_per_sample_weights_backward.default", sample_weights_gradient, 0},
    {0},
};
