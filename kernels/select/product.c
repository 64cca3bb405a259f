/* How matmuls are computed. */
#include "graph/ir/primitive.h"
#include "kernels/runtime/tiled.h"
#include "kernels/select/selector.h"

/* a is [batch..., rows, depth] and b [batch..., depth, columns], but b's batch dimensions are 1
 * where it is repeated. */
typedef struct matmul {
    plait_value a, b, zeros;
    int32_t batch_dims;
    plait_size rows, depth, columns;
    plait_shape result;
    bool is_reused; /* b is packed once for many calls, or for many trips of a loop */
} matmul;

static plait_value transposed(const selector *s, plait_value x) {
    return x ? plait_build_move(s->graph, x, x->shape.dims - 1, x->shape.dims - 2) : NULL;
}

/* With one row or one column, each element of the matrix is used once: it is a sum, which reads
 * the matrix in whatever order it lies. */
static plait_value multiply_by_vector(const selector *s, const matmul *m) {
    bool has_one_column = plait_size_is(m->columns, 1);
    plait_value matrix = has_one_column ? m->a : transposed(s, m->b);
    plait_value vector = select_in_memory(s, has_one_column ? transposed(s, m->b) : m->a);
    if (!matrix)
        return NULL;
    plait_shape shape = m->a->shape;
    shape.at[m->batch_dims] = matrix->shape.at[m->batch_dims];
    plait_value terms = select_combine(s, PLAIT_FN_MUL, matrix, vector, &shape);
    plait_value sum = terms ? select_fold(s, PLAIT_FN_ADD, terms, 2U << m->batch_dims) : NULL;
    return plait_build_reshape(s->graph, sum, &m->result);
}

/* Integers have no tile: each element is a sum along a row of a and a column of b. */
static plait_value multiply_as_sums(const selector *s, const matmul *m) {
    plait_size one = select_const(s, 1);
    plait_value a = select_split_dim(s, select_in_memory(s, m->a), m->batch_dims, m->rows, one);
    plait_value b = select_split_dim(s, select_in_memory(s, transposed(s, m->b)), m->batch_dims,
                                     one, m->columns);
    if (!a || !b)
        return NULL;
    plait_shape shape = a->shape;
    shape.at[m->batch_dims + 1] = m->columns;
    plait_value sums = plait_build_reduce(
        s->graph, PLAIT_FN_ADD, select_combine(s, PLAIT_FN_MUL, a, b, &shape), 4U << m->batch_dims);
    return plait_build_reshape(s->graph, sums, &m->result);
}

/* Many matrices, each so small that setting out to multiply it would take longer than doing so. */
static bool is_tiny(const selector *s, const matmul *m) {
    enum { LONGEST_SIDE = 8 };
    return m->batch_dims > 0 && plait_size_is_const(m->depth) && m->depth->constant > 0 &&
           m->depth->constant <= LONGEST_SIDE && select_estimate(s, m->rows) <= LONGEST_SIDE &&
           select_estimate(s, m->columns) <= (double)s->lanes;
}

static plait_value multiply_term_by_term(const selector *s, const matmul *m) {
    plait_value a = select_in_memory(s, m->a), b = select_in_memory(s, m->b), sum = NULL;
    plait_size one = select_const(s, 1);
    for (int64_t k = 0; k < m->depth->constant; k++) {
        plait_size at = select_const(s, k);
        plait_value column = plait_build_slice(s->graph, a, m->batch_dims + 1, at, one, 1);
        plait_value row = plait_build_slice(s->graph, b, m->batch_dims, at, one, 1);
        plait_value term = select_combine(s, PLAIT_FN_MUL, column, row, &m->result);
        sum = k ? plait_build_binary(s->graph, PLAIT_FN_ADD, sum, term) : term;
    }
    return sum;
}

enum { PIECE_DEPTH = 1024 };

/* A small result gives threads little to share, so a long sum is cut into a batch of pieces. That
 * also keeps it accurate. */
static bool is_deep(const selector *s, const matmul *m) {
    enum { FEWEST_PIECES = 8, LARGEST_RESULT = 1 << 16 };
    return !m->is_reused && m->result.dims + 2 <= PLAIT_MAX_DIMS &&
           select_estimate(s, m->depth) >= FEWEST_PIECES * PIECE_DEPTH &&
           plait_shape_estimate(s->graph->sizes, &m->result, s->symbols) <= LARGEST_RESULT;
}

