/* One direction of one recurrent layer, and its gradients. Only the products with the state are
 * inside the loop: those with the input, and those that give the weights' gradients, are one
 * matmul for all steps.
 *
 * The results are the output, the last state, the last cell, and two that the backward pass reads:
 *
 *          gates                                  extra
 *   LSTM   the sums before the four activations   the cell before each step, and the last
 *   GRU    the projected state                    the projected input
 *
 * Sequences are [steps, B, width]. Those two are in the order in which the steps ran. */
#include "graph/aten/nn/nn.h"

typedef enum cell_kind { TANH, RELU, GRU, LSTM } cell_kind;

/* What a loop carries, in either pass. Only the state and the cell are read by the next step. */
enum { STATE, CELL, GATES, EXTRA, CARRY_COUNT };

typedef struct loop {
    plait_value step;
    plait_value carries[CARRY_COUNT], nexts[CARRY_COUNT], histories[CARRY_COUNT];
} loop;

typedef struct layer {
    cell_kind kind;
    plait_size steps;
    plait_value input, input_weight, state_weight, projection;
} layer;

/* Between the order of time and that in which the steps run. */
static plait_value in_running_order(aten_lowering *l, plait_value sequence) {
    return aten_flag(l, "reverse") ? nn_flip(l, sequence, 0) : sequence;
}

static layer read_layer(aten_lowering *l) {
    static const char *const names[] = {"rnn_tanh", "rnn_relu", "gru", "lstm"};
    layer r = {.input = nn_widened(l, "input")};
    while (r.kind < LSTM && !aten_is_text(l, "kind", names[r.kind]))
        r.kind++;
    if (!aten_is_text(l, "kind", names[r.kind]))
        aten_refuse(l, "the kind of layer is not known");
    r.steps = nn_extent(l, r.input, 0);
    r.input_weight = nn_widened(l, "input_weight");
    r.state_weight = nn_widened(l, "state_weight");
    r.projection = nn_optional(l, "projection");
    return r;
}

static plait_value carry(aten_lowering *l, loop *o, int32_t which, plait_value initial) {
    return o->carries[which] = plait_build_carry(l->graph, o->step, initial);
}

/* Keeps a value of each step for after the loop. */
static void record(aten_lowering *l, loop *o, int32_t which, plait_value x) {
    plait_shape shape = aten_shape(l, x);
    carry(l, o, which, nn_zeros(l, x, &shape));
    o->nexts[which] = x;
}

static void close_loop(aten_lowering *l, loop *o) {
    plait_value carries[CARRY_COUNT], nexts[CARRY_COUNT], histories[CARRY_COUNT];
    int32_t count = 0;
    for (int32_t i = 0; i < CARRY_COUNT; i++) {
        carries[count] = o->carries[i];
        nexts[count] = o->nexts[i];
        count += o->carries[i] != NULL;
    }
    plait_build_loop(l->graph, carries, nexts, count, histories);
    for (int32_t i = 0, next = 0; i < CARRY_COUNT; i++)
        o->histories[i] = o->carries[i] ? histories[next++] : NULL;
}

/* The rows of a history from `first` on, one for each step. */
static plait_value rows_from(aten_lowering *l, const layer *r, plait_value history, int64_t first) {
    return plait_build_slice(l->graph, history, 0, aten_const(l, first), r->steps, 1);
}

static plait_value gate(aten_lowering *l, const layer *r, plait_value gates, int32_t number) {
    return nn_part(l, gates, aten_shape(l, gates).dims - 1, number, r->kind == LSTM ? 4 : 3);
}

static plait_value complement(aten_lowering *l, plait_value x) {
    return aten_sub(l, aten_number(l, x, 1), x);
}

/* A gradient taken back through an activation whose result was y. */
static plait_value through_sigmoid(aten_lowering *l, plait_value gradient, plait_value y) {
    return aten_mul(l, aten_mul(l, gradient, complement(l, y)), y);
}

