/* The products of a mixture of experts, where each run of rows has a matrix of its own.
 *
 * The runs' lengths are data. Each is padded to whole blocks of the mean length, so there are fewer
 * blocks than twice the groups, and one batched product takes each block with its group's matrix.
 */
#include "graph/aten/places.h"

/* Every index here is -1, or past the end, where it names nothing. */
typedef struct blocks {
    plait_value groups; /* [blocks]: the group of each */
    plait_value rows;   /* [blocks, height]: the row at each place */
    plait_value places; /* [rows]: the place of each, in row-major order */
} blocks;

/* For 0 to count - 1, the number of the run that each is in. */
static plait_value find_runs(aten_lowering *l, plait_value ends, plait_size count) {
    return aten_bisect(l, ends, plait_build_iota(l->graph, count), true);
}

static blocks cut_into_blocks(aten_lowering *l, plait_size row_count) {
    plait_value ends = aten_cast(l, aten_tensor(l, "offs"), PLAIT_I64);
    plait_size zero = aten_const(l, 0), one = aten_const(l, 1), groups = aten_shape(l, ends).at[0];
    if (aten_shape(l, ends).dims != 1 || groups->low < 1) {
        aten_refuse(l, "there are no groups");
        return (blocks){0};
    }
    plait_value none = aten_number(l, ends, -1);
    plait_value starts = plait_build_pad(l->graph, ends, 0, one, zero, aten_number(l, ends, 0));
    starts = plait_build_slice(l->graph, starts, 0, zero, groups, 1);
    plait_value ok = aten_binary(l, PLAIT_FN_AND, aten_binary(l, PLAIT_FN_LE, starts, ends),
                                 aten_binary(l, PLAIT_FN_LE, ends, aten_size(l, ends, row_count)));
    plait_build_check(l->graph, ok, ends, "the ends of the groups fall, or pass the last row");

    plait_size height = plait_size_div(l->sizes, plait_size_sub(l->sizes, row_count, one), groups);
    height = plait_size_max(l->sizes, plait_size_add(l->sizes, height, one), one);
    plait_size count =
        plait_size_min(l->sizes, row_count, plait_size_affine(l->sizes, groups, 2, -1));
    plait_value step = aten_size(l, ends, height);
    plait_value room = aten_add(l, aten_sub(l, ends, starts), step);
    plait_value needed = aten_div(l, aten_with_number(l, PLAIT_FN_SUB, room, 1), step);
    plait_value block_ends = plait_build_scan(l->graph, PLAIT_FN_ADD, needed, 0);
    plait_value shifts = aten_mul(l, aten_sub(l, block_ends, needed), step);
    shifts = aten_sub(l, shifts, starts);

    blocks made = {.groups = find_runs(l, block_ends, count)};
    plait_value column = aten_place(l, made.groups, 0, 2);
    plait_value places = plait_build_iota(l->graph, plait_size_mul(l->sizes, count, height));
    places = plait_build_reshape(l->graph, places, &(plait_shape){2, {count, height}});
    plait_value rows = aten_sub(l, places, aten_pick(l, shifts, 0, column));
    made.rows =
        aten_where(l, aten_binary(l, PLAIT_FN_LT, rows, aten_pick(l, ends, 0, column)), rows, none);
    plait_value owners = find_runs(l, ends, row_count);
    places = aten_add(l, plait_build_iota(l->graph, row_count), aten_pick(l, shifts, 0, owners));
    made.places = aten_where(l, aten_binary(l, PLAIT_FN_LT, owners, aten_size(l, owners, groups)),
                             places, none);
    return made;
}

static plait_value transposed(aten_lowering *l, plait_value x) {
    bool is_batch = aten_shape(l, x).dims == 3;
    return plait_build_permute(l->graph, x, (int32_t[PLAIT_MAX_DIMS]){!is_batch, 2 * is_batch, 1});
}

/* [rows, K] with [groups, K, N]. Rows after the last group give zeros. */
static plait_value rows_by_matrices(aten_lowering *l, plait_value x, plait_value matrices) {
    if (aten_shape(l, x).dims != 2 || aten_shape(l, matrices).dims != 3)
        return aten_refuse(l, "the operands are not rows and a batch of matrices");
    blocks b = cut_into_blocks(l, aten_shape(l, x).at[0]);
    plait_value y = plait_build_matmul(l->graph, aten_widen(l, aten_pick(l, x, 0, b.rows)),
                                       aten_widen(l, aten_pick(l, matrices, 0, b.groups)));
    plait_shape shape = aten_shape(l, y);
    shape = (plait_shape){2, {plait_size_mul(l->sizes, shape.at[0], shape.at[1]), shape.at[2]}};
    return aten_pick(l, plait_build_reshape(l->graph, y, &shape), 0, b.places);
}

/* [rows, K] with [rows, N], summed over the rows of each group. */
static plait_value sums_of_rows(aten_lowering *l, plait_value x, plait_value y) {
    if (aten_shape(l, x).dims != 2 || aten_shape(l, y).dims != 2)
        return aten_refuse(l, "the operands are not rows");
    blocks b = cut_into_blocks(l, aten_shape(l, x).at[0]);
    plait_value parts =
        plait_build_matmul(l->graph, transposed(l, aten_widen(l, aten_pick(l, x, 0, b.rows))),
                           aten_widen(l, aten_pick(l, y, 0, b.rows)));
    plait_shape shape = aten_shape(l, parts);
    shape.at[0] = aten_shape(l, aten_tensor(l, "offs")).at[0];
    plait_value zeros = plait_build_broadcast(l->graph, aten_number(l, parts, 0), &shape);
    aten_places places = aten_places_of_slices(l, zeros, 0, b.groups, 0);
    return aten_places_write(l, &places, PLAIT_FN_ADD, zeros, parts);
}

static plait_value grouped_mm(aten_lowering *l) {
    plait_value a = aten_tensor(l, "self"), b = aten_tensor(l, "mat2");
    if (aten_given(l, "bias"))
        return aten_refuse(l, "a bias is not implemented");
    if (!aten_given(l, "offs"))
        return plait_build_matmul(l->graph, aten_widen(l, a), aten_widen(l, b));
    return l->shape.dims == 3 ? sums_of_rows(l, transposed(l, a), b) : rows_by_matrices(l, a, b);
}

static plait_value experts(aten_lowering *l) {
    return rows_by_matrices(l, aten_tensor(l, "input"), aten_tensor(l, "weight"));
}

static plait_value experts_backward(aten_lowering *l) {
    plait_value gradient = aten_tensor(l, "grad_output");
    l->results[1] = sums_of_rows(l, aten_tensor(l, "input"), gradient);
    return rows_by_matrices(l, gradient, transposed(l, aten_tensor(l, "weight")));
}

const aten_op aten_grouped_ops[] = {
    {"_grouped_mm.default", grouped_mm, 0},
    /* Tracing takes that op only in bfloat16, so transformers has these for the other types. */
    {"transformers.grouped_mm_fallback.default", experts, 0},
    {"transformers.grouped_mm_fallback_backward.default", experts_backward, 0},
    {0},
};
