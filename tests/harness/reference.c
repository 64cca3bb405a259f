/* Each primitive as build.h describes it, one element at a time. */
#include "tests/harness/harness.h"

#include <math.h>
#include <string.h>

typedef struct site {
    plait_value node;
    const test_array *values;
    const int64_t *symbols;
    int64_t trip;
} site;

static int64_t evaluate(plait_size size, const int64_t *symbols) {
    int64_t value;
    assert_true(plait_size_evaluate(size, symbols, &value));
    return value;
}

test_array test_array_make(plait_arena *arena, const plait_shape *shape, const int64_t *symbols) {
    test_array array = {.dims = shape->dims, .count = 1};
    for (int32_t d = 0; d < shape->dims; d++)
        array.count *= array.shape[d] = evaluate(shape->at[d], symbols);
    array.at = PLAIT_NEW(arena, double, array.count);
    return array;
}

void test_unravel(const int64_t *shape, int32_t dims, int64_t flat, int64_t *index) {
    for (int32_t d = dims - 1; d >= 0 && shape[d] > 0; d--) {
        index[d] = flat % shape[d];
        flat /= shape[d];
    }
}

double *test_element(const test_array *array, const int64_t *index) {
    int64_t flat = 0;
    for (int32_t d = 0; d < array->dims; d++)
        flat = flat * array->shape[d] + index[d];
    return &array->at[flat];
}

double test_apply(plait_function function, double a, double b) {
    static double (*const unary[PLAIT_FN_COUNT])(double) = {
        [PLAIT_FN_ABS] = fabs,    [PLAIT_FN_FLOOR] = floor, [PLAIT_FN_CEIL] = ceil,
        [PLAIT_FN_TRUNC] = trunc, [PLAIT_FN_ROUND] = rint,  [PLAIT_FN_SQRT] = sqrt,
        [PLAIT_FN_EXP] = exp,     [PLAIT_FN_TANH] = tanh,   [PLAIT_FN_ERF] = erf,
        [PLAIT_FN_EXPM1] = expm1, [PLAIT_FN_LOG] = log,     [PLAIT_FN_LOG1P] = log1p,
        [PLAIT_FN_SIN] = sin,     [PLAIT_FN_COS] = cos,     [PLAIT_FN_TAN] = tan,
        [PLAIT_FN_ASIN] = asin,   [PLAIT_FN_ACOS] = acos,   [PLAIT_FN_ATAN] = atan,
        [PLAIT_FN_LOG2] = log2,   [PLAIT_FN_LOG10] = log10, [PLAIT_FN_EXP2] = exp2};
    static double (*const binary[PLAIT_FN_COUNT])(double,
                                                  double) = {[PLAIT_FN_REM] = fmod,
                                                             [PLAIT_FN_POW] = pow,
                                                             [PLAIT_FN_ATAN2] = atan2,
                                                             [PLAIT_FN_HYPOT] = hypot,
                                                             [PLAIT_FN_COPYSIGN] = copysign};
    if (unary[function])
        return unary[function](a);
    if (binary[function])
        return binary[function](a, b);
    double either = isnan(a) || isnan(b) ? NAN : 0;
    const double results[PLAIT_FN_COUNT] = {[PLAIT_FN_ADD] = a + b,
                                            [PLAIT_FN_SUB] = a - b,
                                            [PLAIT_FN_MUL] = a * b,
                                            [PLAIT_FN_NEG] = -a,
                                            [PLAIT_FN_LAST] = b,
                                            [PLAIT_FN_DIV] = a / b,
                                            [PLAIT_FN_EQ] = a == b,
                                            [PLAIT_FN_NE] = a != b,
                                            [PLAIT_FN_LT] = a < b,
                                            [PLAIT_FN_LE] = a <= b,
                                            [PLAIT_FN_MAX] = (a > b ? a : b) + either,
                                            [PLAIT_FN_MIN] = (a < b ? a : b) + either};
    return results[function];
}

static const test_array *operand(const site *s, int32_t i) {
    return &s->values[s->node->args[i]->id];
}