static plait_value through_tanh(aten_lowering *l, plait_value gradient, plait_value y) {
    return aten_mul(l, gradient, complement(l, aten_mul(l, y, y)));
}

typedef struct lstm_gates {
    plait_value input, forget, candidate, output;
} lstm_gates;

static lstm_gates open_lstm(aten_lowering *l, const layer *r, plait_value sums) {
    lstm_gates g = {.input = aten_sigmoid(l, gate(l, r, sums, 0))};
    g.forget = aten_sigmoid(l, gate(l, r, sums, 1));
    g.candidate = aten_unary(l, PLAIT_FN_TANH, gate(l, r, sums, 2));
    g.output = aten_sigmoid(l, gate(l, r, sums, 3));
    return g;
}

typedef struct gru_gates {
    plait_value reset, update, candidate;
} gru_gates;

static gru_gates open_gru(aten_lowering *l, const layer *r, plait_value input, plait_value state) {
    plait_value sums = aten_add(l, input, state);
    gru_gates g = {.reset = aten_sigmoid(l, gate(l, r, sums, 0))};
    g.update = aten_sigmoid(l, gate(l, r, sums, 1));
    plait_value admitted = aten_mul(l, gate(l, r, state, 2), g.reset);
    g.candidate = aten_unary(l, PLAIT_FN_TANH, aten_add(l, gate(l, r, input, 2), admitted));
    return g;
}

/* Leaves the next state and cell in the loop, and returns the gates. */
static plait_value step_forward(aten_lowering *l, const layer *r, loop *o, plait_value input) {
    plait_value state = carry(l, o, STATE, nn_widened(l, "state"));
    plait_value projected = nn_linear(l, state, r->state_weight, nn_optional(l, "state_bias"));
    if (r->kind == GRU) {
        gru_gates g = open_gru(l, r, input, projected);
        plait_value kept = aten_mul(l, aten_sub(l, state, g.candidate), g.update);
        o->nexts[STATE] = aten_add(l, kept, g.candidate);
        return projected;
    }
    plait_value sums = aten_add(l, projected, input);
    if (r->kind != LSTM) {
        o->nexts[STATE] = r->kind == TANH ? aten_unary(l, PLAIT_FN_TANH, sums)
                                          : aten_with_number(l, PLAIT_FN_MAX, sums, 0);
        return sums;
    }
    lstm_gates g = open_lstm(l, r, sums);
    plait_value kept = aten_mul(l, g.forget, carry(l, o, CELL, nn_widened(l, "cell")));
    o->nexts[CELL] = aten_add(l, kept, aten_mul(l, g.input, g.candidate));
    state = aten_mul(l, g.output, aten_unary(l, PLAIT_FN_TANH, o->nexts[CELL]));
    o->nexts[STATE] = r->projection ? nn_linear(l, state, r->projection, NULL) : state;
    return sums;
}

static plait_value recurrent(aten_lowering *l) {
    layer r = read_layer(l);
    plait_value inputs = nn_linear(l, r.input, r.input_weight, nn_optional(l, "input_bias"));
    inputs = in_running_order(l, inputs);
    loop o = {.step = plait_build_step(l->graph, r.steps)};
    plait_value gates = step_forward(l, &r, &o, aten_pick(l, inputs, 0, o.step));
    if (r.kind >= GRU && aten_wants(l, 3))
        record(l, &o, GATES, gates);
    close_loop(l, &o);
    plait_value nothing = nn_zeros(l, inputs, &(plait_shape){1, {aten_const(l, 0)}});
    l->results[1] = nn_select(l, o.histories[STATE], 0, r.steps);
    l->results[2] = r.kind == LSTM ? nn_select(l, o.histories[CELL], 0, r.steps) : nothing;
    l->results[3] = o.histories[GATES] ? rows_from(l, &r, o.histories[GATES], 1) : nothing;
    l->results[4] = r.kind == LSTM ? o.histories[CELL] : r.kind == GRU ? inputs : nothing;
    return in_running_order(l, rows_from(l, &r, o.histories[STATE], 1));
}

