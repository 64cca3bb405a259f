/* Random graphs of whole numbers. A bound on every value keeps float32 exact, so that no order of
 * summing can change a result. */
#include "graph/base/integer.h"
#include "tests/harness/harness.h"

#include <math.h>

/* Symbols are tried at values up to this. */
static const int64_t largest_symbols[] = {7, 19};
enum { MOST_VALUES = 24, MOST_ELEMENTS = 20000, LARGEST_BOUND = 1 << 22 };

typedef struct bounded {
    plait_value value;
    double bound;
} bounded;

typedef struct maker {
    test_case *c;
    plait_graph *graph;
    bounded values[MOST_VALUES];
    int32_t count;
} maker;

static int32_t pick(const maker *m, int32_t count) {
    return (int32_t)test_random(m->c, 0, count - 1);
}

static double largest(plait_size size) {
    return plait_size_estimate(size, largest_symbols);
}

static plait_size random_size(const maker *m) {
    static const int64_t sizes[] = {1, 2, 3, 4, 6, 7, 16, 17, 32, 70, S0, S0, S1};
    return test_size(m->c, sizes[pick(m, PLAIT_COUNT_OF(sizes))]);
}

/* Its dimensions in a random order, with gaps if `spread`. */
static plait_port random_port(const maker *m, plait_role role, plait_dtype dtype,
                              const plait_shape *shape, bool spread) {
    double keys[PLAIT_MAX_DIMS];
    int32_t order[PLAIT_MAX_DIMS];
    plait_size strides[PLAIT_MAX_DIMS];
    bool shuffled = pick(m, 3) == 0;
    plait_shape roomy = *shape;
    for (int32_t d = 0; d < shape->dims; d++) {
        keys[d] = shuffled ? pick(m, 100) : 0;
        roomy.at[d] =
            plait_size_affine(m->graph->sizes, shape->at[d], 1, spread && pick(m, 6) == 0);
    }
    plait_order_descending(keys, shape->dims, order);
    plait_shape_strides(m->graph->sizes, &roomy, order, strides);
    return plait_port_make(m->graph, "", role, dtype, shape, strides);
}

static bounded new_source(const maker *m, plait_dtype dtype, const plait_shape *shape) {
    bool is_weight = m->count > 0 && pick(m, 3) > 0;
    for (int32_t d = 0; d < shape->dims; d++)
        is_weight &= plait_size_is_const(shape->at[d]);
    plait_port port =
        random_port(m, is_weight ? PLAIT_ROLE_WEIGHT : PLAIT_ROLE_INPUT, dtype, shape, true);
    return (bounded){plait_graph_add_source(m->graph, port), 3};
}

/* An earlier value that broadcasts to `shape`, or a new source that does. */
static bounded companion(const maker *m, plait_dtype dtype, const plait_shape *shape) {
    plait_shape small = *shape;
    for (int32_t d = 0; d < shape->dims; d++)
        small.at[d] = pick(m, 4) ? shape->at[d] : test_size(m->c, 1);
    bounded found = {0};
    for (int32_t i = 0; i < m->count; i++) {
        const plait_shape *has = &m->values[i].value->shape;
        bool fits = has->dims == shape->dims && pick(m, 2);
        for (int32_t d = 0; fits && d < shape->dims; d++)
            fits = has->at[d] == shape->at[d] || plait_size_is(has->at[d], 1);
        found = fits ? m->values[i] : found;
    }
    found = found.value ? found : new_source(m, dtype, &small);
    found.value =
        plait_build_broadcast(m->graph, plait_build_cast(m->graph, found.value, dtype), shape);
    return found;
}