static double read(const site *s, int32_t i, const int64_t *index) {
    return *test_element(operand(s, i), index);
}

static double fold(const site *s, int64_t *at) {
    const plait_attrs *attrs = &s->node->attrs;
    const test_array *x = operand(s, 0);
    int64_t extents[PLAIT_MAX_DIMS] = {0}, offsets[PLAIT_MAX_DIMS] = {0},
            index[PLAIT_MAX_DIMS] = {0}, count = 1;
    for (int32_t d = 0; d < x->dims; d++) {
        bool scanned = s->node->op == PLAIT_OP_SCAN && d == attrs->dim;
        count *= extents[d] = scanned ? at[d] + 1 : attrs->reduced >> d & 1 ? x->shape[d] : 1;
        at[d] *= !scanned;
    }
    static const double identities[PLAIT_FN_COUNT] = {
        [PLAIT_FN_MUL] = 1, [PLAIT_FN_MAX] = -INFINITY, [PLAIT_FN_MIN] = INFINITY};
    double total = identities[attrs->function];
    for (int64_t i = 0; i < count; i++) {
        test_unravel(extents, x->dims, i, offsets);
        for (int32_t d = 0; d < x->dims; d++)
            index[d] = at[d] + offsets[d];
        total = test_apply(attrs->function, total, read(s, 0, index));
    }
    return total;
}

static double multiply(const site *s, int64_t *at) {
    int32_t last = s->node->shape.dims - 1;
    int64_t in_b[PLAIT_MAX_DIMS];
    memcpy(in_b, at, sizeof in_b);
    double total = 0;
    for (at[last] = in_b[last - 1] = 0; at[last] < operand(s, 0)->shape[last];
         at[last]++, in_b[last - 1]++)
        total += read(s, 0, at) * read(s, 1, in_b);
    return total;
}

static double convolve(const site *s, const int64_t *at) {
    const plait_conv_geometry *conv = &s->node->attrs.conv;
    const test_array *x = operand(s, 0), *weight = operand(s, 1);
    int64_t each = weight->count / weight->shape[0], tap[PLAIT_MAX_DIMS] = {0};
    double total = 0;
    for (int64_t i = at[1] * each; i < (at[1] + 1) * each; i++) {
        test_unravel(weight->shape, weight->dims, i, tap);
        int64_t index[PLAIT_MAX_DIMS] = {
            at[0], at[1] / (weight->shape[0] / conv->groups) * weight->shape[1] + tap[1]};
        bool inside = true;
        for (int32_t d = 2; d < x->dims; d++) {
            index[d] =
                at[d] * conv->stride[d - 2] + tap[d] * conv->dilation[d - 2] - conv->padding[d - 2];
            inside &= index[d] >= 0 && index[d] < x->shape[d];
        }
        total += inside ? weight->at[i] * read(s, 0, index) : 0;
    }
    return total;
}

static double attend(const site *s, const int64_t *at) {
    const test_array *q = operand(s, 0), *k = operand(s, 1);
    int64_t head = at[1] / (q->shape[1] / k->shape[1]);
    double total = 0, weights = 0;
    for (int64_t key = 0; key < k->shape[2] && (!s->node->attrs.integer || key <= at[2]); key++) {
        const double *query = test_element(q, (int64_t[PLAIT_MAX_DIMS]){at[0], at[1], at[2], 0});
        const double *against = test_element(k, (int64_t[PLAIT_MAX_DIMS]){at[0], head, key, 0});
        double score = 0;
        for (int64_t e = 0; e < q->shape[3]; e++)
            score += query[e] * against[e] * s->node->attrs.real;
        if (s->node->arg_count > 3)
            score += read(s, 3, (int64_t[PLAIT_MAX_DIMS]){at[0], at[1], at[2], key});
        weights += exp(score);
        total += exp(score) * read(s, 2, (int64_t[PLAIT_MAX_DIMS]){at[0], head, key, at[3]});
    }
    return weights == 0 ? 0 : total / weights;
}