/* A weight of bytes stays as narrow, and the driver widens a slice at a time. NULL for any other.
 */
static plait_value drive_codes(const selector *s, const matmul *m) {
    /* With fewer, making pairs of the weights takes longer than it saves. */
    enum { FEWEST_ROWS_FOR_PAIRS = 4 };
    plait_value args[3];
    plait_node node = {.op = PLAIT_OP_MATMUL, .dtype = PLAIT_F32, .shape = m->result, .args = args};
    if (m->a->dtype != PLAIT_F32 || !m->is_reused ||
        !select_pack_codes(s, select_find_codes(s, m->b), &node, args))
        return NULL;
    plait_value pairs = node.attrs.index != PLAIT_SCALED_CODES &&
                                select_estimate(s, m->rows) >= FEWEST_ROWS_FOR_PAIRS
                            ? select_find_pairs(s, m->a)
                            : NULL;
    args[0] = select_store_words(s, select_fill_up(s, pairs ? pairs : m->a, 1, 2));
    return plait_graph_add(s->graph, &node);
}

static plait_packing choose_packing(const selector *s, const matmul *m) {
    /* The driver packs b anew for each block of rows, in its cache. */
    enum { MOST_ROWS_UNPACKED = 4 * PLAIT_BLOCK_ROWS };
    if (m->is_reused || m->a->dtype == PLAIT_U8 || select_estimate(s, m->rows) > MOST_ROWS_UNPACKED)
        return PLAIT_PACKED;
    return select_traits_of(s, m->b).run == m->batch_dims ? PLAIT_BY_COLUMNS : PLAIT_BY_ROWS;
}

static plait_value drive(const selector *s, matmul m) {
    plait_graph *graph = s->graph;
    plait_node node = {.op = PLAIT_OP_MATMUL,
                       .dtype =
                           m.a->dtype == PLAIT_U8 ? PLAIT_I32 : plait_dtypes[m.a->dtype].compute,
                       .shape = m.result};
    plait_value narrow[] = {select_find_pairs(s, m.a), select_find_pairs(s, m.b)};
    if (narrow[0] && narrow[1])
        m.a = narrow[0], m.b = narrow[1];
    if (node.dtype != PLAIT_F64)
        node.attrs = (plait_attrs){.panel = s->panel, .integer = choose_packing(s, &m)};
    plait_value b;
    if (!node.attrs.panel)
        b = plait_build_store(graph, m.b, false);
    else if (node.attrs.integer == PLAIT_PACKED)
        b = select_pack(s, select_before_store(s, m.b, m.batch_dims + 1), m.batch_dims);
    else if (node.attrs.integer == PLAIT_BY_COLUMNS)
        b = select_store_words(s, transposed(s, m.b));
    else if (m.b->dtype == PLAIT_BF16)
        b = select_store(s, select_whole_words(s, m.b, m.batch_dims), false);
    else
        b = select_in_memory(s, m.b);
    if (!b)
        return NULL;
    plait_shape repeated = b->shape, columns = m.result;
    for (int32_t d = 0; d < m.batch_dims; d++)
        repeated.at[d] = m.result.at[d];
    if (!plait_shape_equal(&repeated, &b->shape))
        b = plait_build_store(graph, plait_build_broadcast(graph, b, &repeated), true);
    columns.at[m.batch_dims] = select_const(s, 1);
    node.arg_count = m.zeros ? 3 : 2;
    node.args = (plait_value[]){select_store_words(s, m.a), b,
                                m.zeros ? select_pack_zeros(s, m.zeros, &columns) : NULL};
    return plait_graph_add(graph, &node);
}

static matmul describe(const selector *s, plait_value a, plait_value b) {
    int32_t batch_dims = a->shape.dims - 2;
    matmul m = {.a = a, .b = b, .batch_dims = batch_dims, .result = a->shape};
    m.rows = a->shape.at[batch_dims];
    m.depth = a->shape.at[batch_dims + 1];
    m.columns = m.result.at[batch_dims + 1] = b->shape.at[batch_dims + 1];
    m.is_reused = !select_traits_of(s, b).varies || (a->loop && !b->loop);
    return m;
}