static bounded make_map(const maker *m, bounded x, int32_t dim) {
    static const plait_function functions[] = {PLAIT_FN_ADD, PLAIT_FN_SUB, PLAIT_FN_MUL,
                                               PLAIT_FN_MAX, PLAIT_FN_MIN, PLAIT_FN_LT};
    plait_function function = functions[pick(m, PLAIT_COUNT_OF(functions))];
    bounded y = companion(m, x.value->dtype, &x.value->shape);
    if (pick(m, 6) == 0) {
        plait_shape line = x.value->shape;
        for (int32_t d = 0; d < line.dims; d++)
            line.at[d] = d == dim ? line.at[d] : test_size(m->c, 1);
        plait_value iota =
            plait_build_cast(m->graph, plait_build_iota(m->graph, line.at[dim]), x.value->dtype);
        y = (bounded){test_reshape(m->c, iota, line), largest(line.at[dim])};
    }
    plait_value result = test_binary(m->c, function, x.value, y.value);
    if (function == PLAIT_FN_LT)
        result = plait_build_where(m->graph, result, x.value,
                                   plait_build_unary(m->graph, PLAIT_FN_NEG, x.value));
    return (bounded){result, function == PLAIT_FN_MUL ? x.bound * y.bound : x.bound + y.bound};
}

static bounded make_cast(const maker *m, bounded x, int32_t dim) {
    static const plait_dtype dtypes[] = {PLAIT_F32, PLAIT_F32, PLAIT_F64, PLAIT_I32, PLAIT_I64};
    plait_value from = dim == 1 ? plait_build_cast(m->graph, x.value, PLAIT_BOOL) : x.value;
    return (bounded){plait_build_cast(m->graph, from, dtypes[pick(m, PLAIT_COUNT_OF(dtypes))]),
                     fmax(1, x.bound)};
}

static bounded make_reshape(const maker *m, bounded x, int32_t dim) {
    plait_sizes *sizes = m->graph->sizes;
    const plait_shape *old = &x.value->shape;
    int32_t joined = dim + 1 < old->dims && pick(m, 2) ? 2 : 1;
    plait_size count = plait_size_product(sizes, old->at + dim, joined);
    plait_size factor = plait_size_gcd(sizes, count, random_size(m));
    plait_shape shape = {0};
    for (int32_t d = 0; d < old->dims; d += d == dim ? joined : 1) {
        bool splits = d == dim && (joined == 1 || pick(m, 2));
        shape.at[shape.dims++] = d != dim ? old->at[d]
                                 : splits ? plait_size_div(sizes, count, factor)
                                          : count;
        if (splits)
            shape.at[shape.dims++] = factor;
    }
    return (bounded){test_reshape(m->c, x.value, shape), x.bound};
}

static bounded make_permute(const maker *m, bounded x, int32_t dim) {
    int32_t order[PLAIT_MAX_DIMS], other = pick(m, x.value->shape.dims);
    for (int32_t d = 0; d < x.value->shape.dims; d++)
        order[d] = d == dim ? other : d == other ? dim : d;
    return (bounded){plait_build_permute(m->graph, x.value, order), x.bound};
}

static bounded make_slice(const maker *m, bounded x, int32_t dim) {
    plait_sizes *sizes = m->graph->sizes;
    plait_size extent = x.value->shape.at[dim],
               half = plait_size_div(sizes, extent, test_size(m->c, 2));
    plait_size last = plait_size_affine(sizes, extent, 1, -1), one = test_size(m->c, 1);
    plait_size starts[] = {test_size(m->c, 0), half, one, last};
    plait_size lengths[] = {half, plait_size_sub(sizes, extent, half), half, extent};
    static const int64_t steps[] = {1, 1, 2, -1};
    int32_t kind = pick(m, 4);
    return (bounded){
        plait_build_slice(m->graph, x.value, dim, starts[kind], lengths[kind], steps[kind]),
        x.bound};
}

static bounded make_pad(const maker *m, bounded x, int32_t dim) {
    plait_size extent = x.value->shape.at[dim], before = test_size(m->c, pick(m, 3));
    plait_value padded = plait_build_pad(m->graph, x.value, dim, before, test_size(m->c, 2),
                                         plait_build_integer(m->graph, x.value->dtype, pick(m, 3)));
    int64_t step = 1 + pick(m, 2);
    if (pick(m, 2))
        padded = plait_build_window(m->graph, padded, dim,
                                    plait_size_ceil_div(m->graph->sizes, extent, step),
                                    test_size(m->c, 2), step, 1 + pick(m, 2));
    return (bounded){padded, x.bound + 2};
}

