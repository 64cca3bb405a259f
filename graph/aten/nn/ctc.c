/* Connectionist temporal classification. A path goes through the states of its target: a blank, the
 * first label, a blank, and so on. Values are [N, states] or [frames, N, states], as logarithms.
 * Those grow with the frames, and the gradient is made of their differences, so they are float64.
 */
#include <math.h>

#include "graph/aten/nn/nn.h"

typedef struct lattice {
    plait_value scores;          /* [frames, N, classes] */
    plait_value frames, labels;  /* how many each sequence has, [N, 1] */
    plait_value classes, states; /* the class of each state, or -1 past the last; and its number */
    plait_value emissions;
} lattice;

static plait_value read_lengths(aten_lowering *l, const char *name, plait_size most,
                                const char *message) {
    plait_value lengths = nn_merge(l, nn_integers(l, name), 1, 1);
    plait_value ok =
        nn_between(l, aten_number(l, lengths, 0), lengths, aten_size(l, lengths, most));
    plait_build_check(l->graph, ok, lengths, message);
    return lengths;
}

/* The targets are rows, or follow one another in a vector. */
static plait_value read_labels(aten_lowering *l, lattice *g, plait_value numbers) {
    plait_value targets = nn_integers(l, "targets");
    plait_size room = nn_extent(l, targets, aten_shape(l, targets).dims - 1);
    g->labels = read_lengths(l, "target_lengths", room, "target length out of range");
    if (aten_shape(l, targets).dims != 1)
        return nn_pick_in_rows(l, targets, numbers);
    plait_value total = aten_reduce(l, PLAIT_FN_ADD, g->labels, 1);
    plait_build_check(l->graph, aten_binary(l, PLAIT_FN_EQ, total, aten_size(l, total, room)),
                      total, "the target lengths do not add up to the number of targets");
    plait_value ends = plait_build_scan(l->graph, PLAIT_FN_ADD, g->labels, 0);
    return aten_pick(l, targets, 0, aten_add(l, aten_sub(l, ends, g->labels), numbers));
}

static plait_value last_state(aten_lowering *l, const lattice *g) {
    return aten_with_number(l, PLAIT_FN_MUL, g->labels, 2);
}

static lattice read_lattice(aten_lowering *l) {
    lattice g = {.scores = nn_widened(l, "log_probs")};
    g.frames =
        read_lengths(l, "input_lengths", nn_extent(l, g.scores, 0), "input length out of range");
    plait_size longest = aten_as_size(l, aten_argument(l, "longest"));
    g.states = nn_counter(l, plait_size_affine(l->sizes, longest, 2, 1), 1, 2);
    plait_value labels = read_labels(l, &g, aten_with_number(l, PLAIT_FN_DIV, g.states, 2));
    plait_value is_label = aten_cast(l, aten_with_number(l, PLAIT_FN_AND, g.states, 1), PLAIT_BOOL);
    plait_value classes = aten_where(l, is_label, labels, aten_operand(l, "blank", PLAIT_I64));
    plait_value is_state = aten_binary(l, PLAIT_FN_LE, g.states, last_state(l, &g));
    plait_size last = plait_size_affine(l->sizes, nn_extent(l, g.scores, 2), 1, -1);
    plait_value exists =
        nn_between(l, aten_number(l, classes, 0), classes, aten_size(l, classes, last));
    plait_build_check(l->graph, aten_binary(l, PLAIT_FN_LE, is_state, exists), classes,
                      "target out of range");
    g.classes = nn_masked(l, is_state, classes, -1);
    g.emissions = nn_pick_in_rows(l, g.scores, nn_merge(l, g.classes, 0, 0));
    g.emissions = nn_masked(l, is_state, aten_cast(l, g.emissions, PLAIT_F64), -INFINITY);
    return g;
}

static plait_value add_probabilities(aten_lowering *l, const plait_value *terms, int32_t count) {
    plait_value peak = terms[0], sum = NULL;
    for (int32_t i = 1; i < count; i++)
        peak = aten_binary(l, PLAIT_FN_MAX, peak, terms[i]);
    peak = nn_masked(l, aten_with_number(l, PLAIT_FN_NE, peak, -INFINITY), peak, 0);
    for (int32_t i = 0; i < count; i++) {
        plait_value power = aten_unary(l, PLAIT_FN_EXP, aten_sub(l, terms[i], peak));
        sum = i ? aten_add(l, sum, power) : power;
    }
    return aten_add(l, aten_unary(l, PLAIT_FN_LOG, sum), peak);
}

/* A state is reached from itself, from its neighbour on the given side, and over a blank from a
 * label that differs. */
static plait_value advance(aten_lowering *l, const lattice *g, plait_value paths, plait_value frame,
                           int64_t side) {
    plait_size count = nn_extent(l, paths, 1), two = aten_const(l, 2 * side);
    plait_value may_skip =
        aten_binary(l, PLAIT_FN_NE, g->classes, nn_frame(l, g->classes, 1, two, count, -1));
    plait_value terms[] = {paths, nn_frame(l, paths, 1, aten_const(l, side), count, -INFINITY),
                           nn_frame(l, paths, 1, two, count, -INFINITY)};
    terms[2] = nn_masked(l, may_skip, terms[2], -INFINITY);
    plait_value arriving = add_probabilities(l, terms, PLAIT_COUNT_OF(terms));
    return aten_add(l, arriving, aten_pick(l, g->emissions, 0, frame));
}