/* Where a gather reads or a scatter writes, or NULL. `next` is the first index operand. */
static double *find_place(const site *s, const test_array *data, const int64_t *at, int32_t next) {
    int64_t index[PLAIT_MAX_DIMS] = {0};
    for (int32_t d = 0; d < data->dims; d++) {
        int32_t from = s->node->attrs.order[d];
        index[d] = from >= 0 ? at[from] : (int64_t)read(s, next++, at);
        if (index[d] < 0 || index[d] >= data->shape[d])
            return NULL;
    }
    return test_element(data, index);
}

static double gather(const site *s, const int64_t *at) {
    const double *place = find_place(s, operand(s, 0), at, 1);
    return place ? *place : 0;
}

static void scatter(const site *s, const test_array *result) {
    const test_array *updates = operand(s, 1);
    for (int64_t flat = 0; flat < updates->count; flat++) {
        int64_t at[PLAIT_MAX_DIMS] = {0};
        test_unravel(updates->shape, updates->dims, flat, at);
        double *place = find_place(s, result, at, 2);
        if (place)
            *place = test_apply(s->node->attrs.function, *place, updates->at[flat]);
    }
}

static void sort(const site *s, const test_array *result) {
    int64_t length = operand(s, 0)->shape[result->dims - 1],
            count = result->shape[result->dims - 1];
    double sign = s->node->attrs.integer ? -1 : 1;
    for (int64_t row = 0; row * count < result->count; row++) {
        const double *keys = operand(s, 0)->at + row * length;
        for (int64_t i = 0; i < length; i++) {
            int64_t before = 0;
            for (int64_t j = 0; j < length; j++)
                before += sign * keys[j] < sign * keys[i] || (keys[j] == keys[i] && j < i);
            if (before < count)
                result->at[row * count + before] = (double)i;
        }
    }
}

static double move(const site *s, int64_t *at) {
    const plait_attrs *attrs = &s->node->attrs;
    const test_array *x = operand(s, 0);
    int64_t start = attrs->start ? evaluate(attrs->start, s->symbols) : 0,
            index[PLAIT_MAX_DIMS] = {0};
    for (int32_t d = 0; d < x->dims; d++)
        index[s->node->op == PLAIT_OP_PERMUTE ? attrs->order[d] : d] =
            s->node->op == PLAIT_OP_BROADCAST && x->shape[d] == 1 ? 0 : at[d];
    int64_t *along = &index[attrs->dim];
    int32_t part = 0;
    if (s->node->op == PLAIT_OP_SLICE || s->node->op == PLAIT_OP_WINDOW)
        *along =
            start + *along * attrs->step + (attrs->dilation ? at[x->dims] * attrs->dilation : 0);
    if (s->node->op == PLAIT_OP_PAD) {
        *along -= start;
        part = *along < 0 || *along >= x->shape[attrs->dim];
    }
    for (; s->node->op == PLAIT_OP_CONCAT && *along >= operand(s, part)->shape[attrs->dim]; part++)
        *along -= operand(s, part)->shape[attrs->dim];
    return read(s, part, index);
}

static double compute(const site *s, int64_t flat, int64_t *at) {
    plait_value node = s->node;
    switch (node->op) {
    case PLAIT_OP_CONSTANT:
        return node->attrs.real + (double)node->attrs.integer;
    case PLAIT_OP_SIZE:
        return (double)evaluate(node->attrs.start, s->symbols);
    case PLAIT_OP_IOTA:
        return (double)flat;
    case PLAIT_OP_STEP:
        return (double)s->trip;
    case PLAIT_OP_SORT:
        return 0;
    case PLAIT_OP_HISTORY:
        return s->values[node->args[0]->args[node->attrs.index]->id].at[flat];
    case PLAIT_OP_MAP:
        if (node->attrs.function == PLAIT_FN_WHERE)
            return read(s, read(s, 0, at) != 0 ? 1 : 2, at);
        return test_apply(node->attrs.function, read(s, 0, at), read(s, node->arg_count - 1, at));
    case PLAIT_OP_CAST:
        return node->dtype == PLAIT_U8 ? (uint8_t)(int64_t)operand(s, 0)->at[flat]
                                       : operand(s, 0)->at[flat];
    case PLAIT_OP_RESHAPE:
    case PLAIT_OP_CHECK:
    case PLAIT_OP_SCATTER:
    case PLAIT_OP_CARRY:
        return operand(s, 0)->at[flat];
    case PLAIT_OP_GATHER:
        return gather(s, at);
    case PLAIT_OP_REDUCE:
    case PLAIT_OP_SCAN:
        return fold(s, at);
    case PLAIT_OP_MATMUL:
        return multiply(s, at);
    case PLAIT_OP_CONV:
        return convolve(s, at);
    case PLAIT_OP_ATTENTION:
        return attend(s, at);
    default:
        return move(s, at);
    }
}

