/* Output element q * stride + r - padding is in phase r. Each phase sees only some taps, and is a
 * plain convolution of x with those, so nothing is multiplied by an inserted zero. */
#include "graph/aten/nn/transposed.h"

#include "graph/base/integer.h"

enum { MOST_SEPARATE_PHASES = 16 };

/* Consecutive phases of one axis, which one convolution computes as more output channels. Element q
 * of the first is the sum over j < taps of x[q - shift - j * gap] w[first_tap + j * tap_step]. */
typedef struct phases {
    int64_t count, taps, first_tap, tap_step, shift, gap;
} phases;

typedef struct transposition {
    const nn_sliding *sliding;
    int64_t groups;
    plait_value x, weight;
    phases chosen[PLAIT_MAX_SPATIAL_DIMS];
} transposition;

static phases find_dilated_phase(const nn_axis *a, int64_t phase) {
    phases p = {.count = 1, .tap_step = 1};
    while (p.tap_step * a->dilation % a->stride != 0)
        p.tap_step++;
    while (p.first_tap < p.tap_step && p.first_tap * a->dilation % a->stride != phase)
        p.first_tap++;
    if (p.first_tap < plait_min(p.tap_step, a->kernel->constant))
        p.taps = (a->kernel->constant - p.first_tap - 1) / p.tap_step + 1;
    p.shift = p.first_tap * a->dilation / a->stride;
    p.gap = p.tap_step * a->dilation / a->stride;
    return p;
}

static phases find_phases(const transposition *t, const nn_axis *a, int64_t phase) {
    if (a->dilation > 1)
        return find_dilated_phase(a, phase);
    int64_t longer = a->kernel->constant % a->stride;
    phases p = {.count = (phase < longer ? longer : a->stride) - phase,
                .taps = a->kernel->constant / a->stride + (phase < longer),
                .first_tap = phase,
                .tap_step = a->stride,
                .gap = 1};
    /* A depthwise convolution is fastest with one output channel to a group. */
    if (a->stride == 2 && t->groups > 1 && plait_size_is(t->weight->shape.at[0], t->groups))
        p.count = 1;
    return p;
}

/* How many values of q reach into the result. */
static plait_size count_periods(aten_lowering *l, const nn_axis *a) {
    plait_size reach = plait_size_affine(l->sizes, a->extent, 1, a->padding % a->stride);
    return plait_size_ceil_div(l->sizes, reach, a->stride);
}

/* [groups * phases * O / groups, C / groups, taps...], with the taps reversed. */
static plait_value choose_taps(aten_lowering *l, const transposition *t) {
    int32_t rank = t->sliding->rank;
    plait_value w = t->weight;
    for (int32_t i = 0; i < rank; i++) {
        const phases *p = &t->chosen[i];
        plait_size rest = plait_size_affine(l->sizes, t->sliding->axes[i].kernel, 1, -p->first_tap);
        w = plait_build_slice(l->graph, w, 2 + i, aten_const(l, p->first_tap), rest, 1);
        w = plait_build_window(l->graph, w, 2 + i, aten_const(l, p->count), aten_const(l, p->taps),
                               1, p->tap_step);
        w = nn_flip(l, w, 2 + rank + i);
    }
    w = nn_divide(l, nn_merge(l, w, 2, 2 + rank), 0, t->groups);
    return nn_merge(l, nn_move_dim(l, nn_move_dim(l, w, 3, 1), 2, 3), 0, 3);
}