static plait_value certain_at(aten_lowering *l, const lattice *g, plait_value state) {
    plait_shape shape = aten_shape(l, g->classes);
    plait_value paths = nn_masked(l, aten_binary(l, PLAIT_FN_EQ, g->states, state),
                                  aten_number(l, g->emissions, 0), -INFINITY);
    return plait_build_broadcast(l->graph, paths, &shape);
}

/* What each sequence's loss is divided by. */
static plait_value divisors(aten_lowering *l, const lattice *g) {
    if (!aten_is_number(l, "reduction", NN_REDUCE_MEAN))
        return aten_number(l, g->scores, 1);
    plait_value labels = aten_with_number(l, PLAIT_FN_MAX, g->labels, 1);
    labels = aten_mul(l, labels, aten_size(l, labels, nn_extent(l, labels, 0)));
    return aten_cast(l, labels, aten_dtype(g->scores));
}

static plait_value unless_infinite(aten_lowering *l, plait_value losses, plait_value x) {
    if (!aten_flag(l, "zero_infinity"))
        return x;
    return nn_masked(l, aten_with_number(l, PLAIT_FN_NE, losses, INFINITY), x, 0);
}

/* The paths that are in a given state of each sequence at its last frame. */
static plait_value ending_in(aten_lowering *l, const lattice *g, plait_value history,
                             plait_value state) {
    plait_value paths = plait_build_gather(l->graph, history, (int32_t[]){-1, 0, -1},
                                           (plait_value[]){g->frames, state}, 2);
    plait_value last =
        aten_size(l, state, plait_size_affine(l->sizes, nn_extent(l, history, 2), 1, -1));
    return nn_masked(l, nn_between(l, aten_number(l, state, 0), state, last), paths, -INFINITY);
}

/* The other results are each sequence's own loss, and the paths so far before each frame. */
static plait_value ctc_loss(aten_lowering *l) {
    lattice g = read_lattice(l);
    plait_value step = plait_build_step(l->graph, nn_extent(l, g.scores, 0)), history;
    plait_value paths =
        plait_build_carry(l->graph, step, certain_at(l, &g, aten_number(l, step, 0)));
    plait_value next = advance(l, &g, paths, step, -1), last = last_state(l, &g);
    plait_build_loop(l->graph, &paths, &next, 1, &history);
    plait_value ends[2] = {ending_in(l, &g, history, last)};
    ends[1] = ending_in(l, &g, history, aten_with_number(l, PLAIT_FN_SUB, last, 1));
    plait_value losses = aten_unary(l, PLAIT_FN_NEG, add_probabilities(l, ends, 2));
    l->results[1] = losses;
    l->results[2] = history;
    losses = aten_cast(l, unless_infinite(l, losses, losses), aten_dtype(g.scores));
    losses = aten_div(l, losses, divisors(l, &g));
    bool is_reduced = !aten_is_number(l, "reduction", NN_REDUCE_NONE);
    return aten_as_result(l, aten_reduce(l, PLAIT_FN_ADD, losses, is_reduced), 0);
}

/* The paths from each frame on to the end of its sequence. */
static plait_value remaining_paths(aten_lowering *l, const lattice *g) {
    plait_size frames = nn_extent(l, g->scores, 0);
    plait_value step = plait_build_step(l->graph, frames), history;
    plait_value finished = certain_at(l, g, last_state(l, g));
    plait_value paths = plait_build_carry(l->graph, step, finished);
    plait_value frame =
        aten_sub(l, aten_size(l, step, plait_size_affine(l->sizes, frames, 1, -1)), step);
    plait_value is_used = aten_binary(l, PLAIT_FN_LT, frame, g->frames);
    plait_value next = aten_where(l, is_used, advance(l, g, paths, frame, 1), finished);
    plait_build_loop(l->graph, &paths, &next, 1, &history);
    return plait_build_slice(l->graph, history, 0, frames, frames, -1);
}

/* As in PyTorch, this is the gradient for scores that go through a log-softmax. */
static plait_value ctc_loss_backward(aten_lowering *l) {
    lattice g = read_lattice(l);
    plait_size frames = nn_extent(l, g.scores, 0);
    plait_value losses = nn_widened(l, "losses");
    plait_value paths =
        plait_build_slice(l->graph, nn_widened(l, "history"), 0, aten_const(l, 1), frames, 1);
    paths = aten_add(l, aten_add(l, paths, remaining_paths(l, &g)), losses);
    paths = aten_cast(l, aten_sub(l, paths, g.emissions), aten_dtype(g.scores));
    plait_value shares = aten_unary(l, PLAIT_FN_EXP, paths);
    aten_places places = nn_places_in_rows(l, g.scores, nn_merge(l, g.classes, 0, 0));
    plait_value sums =
        aten_places_write(l, &places, PLAIT_FN_ADD, aten_unary(l, PLAIT_FN_EXP, g.scores),
                          aten_unary(l, PLAIT_FN_NEG, shares));
    plait_value factors =
        aten_div(l, aten_place(l, nn_widened(l, "gradient"), 0, 2), divisors(l, &g));
    factors = nn_masked(l, aten_with_number(l, PLAIT_FN_NE, losses, INFINITY), factors, NAN);
    plait_value is_used = aten_binary(l, PLAIT_FN_LT, nn_counter(l, frames, 0, 3), g.frames);
    return unless_infinite(l, losses, nn_masked(l, is_used, aten_mul(l, sums, factors), 0));
}

const aten_op aten_ctc_ops[] = {
    {"plait.ctc_loss.default", ctc_loss, 0},
    {"plait.ctc_loss_backward.default", ctc_loss_backward, 0},
    {0},
};