/* `count` pieces of `length` from `start` on along `dim`, as a new last batch dimension. */
static plait_value cut(const selector *s, plait_value x, int32_t dim, plait_size start,
                       plait_size count, plait_size length) {
    int32_t batch_dims = x->shape.dims - 2;
    x = plait_build_slice(s->graph, x, dim, start, plait_size_mul(s->graph->sizes, count, length),
                          1);
    return plait_build_move(s->graph, select_split_dim(s, x, dim, count, length), dim, batch_dims);
}

static plait_value sum_pieces(const selector *s, const matmul *m, plait_size start,
                              plait_size count, plait_size length) {
    plait_value a = cut(s, m->a, m->batch_dims + 1, start, count, length);
    plait_value b = cut(s, m->b, m->batch_dims, start, count, length);
    if (!a || !b)
        return NULL;
    plait_value sum = plait_build_reduce(s->graph, PLAIT_FN_ADD, drive(s, describe(s, a, b)),
                                         1U << m->batch_dims);
    return plait_build_reshape(s->graph, sum, &m->result);
}

static plait_value multiply_in_pieces(const selector *s, const matmul *m) {
    plait_sizes *sizes = s->graph->sizes;
    plait_size length = select_const(s, PIECE_DEPTH),
               count = plait_size_div(sizes, m->depth, length);
    plait_size rest = plait_size_mod(sizes, m->depth, length);
    plait_value sum = sum_pieces(s, m, select_const(s, 0), count, length);
    if (plait_size_is(rest, 0))
        return sum;
    plait_value last =
        sum_pieces(s, m, plait_size_sub(sizes, m->depth, rest), select_const(s, 1), rest);
    return plait_build_binary(s->graph, PLAIT_FN_ADD, sum, last);
}

/* With one matrix for every batch, the batches are just more rows. */
static plait_value multiply_as_rows(const selector *s, const matmul *m) {
    plait_graph *graph = s->graph;
    plait_size one = select_const(s, 1);
    plait_size rows = plait_size_product(graph->sizes, m->a->shape.at, m->batch_dims + 1);
    plait_value zeros = m->zeros;
    for (int32_t d = 0; zeros && d < m->batch_dims; d++)
        zeros = plait_build_slice(graph, zeros, d, select_const(s, 0), one, 1);
    plait_value flat = select_matmul(
        s, plait_build_reshape(graph, m->a, &(plait_shape){2, {rows, m->depth}}),
        plait_build_reshape(graph, m->b, &(plait_shape){2, {m->depth, m->columns}}),
        zeros ? plait_build_reshape(graph, zeros,
                                    &(plait_shape){2, {one, zeros->shape.at[m->batch_dims + 1]}})
              : NULL);
    return plait_build_reshape(graph, flat, &m->result);
}

plait_value select_matmul(const selector *s, plait_value a, plait_value b, plait_value zeros) {
    plait_graph *graph = s->graph;
    if (!a || !b)
        return NULL;
    matmul m = describe(s, a, b);
    plait_shape distinct = b->shape;
    if (b->op == PLAIT_OP_BROADCAST) {
        for (int32_t d = 0; d < m.batch_dims; d++)
            distinct.at[d] = b->args[0]->shape.at[d];
        m.b = plait_build_broadcast(graph, b->args[0], &distinct);
    }
    if (!m.b)
        return NULL;
    m.zeros = zeros;
    if (m.batch_dims &&
        plait_size_is(plait_size_product(graph->sizes, distinct.at, m.batch_dims), 1))
        return multiply_as_rows(s, &m);
    if (a->dtype != b->dtype || a->dtype == PLAIT_BF16)
        return drive(s, m);
    plait_value coded = drive_codes(s, &m);
    if (coded)
        return coded;
    if (plait_size_is(m.columns, 1) || (plait_size_is(m.rows, 1) && !m.is_reused))
        return multiply_by_vector(s, &m);
    if (is_tiny(s, &m))
        return multiply_term_by_term(s, &m);
    if (!plait_dtype_is_float(a->dtype))
        return multiply_as_sums(s, &m);
    return is_deep(s, &m) ? multiply_in_pieces(s, &m) : drive(s, m);
}