static bounded make_concat(const maker *m, bounded x, int32_t dim) {
    plait_value parts[6] = {x.value};
    int32_t count = 2 + pick(m, 2) * pick(m, 5);
    for (int32_t i = 1; i < count; i++) {
        plait_shape shape = x.value->shape;
        shape.at[dim] = pick(m, 2) ? shape.at[dim] : random_size(m);
        bounded part = companion(m, x.value->dtype, &shape);
        parts[i] = part.value;
        x.bound = fmax(x.bound, part.bound);
    }
    return (bounded){plait_build_concat(m->graph, parts, count, dim), x.bound};
}

/* Data, or arithmetic on the position along `dim`. Either may fall outside. */
static plait_value make_index(const maker *m, const plait_shape *shape, int32_t dim) {
    static const plait_function functions[] = {PLAIT_FN_ADD, PLAIT_FN_SUB, PLAIT_FN_MUL,
                                               PLAIT_FN_DIV, PLAIT_FN_REM, PLAIT_FN_MIN,
                                               PLAIT_FN_MAX};
    if (pick(m, 3) > 0)
        return companion(m, PLAIT_I64, shape).value;
    plait_value index = plait_build_iota(m->graph, shape->at[dim]);
    for (int32_t i = pick(m, 4); i > 0; i--)
        index = test_binary(m->c, functions[pick(m, PLAIT_COUNT_OF(functions))], index,
                            plait_build_integer(m->graph, PLAIT_I64, 1 + pick(m, 4)));
    plait_shape line = *shape;
    for (int32_t d = 0; d < line.dims; d++)
        line.at[d] = d == dim ? line.at[d] : test_size(m->c, 1);
    return plait_build_broadcast(m->graph, test_reshape(m->c, index, line), shape);
}

static bounded make_indexed(const maker *m, bounded x, int32_t dim) {
    static const plait_function functions[] = {PLAIT_FN_ADD, PLAIT_FN_MAX, PLAIT_FN_LAST};
    plait_shape shape = x.value->shape;
    int32_t from[PLAIT_MAX_DIMS], other = pick(m, shape.dims), count = other == dim ? 1 : 2;
    shape.at[dim] = random_size(m);
    for (int32_t d = 0; d < shape.dims; d++)
        from[d] = d == dim || d == other ? -1 : d;
    plait_value indices[2] = {make_index(m, &shape, dim)};
    indices[1] = make_index(m, &shape, other);
    if (pick(m, 2))
        return (bounded){plait_build_gather(m->graph, x.value, from, indices, count), x.bound};
    bounded updates = companion(m, x.value->dtype, &shape);
    plait_function function = functions[pick(m, PLAIT_COUNT_OF(functions))];
    return (bounded){
        plait_build_scatter(m->graph, function, x.value, updates.value, from, indices, count),
        x.bound + updates.bound * largest(shape.at[dim]) * largest(shape.at[other])};
}

static bounded make_sort(const maker *m, bounded x, int32_t dim) {
    plait_size length = x.value->shape.at[x.value->shape.dims - 1];
    plait_size count = dim % 2 ? length : plait_size_min(m->graph->sizes, length, random_size(m));
    return (bounded){plait_build_sort(m->graph, x.value, count, pick(m, 2)), largest(length)};
}

static bounded make_fold(const maker *m, bounded x, int32_t dim) {
    const plait_shape *shape = &x.value->shape;
    int32_t other = pick(m, shape->dims);
    plait_size count = other == dim
                           ? shape->at[dim]
                           : plait_size_mul(m->graph->sizes, shape->at[dim], shape->at[other]);
    /* The greatest of nothing is not a whole number. */
    plait_function function = count->low > 0 && pick(m, 2) ? PLAIT_FN_MAX : PLAIT_FN_ADD;
    double bound =
        x.bound *
        (function == PLAIT_FN_ADD ? fmax(1, fmax(largest(count), largest(shape->at[dim]))) : 1);
    if (pick(m, 5) == 0)
        return (bounded){plait_build_scan(m->graph, function, x.value, dim), bound};
    plait_value folded = plait_build_reduce(m->graph, function, x.value, 1U << dim | 1U << other);
    return pick(m, 2)
               ? (bounded){folded, bound}
               : (bounded){test_binary(m->c, PLAIT_FN_SUB, x.value, folded), bound + x.bound};
}