/* The backward pass. Its loop goes through the steps from the last, and carries gradients. */
typedef struct backward {
    layer layer;
    loop loop;
    plait_value now;    /* the step that a trip undoes */
    plait_value states; /* before each step, and after the last */
    plait_value gates, extra;
} backward;

static plait_value at_step(aten_lowering *l, const backward *b, plait_value sequence,
                           int32_t ahead) {
    return aten_pick(l, sequence, 0, aten_with_number(l, PLAIT_FN_ADD, b->now, ahead));
}

/* Each of these takes the gradient of a step's new state, and returns that of its projected state.
 * This one records the former if the projection needs it. */
static plait_value undo_lstm(aten_lowering *l, backward *b, plait_value gradient) {
    if (b->layer.projection) {
        record(l, &b->loop, EXTRA, gradient);
        gradient = plait_build_matmul(l->graph, gradient, b->layer.projection);
    }
    lstm_gates g = open_lstm(l, &b->layer, at_step(l, b, b->gates, 0));
    plait_value shown = aten_unary(l, PLAIT_FN_TANH, at_step(l, b, b->extra, 1));
    plait_value cell = carry(l, &b->loop, CELL, nn_widened(l, "grad_cell"));
    cell = aten_add(l, cell, through_tanh(l, aten_mul(l, gradient, g.output), shown));
    b->loop.nexts[CELL] = aten_mul(l, cell, g.forget);
    plait_value parts[4] = {through_sigmoid(l, aten_mul(l, cell, g.candidate), g.input)};
    parts[1] = through_sigmoid(l, aten_mul(l, cell, at_step(l, b, b->extra, 0)), g.forget);
    parts[2] = through_tanh(l, aten_mul(l, cell, g.input), g.candidate);
    parts[3] = through_sigmoid(l, aten_mul(l, gradient, shown), g.output);
    return plait_build_concat(l->graph, parts, PLAIT_COUNT_OF(parts), 1);
}

/* Records the gradient of the candidate's sum, and leaves what bypasses the gates as the state's.
 */
static plait_value undo_gru(aten_lowering *l, backward *b, plait_value gradient) {
    plait_value projected = at_step(l, b, b->gates, 0);
    gru_gates g = open_gru(l, &b->layer, at_step(l, b, b->extra, 0), projected);
    plait_value sum = through_tanh(l, aten_mul(l, gradient, complement(l, g.update)), g.candidate);
    record(l, &b->loop, EXTRA, sum);
    b->loop.nexts[STATE] = aten_mul(l, gradient, g.update);
    plait_value change = aten_sub(l, at_step(l, b, b->states, 0), g.candidate);
    plait_value parts[3] = {
        through_sigmoid(l, aten_mul(l, sum, gate(l, &b->layer, projected, 2)), g.reset)};
    parts[1] = through_sigmoid(l, aten_mul(l, gradient, change), g.update);
    parts[2] = aten_mul(l, sum, g.reset);
    return plait_build_concat(l->graph, parts, PLAIT_COUNT_OF(parts), 1);
}

static plait_value undo_plain(aten_lowering *l, backward *b, plait_value gradient) {
    plait_value state = at_step(l, b, b->states, 1);
    if (b->layer.kind == TANH)
        return through_tanh(l, gradient, state);
    return aten_where(l, aten_with_number(l, PLAIT_FN_LE, state, 0), aten_number(l, state, 0),
                      gradient);
}