/* [N, groups * phases * O / groups, periods...] */
static plait_value convolve_chosen(aten_lowering *l, const transposition *t) {
    nn_sliding plain = nn_sliding_start(l, &t->x->shape, t->sliding->rank);
    int64_t skipped[PLAIT_MAX_SPATIAL_DIMS] = {0};
    for (int32_t i = 0; i < plain.rank; i++) {
        const nn_axis *a = &t->sliding->axes[i];
        const phases *p = &t->chosen[i];
        /* Less padding than `reach` leaves out what would be cut from both ends. */
        int64_t reach = (p->taps - 1) * p->gap, first = a->padding / a->stride - p->shift;
        plait_size spare = plait_size_sub(l->sizes, plain.axes[i].extent, count_periods(l, a));
        int64_t last = plait_size_affine(l->sizes, spare, 1, reach - first)->low;
        int64_t cut = plait_max(0, plait_min(reach, plait_min(first, last)));
        skipped[i] = first - cut;
        plain.axes[i].kernel = aten_const(l, p->taps);
        plain.axes[i].dilation = p->gap;
        plain.axes[i].padding = reach - cut;
        plain.axes[i].count = plait_size_affine(l->sizes, plain.axes[i].extent, 1, reach - 2 * cut);
    }
    plait_value y = nn_convolve(l, &plain, t->groups, t->x, choose_taps(l, t));
    for (int32_t i = 0; i < plain.rank; i++)
        y = nn_frame(l, y, 2 + i, aten_const(l, skipped[i]), count_periods(l, &t->sliding->axes[i]),
                     0);
    return y;
}

/* [N, periods, phases, periods, phases, ..., O] */
static plait_value compute_chosen(aten_lowering *l, const transposition *t) {
    int32_t rank = t->sliding->rank;
    plait_size channels[PLAIT_MAX_SPATIAL_DIMS + 2] = {aten_const(l, t->groups)};
    channels[rank + 1] = t->weight->shape.at[1];
    plait_shape shape = {2 * rank + 2, {t->x->shape.at[0]}};
    shape.at[2 * rank + 1] = plait_size_mul(l->sizes, channels[0], channels[rank + 1]);
    bool has_taps = true;
    for (int32_t i = 0; i < rank; i++) {
        shape.at[1 + 2 * i] = count_periods(l, &t->sliding->axes[i]);
        shape.at[2 + 2 * i] = channels[1 + i] = aten_const(l, t->chosen[i].count);
        has_taps &= t->chosen[i].taps > 0;
    }
    if (!has_taps)
        return nn_zeros(l, t->x, &shape);
    plait_value y = nn_move_dim(l, convolve_chosen(l, t), 1, rank + 1);
    y = nn_split(l, y, rank + 1, channels, rank + 2);
    for (int32_t i = 0; i < rank; i++)
        y = nn_move_dim(l, y, rank + 2 + i, 2 + 2 * i);
    return plait_build_reshape(l->graph, y, &shape);
}

/* Goes through all phases of axis `i` and those after it. */
static plait_value compute_phases(aten_lowering *l, transposition *t, int32_t i) {
    if (i == t->sliding->rank)
        return compute_chosen(l, t);
    const nn_axis *a = &t->sliding->axes[i];
    if (!plait_size_is_const(a->kernel) || a->kernel->constant > INT32_MAX)
        return aten_refuse(l, "the kernel's size is symbolic");
    if (a->dilation > 1 && a->stride > MOST_SEPARATE_PHASES)
        return aten_refuse(l, "a dilated kernel has a stride above 16");
    plait_value parts[MOST_SEPARATE_PHASES];
    int32_t count = 0;
    for (int64_t phase = 0; phase < a->stride; phase += t->chosen[i].count) {
        t->chosen[i] = find_phases(t, a, phase);
        parts[count++] = compute_phases(l, t, i + 1);
    }
    return plait_build_concat(l->graph, parts, count, 2 + 2 * i);
}

plait_value nn_convolve_transposed(aten_lowering *l, const nn_sliding *s, int64_t groups,
                                   plait_value x, plait_value weight, plait_value bias) {
    if (!x || !weight || x->shape.dims != s->rank + 2 || weight->shape.dims != s->rank + 2)
        return aten_refuse(l, "an operand has the wrong number of dimensions");
    plait_value y = compute_phases(l, &(transposition){s, groups, x, weight, {{0}}}, 0);
    for (int32_t i = 0; i < s->rank; i++)
        y = nn_merge(l, y, 1 + i, 3 + i);
    y = bias ? aten_add(l, y, bias) : y;
    for (int32_t i = 0; i < s->rank; i++) {
        const nn_axis *a = &s->axes[i];
        y = plait_build_slice(l->graph, y, 1 + i, aten_const(l, a->padding % a->stride), a->extent,
                              1);
    }
    return nn_move_dim(l, y, s->rank + 1, 1);
}