static plait_value as_float(const maker *m, plait_value x) {
    return x->dtype == PLAIT_F64 ? x : plait_build_cast(m->graph, x, PLAIT_F32);
}

static bounded make_matmul(const maker *m, bounded x, int32_t dim) {
    plait_shape shape = x.value->shape;
    if (shape.dims < 2)
        return make_reshape(m, x, dim);
    plait_value a = dim ? as_float(m, x.value) : x.value;
    plait_size depth = shape.at[shape.dims - 2] = shape.at[shape.dims - 1];
    shape.at[shape.dims - 1] = random_size(m);
    bounded b = companion(m, a->dtype, &shape);
    return (bounded){plait_build_matmul(m->graph, a, b.value), x.bound * b.bound * largest(depth)};
}

/* As PyTorch has it: flattened, multiplied, given a bias, and shaped back. */
static bounded make_linear(const maker *m, bounded x, int32_t dim) {
    plait_sizes *sizes = m->graph->sizes;
    plait_shape shape = x.value->shape;
    plait_size depth = plait_size_product(sizes, shape.at + dim, shape.dims - dim);
    plait_shape flat = {2, {plait_size_product(sizes, shape.at, dim), depth}};
    shape.at[dim] = random_size(m);
    shape.dims = dim + 1;
    plait_value a = test_reshape(m->c, as_float(m, x.value), flat);
    plait_value weight = new_source(m, a->dtype, &(plait_shape){2, {depth, shape.at[dim]}}).value;
    plait_value bias = new_source(m, a->dtype, &(plait_shape){1, {shape.at[dim]}}).value;
    plait_value result =
        test_binary(m->c, PLAIT_FN_ADD, plait_build_matmul(m->graph, a, weight), bias);
    return (bounded){test_reshape(m->c, result, shape), 3 + x.bound * 3 * largest(depth)};
}

static bounded make_conv(const maker *m, bounded x, int32_t dim) {
    plait_shape shape = x.value->shape;
    if (shape.dims < 3 || !plait_size_is_const(shape.at[1]) || shape.at[1]->constant == 0)
        return make_reshape(m, x, dim);
    int64_t channels = shape.at[1]->constant, choices[] = {1, 1, channels, channels % 2 ? 1 : 2};
    plait_conv_geometry geometry = {.groups = choices[pick(m, 4)]};
    int64_t taps = 1, outputs[] = {1, 2, 5, 20};
    shape.at[0] = test_size(m->c, geometry.groups * outputs[pick(m, geometry.groups > 2 ? 2 : 4)]);
    shape.at[1] = test_size(m->c, channels / geometry.groups);
    for (int32_t d = 0; d < shape.dims - 2; d++) {
        int64_t length = 1 + pick(m, 3);
        geometry.stride[d] = 1 + pick(m, 2) * pick(m, 3);
        geometry.dilation[d] = 1 + pick(m, 2) * pick(m, 2);
        int64_t lacking =
            (length - 1) * geometry.dilation[d] + 1 - plait_max(0, shape.at[2 + d]->low);
        geometry.padding[d] = plait_max(pick(m, 2), (lacking + 1) / 2);
        shape.at[2 + d] = test_size(m->c, length);
        taps *= length;
    }
    plait_value input = as_float(m, x.value), weight = new_source(m, input->dtype, &shape).value;
    return (bounded){plait_build_conv(m->graph, input, weight, &geometry),
                     x.bound * 3 * (double)(taps * channels)};
}

