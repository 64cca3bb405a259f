/* How matmuls are computed. */
#include "graph/ir/primitive.h"
#include "kernels/runtime/tiled.h"
#include "kernels/select/selector.h"

plait_value select_pack(const selector *s, plait_value b, int32_t batch_dims) {
    if (!b)
        return NULL;
    int32_t last = b->shape.dims - 1;
    b = select_blocks(s, b, last, s->panel, plait_build_real(s->graph, b->dtype, 0));
    return select_store(s, plait_build_move(s->graph, b, last, batch_dims), false);
}

/* a is [batch..., rows, depth] and b [batch..., depth, columns], but b's batch dimensions are 1
 * where it is repeated. */
typedef struct matmul {
    plait_value a, b;
    int32_t batch_dims;
    plait_size rows, depth, columns;
    plait_shape result;
    bool is_reused; /* b is packed once for many calls, or for many trips of a loop */
} matmul;

static plait_value transposed(const selector *s, plait_value x) {
    return x ? plait_build_move(s->graph, x, x->shape.dims - 1, x->shape.dims - 2) : NULL;
}

static plait_value multiply_elements(const selector *s, plait_value a, plait_value b,
                                     const plait_shape *shape) {
    a = plait_build_broadcast(s->graph, a, shape);
    return plait_build_binary(s->graph, PLAIT_FN_MUL, a, plait_build_broadcast(s->graph, b, shape));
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
    plait_value terms = multiply_elements(s, matrix, vector, &shape);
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
    plait_value sums = plait_build_reduce(s->graph, PLAIT_FN_ADD,
                                          multiply_elements(s, a, b, &shape), 4U << m->batch_dims);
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
        plait_value term = multiply_elements(s, column, row, &m->result);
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

/* The same view of the bfloat16 that x was widened from, or NULL. */
static plait_value find_narrow(const selector *s, plait_value x) {
    if (x->op == PLAIT_OP_CAST)
        return x->args[0]->dtype == PLAIT_BF16 ? x->args[0] : NULL;
    plait_value narrow =
        plait_node_family(x) == PLAIT_FAMILY_VIEW ? find_narrow(s, x->args[0]) : NULL;
    plait_node view = *x;
    view.dtype = PLAIT_BF16;
    view.args = &narrow;
    return narrow ? plait_graph_add(s->graph, &view) : NULL;
}

/* Makes the operands bfloat16 of an even depth, if they were bfloat16 and the CPU gains by it. */
static bool take_pairs(const selector *s, matmul *m) {
    if (!s->has_pairs || m->a->dtype != PLAIT_F32 || m->result.dims + 2 > PLAIT_MAX_DIMS)
        return false;
    plait_value a = find_narrow(s, m->a), b = find_narrow(s, m->b);
    if (!a || !b)
        return false;
    plait_value zero = plait_build_real(s->graph, PLAIT_BF16, 0);
    plait_size none = select_const(s, 0);
    plait_size odd = plait_size_mod(s->graph->sizes, m->depth, select_const(s, 2));
    m->a = plait_build_pad(s->graph, a, m->batch_dims + 1, none, odd, zero);
    m->b = plait_build_pad(s->graph, b, m->batch_dims, none, odd, zero);
    return true;
}

/* [batch..., panel, pair, column of the panel, 2] */
static plait_value pack_pairs(const selector *s, const matmul *m) {
    int32_t dim = m->batch_dims;
    plait_value b =
        select_blocks(s, m->b, dim + 1, s->panel, plait_build_real(s->graph, PLAIT_BF16, 0));
    b = select_split_dim(s, plait_build_move(s->graph, b, dim + 1, dim), dim + 1,
                         plait_size_ceil_div(s->graph->sizes, m->depth, 2), select_const(s, 2));
    return plait_build_store(s->graph, transposed(s, b), false);
}

static plait_packing choose_packing(const selector *s, const matmul *m) {
    /* The driver packs b anew for each block of rows, in its cache. */
    enum { MOST_ROWS_UNPACKED = 4 * PLAIT_BLOCK_ROWS };
    if (m->is_reused || select_estimate(s, m->rows) > MOST_ROWS_UNPACKED)
        return PLAIT_PACKED;
    return select_traits_of(s, m->b).run == m->batch_dims ? PLAIT_BY_COLUMNS : PLAIT_BY_ROWS;
}

/* Pairs need even strides, so they are stored without gaps. */
static plait_value store_operand(const selector *s, plait_value x, bool in_pairs) {
    return in_pairs ? select_store(s, x, false) : select_in_memory(s, x);
}

static plait_value drive(const selector *s, matmul m) {
    plait_graph *graph = s->graph;
    plait_node node = {.op = PLAIT_OP_MATMUL, .dtype = m.a->dtype, .shape = m.result};
    bool in_pairs = take_pairs(s, &m);
    if (!m.a || !m.b)
        return NULL;
    if (node.dtype == PLAIT_F32)
        node.attrs = (plait_attrs){.panel = s->panel, .integer = choose_packing(s, &m)};
    plait_value b = node.attrs.integer == PLAIT_BY_COLUMNS ? transposed(s, m.b) : m.b;
    if (!node.attrs.panel)
        b = plait_build_store(graph, b, false);
    else if (node.attrs.integer != PLAIT_PACKED)
        b = store_operand(s, b, in_pairs);
    else if (in_pairs)
        b = pack_pairs(s, &m);
    else
        b = select_pack(s, select_before_store(s, b, m.batch_dims + 1), m.batch_dims);
    if (!b)
        return NULL;
    plait_shape repeated = b->shape;
    for (int32_t d = 0; d < m.batch_dims; d++)
        repeated.at[d] = m.result.at[d];
    if (!plait_shape_equal(&repeated, &b->shape))
        b = plait_build_store(graph, plait_build_broadcast(graph, b, &repeated), true);
    node.arg_count = 2;
    node.args = (plait_value[]){store_operand(s, m.a, in_pairs), b};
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

plait_value select_matmul(const selector *s, plait_value a, plait_value b) {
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
    /* With one matrix for every batch, the batches are just more rows. */
    if (m.batch_dims &&
        plait_size_is(plait_size_product(graph->sizes, distinct.at, m.batch_dims), 1)) {
        plait_size rows = plait_size_product(graph->sizes, a->shape.at, m.batch_dims + 1);
        plait_value flat =
            select_matmul(s, plait_build_reshape(graph, a, &(plait_shape){2, {rows, m.depth}}),
                          plait_build_reshape(graph, m.b, &(plait_shape){2, {m.depth, m.columns}}));
        return plait_build_reshape(graph, flat, &m.result);
    }
    if (plait_size_is(m.columns, 1) || (plait_size_is(m.rows, 1) && !m.is_reused))
        return multiply_by_vector(s, &m);
    if (is_tiny(s, &m))
        return multiply_term_by_term(s, &m);
    if (!plait_dtype_is_float(a->dtype))
        return multiply_as_sums(s, &m);
    return is_deep(s, &m) ? multiply_in_pieces(s, &m) : drive(s, m);
}