static void run_backward(aten_lowering *l, backward *b) {
    const layer *r = &b->layer;
    loop *o = &b->loop;
    o->step = plait_build_step(l->graph, r->steps);
    plait_value last = aten_size(l, o->step, plait_size_affine(l->sizes, r->steps, 1, -1));
    b->now = aten_sub(l, last, o->step);
    plait_value given = at_step(l, b, in_running_order(l, nn_widened(l, "grad_output")), 0);
    plait_value gradient = aten_add(l, carry(l, o, STATE, nn_widened(l, "grad_state")), given);
    gradient = (r->kind == LSTM  ? undo_lstm
                : r->kind == GRU ? undo_gru
                                 : undo_plain)(l, b, gradient);
    record(l, o, GATES, gradient);
    plait_value state = plait_build_matmul(l->graph, gradient, r->state_weight);
    o->nexts[STATE] = r->kind == GRU ? aten_add(l, state, o->nexts[STATE]) : state;
    close_loop(l, o);
}

/* Stores the gradients of a linear map's weight, and if `bias` is not 0 of its bias. `gradient` is
 * in the order of the backward loop, and x in that of the forward one. */
static void sum_over_steps(aten_lowering *l, plait_value gradient, plait_value x, int32_t weight,
                           int32_t bias) {
    gradient = nn_merge(l, gradient, 0, 2);
    x = nn_merge(l, nn_flip(l, x, 0), 0, 2);
    if (aten_wants(l, weight))
        l->results[weight] = plait_build_matmul(l->graph, nn_transpose(l, gradient), x);
    if (bias && aten_wants(l, bias))
        l->results[bias] = aten_as_result(l, aten_reduce(l, PLAIT_FN_ADD, gradient, 1), bias);
}

/* The results are in the order of the layer's own tensor arguments. */
static plait_value recurrent_backward(aten_lowering *l) {
    enum { INPUT_WEIGHT = 3, STATE_WEIGHT, INPUT_BIAS, STATE_BIAS, PROJECTION };
    backward b = {.layer = read_layer(l)};
    const layer *r = &b.layer;
    b.gates = nn_widened(l, "gates");
    b.extra = nn_widened(l, "extra");
    plait_value states[2] = {nn_merge(l, nn_widened(l, "state"), 0, 0)};
    states[1] = in_running_order(l, nn_widened(l, "output"));
    b.states = plait_build_concat(l->graph, states, 2, 0);
    run_backward(l, &b);
    const plait_value *histories = b.loop.histories;
    l->results[1] = nn_select(l, histories[STATE], 0, r->steps);
    l->results[2] = r->kind == LSTM ? nn_select(l, histories[CELL], 0, r->steps) : NULL;
    plait_value sums = rows_from(l, r, histories[GATES], 1);
    sum_over_steps(l, sums, rows_from(l, r, b.states, 0), STATE_WEIGHT, STATE_BIAS);
    if (r->kind == GRU) {
        plait_value parts[3] = {gate(l, r, sums, 0)};
        parts[1] = gate(l, r, sums, 1);
        parts[2] = rows_from(l, r, histories[EXTRA], 1);
        sums = plait_build_concat(l->graph, parts, PLAIT_COUNT_OF(parts), 2);
    } else if (r->kind == LSTM && r->projection) {
        plait_value shown = aten_unary(l, PLAIT_FN_TANH, rows_from(l, r, b.extra, 1));
        shown = aten_mul(l, open_lstm(l, r, b.gates).output, shown);
        sum_over_steps(l, rows_from(l, r, histories[EXTRA], 1), shown, PROJECTION, 0);
    }
    sum_over_steps(l, sums, in_running_order(l, r->input), INPUT_WEIGHT, INPUT_BIAS);
    plait_value inputs = nn_linear(l, sums, nn_transpose(l, r->input_weight), NULL);
    return in_running_order(l, nn_flip(l, inputs, 0));
}

const aten_op aten_recurrent_ops[] = {
    {"plait.recurrent.default", recurrent, 0},
    {"plait.recurrent_backward.default", recurrent_backward, 0},
    {0},
};