/* Two carries that feed each other, over the rows of x. Clamping keeps them small. */
static bounded make_loop(const maker *m, bounded x, int32_t dim) {
    plait_graph *graph = m->graph;
    plait_shape row = {.dims = x.value->shape.dims - 1};
    int32_t from[PLAIT_MAX_DIMS];
    for (int32_t d = 0; d <= row.dims; d++) {
        from[d] = d == dim ? -1 : d - (d > dim);
        row.at[d] = x.value->shape.at[d + (d >= dim && d < row.dims)];
    }
    plait_value sequence = as_float(m, x.value),
                step = plait_build_step(graph, x.value->shape.at[dim]);
    bounded first = companion(m, sequence->dtype, &row);
    plait_value carries[2] = {plait_build_carry(graph, step, first.value)};
    carries[1] = plait_build_carry(graph, step, first.value);
    plait_value index = plait_build_broadcast(graph, step, &row), mixed = carries[0];
    plait_value element = plait_build_gather(graph, sequence, from, &index, 1);
    if (row.dims >= 2) {
        plait_shape square = row;
        square.at[row.dims - 2] = row.at[row.dims - 1];
        mixed = plait_build_matmul(graph, mixed, new_source(m, sequence->dtype, &square).value);
    }
    plait_value limit = plait_build_integer(graph, sequence->dtype, 5), nexts[2], histories[2];
    nexts[1] =
        test_binary(m->c, PLAIT_FN_REM, test_binary(m->c, PLAIT_FN_ADD, mixed, element), limit);
    nexts[0] = pick(m, 2) ? carries[1] : test_binary(m->c, PLAIT_FN_SUB, nexts[1], carries[1]);
    plait_build_loop(graph, carries, nexts, 2, histories);
    double bound = first.bound + 10, width = row.dims ? largest(row.at[row.dims - 1]) : 1;
    return (bounded){histories[pick(m, 2)],
                     3 * bound * width + x.bound < LARGEST_BOUND ? bound : LARGEST_BOUND};
}

static bool is_modest(const maker *m, bounded made) {
    return made.bound < LARGEST_BOUND && made.value->shape.dims <= 5 &&
           largest(plait_shape_count(m->graph->sizes, &made.value->shape)) <= MOST_ELEMENTS;
}

static bounded first_source(const maker *m) {
    plait_shape shape = {.dims = 1 + pick(m, 4)};
    do {
        for (int32_t d = 0; d < shape.dims; d++)
            shape.at[d] = random_size(m);
    } while (largest(plait_shape_count(m->graph->sizes, &shape)) > MOST_ELEMENTS);
    return new_source(m, PLAIT_F32, &shape);
}

void test_make_random_graph(test_case *c) {
    static bounded (*const makers[])(const maker *, bounded, int32_t) = {
        make_map,   make_map,  make_map,    make_cast,    make_reshape, make_permute,
        make_slice, make_pad,  make_concat, make_indexed, make_indexed, make_sort,
        make_loop,  make_fold, make_fold,   make_matmul,  make_linear,  make_conv};
    maker m = {.c = c, .graph = c->graph};
    m.values[0] = first_source(&m);
    m.count = 1;
    for (int32_t wanted = 4 + pick(&m, MOST_VALUES - 4), tries = 0; m.count < wanted && tries < 200;
         tries++) {
        bounded x = m.values[m.count - 1 - (pick(&m, 5) ? 0 : pick(&m, m.count))];
        int32_t dim = x.value ? pick(&m, x.value->shape.dims) : 0;
        bounded made = makers[pick(&m, PLAIT_COUNT_OF(makers))](&m, x, dim);
        assert_ok(plait_graph_status(m.graph, &c->error), &c->error);
        if (made.value && is_modest(&m, made))
            m.values[m.count++] = made;
    }
    for (int32_t i = 0; i < m.count; i++) {
        plait_value value = m.values[i].value;
        if (i + 1 == m.count || pick(&m, 6) == 0)
            plait_graph_add_output(
                m.graph, random_port(&m, PLAIT_ROLE_OUTPUT, value->dtype, &value->shape, true),
                value);
    }
}