static test_array compute_all(const site *s, plait_arena *arena) {
    plait_value node = s->node;
    test_array result = test_array_make(arena, &node->shape, s->symbols);
    for (int64_t flat = 0; flat < result.count; flat++) {
        int64_t at[PLAIT_MAX_DIMS] = {0};
        test_unravel(result.shape, result.dims, flat, at);
        double exact = compute(s, flat, at);
        result.at[flat] = node->dtype == PLAIT_F32    ? (float)exact
                          : node->dtype == PLAIT_BOOL ? exact != 0
                          : node->dtype == PLAIT_F64  ? exact
                                                      : trunc(exact);
    }
    if (node->op == PLAIT_OP_SCATTER)
        scatter(s, &result);
    if (node->op == PLAIT_OP_SORT)
        sort(s, &result);
    return result;
}

/* Leaves each carry's whole history as its value. */
static void repeat(const plait_graph *graph, const bool *live, plait_value loop, test_array *values,
                   const int64_t *symbols, plait_arena *arena) {
    int32_t count = loop->arg_count / 2;
    int64_t trips = evaluate(loop->loop->attrs.start, symbols);
    double **histories = PLAIT_NEW(arena, double *, count);
    for (int32_t i = 0; i < count; i++) {
        test_array *carry = &values[loop->args[i]->id];
        *carry = compute_all(&(site){loop->args[i], values, symbols, 0}, arena);
        histories[i] = PLAIT_NEW(arena, double, (trips + 1) * carry->count);
        carry->at = memcpy(histories[i], carry->at, (size_t)carry->count * sizeof(double));
    }
    for (int64_t trip = 0; trip < trips; trip++) {
        for (int32_t id = 0; id < loop->id; id++)
            if (live[id] && graph->nodes[id]->loop == loop->loop &&
                graph->nodes[id]->op != PLAIT_OP_CARRY)
                values[id] = compute_all(&(site){graph->nodes[id], values, symbols, trip}, arena);
        for (int32_t i = 0; i < count; i++) {
            const test_array *next = &values[loop->args[count + i]->id];
            memcpy(histories[i] + (trip + 1) * next->count, next->at,
                   (size_t)next->count * sizeof(double));
        }
        for (int32_t i = 0; i < count; i++)
            values[loop->args[i]->id].at += values[loop->args[i]->id].count;
    }
    for (int32_t i = 0; i < count; i++)
        values[loop->args[i]->id].at = histories[i];
}

test_array *test_interpret(const plait_graph *graph, const test_array *sources,
                           const int64_t *symbols, plait_arena *arena) {
    test_array *values = PLAIT_NEW(arena, test_array, graph->node_count);
    const bool *live = plait_graph_find_live(graph, arena);
    for (int32_t id = 0; id < graph->node_count; id++) {
        plait_value node = graph->nodes[id];
        if (node->op == PLAIT_OP_SOURCE)
            values[id] = sources[node->attrs.index];
        else if (live[id] && node->op == PLAIT_OP_LOOP)
            repeat(graph, live, node, values, symbols, arena);
        else if (live[id] && !node->loop)
            values[id] = compute_all(&(site){node, values, symbols, 0}, arena);
    }
    return values;
}
