#include "graph/capture/guards.h"

#include <inttypes.h>
#include <stdio.h>

/* Where a call gives a symbol its value: there it has symbol * scale + offset. */
typedef struct binding {
    const char *name; /* of the input or scalar; NULL until a place is found */
    int32_t argument;
    int32_t dim; /* -1 for a scalar */
    int64_t scale, offset;
} binding;

struct plait_guards {
    const plait_capture *capture;
    const plait_graph *graph;
    const plait_port **inputs;
    int32_t input_count;
    binding *bindings;    /* for each symbol */
    plait_value *growing; /* a node of each symbolic shape */
    int32_t growing_count;
};

static void offer(binding *bindings, plait_size size, binding place) {
    if (size->term_count != 1 || size->terms[0].atom_count != 1 || size->terms[0].coefficient < 1)
        return;
    const plait_atom *atom = size->terms[0].atoms[0];
    if (atom->kind != PLAIT_ATOM_SYMBOL || bindings[atom->index].name)
        return;
    place.scale = size->terms[0].coefficient;
    place.offset = size->constant;
    bindings[atom->index] = place;
}

static void find_growing(plait_guards *guards) {
    plait_arena *scratch = plait_arena_create();
    plait_table known = {.arena = scratch};
    for (int32_t id = 0; id < guards->graph->node_count; id++) {
        plait_value node = guards->graph->nodes[id];
        plait_size sizes[PLAIT_MAX_DIMS + 1] = {0};
        size_t count = 0;
        bool grows = false;
        for (int32_t d = 0; d < node->shape.dims; d++) {
            grows |= !plait_size_is_const(node->shape.at[d]);
            if (!plait_size_is(node->shape.at[d], 1))
                sizes[count++] = node->shape.at[d];
        }
        void **slot = grows ? plait_table_slot(&known, sizes, count * sizeof(plait_size)) : NULL;
        if (slot && !*slot) {
            *slot = guards;
            PLAIT_PUSH(guards->capture->arena, guards->growing, guards->growing_count, node);
        }
    }
    plait_arena_destroy(scratch);
}

plait_status plait_guards_create(const plait_capture *capture, const plait_graph *graph,
                                 const plait_guards **guards, plait_error *error) {
    plait_guards *made = PLAIT_NEW(capture->arena, plait_guards, 1);
    *made = (plait_guards){.capture = capture, .graph = graph};
    made->bindings = PLAIT_NEW(capture->arena, binding, capture->symbol_count);
    for (int32_t i = 0; i < capture->source_count; i++) {
        const plait_port *port = &capture->sources[i];
        if (port->role != PLAIT_ROLE_INPUT)
            continue;
        for (int32_t d = 0; d < port->shape.dims; d++)
            offer(made->bindings, port->shape.at[d],
                  (binding){.name = port->name, .argument = made->input_count, .dim = d});
        PLAIT_PUSH(capture->arena, made->inputs, made->input_count, port);
    }
    for (int32_t i = 0; i < capture->scalar_count; i++)
        offer(made->bindings, capture->scalars[i].size,
              (binding){.name = capture->scalars[i].name, .argument = i, .dim = -1});
    for (int32_t i = 0; i < capture->symbol_count; i++)
        if (!made->bindings[i].name && capture->symbols[i].low != capture->symbols[i].high)
            return plait_fail(error, PLAIT_INVALID, "no input gives the size %s its value",
                              capture->symbols[i].name);
    find_growing(made);
    *guards = made;
    return PLAIT_OK;
}

plait_status plait_guards_check_limit(const plait_guards *guards, const int64_t *symbols,
                                      plait_error *error) {
    for (int32_t i = 0; i < guards->growing_count; i++)
        if (!plait_shape_is_within_limit(&guards->growing[i]->shape, symbols))
            return plait_fail(error, PLAIT_INVALID,
                              "the call is too large: a tensor would have more than 2^%d elements",
                              PLAIT_MAX_ELEMENTS_LOG2);
    return PLAIT_OK;
}

static const char *noun(const plait_port *port) {
    return port->role == PLAIT_ROLE_INPUT    ? "input"
           : port->role == PLAIT_ROLE_OUTPUT ? "output"
                                             : "weight";
}

static plait_status check_type(const plait_port *port, const plait_tensor *tensor,
                               plait_error *error) {
    if (tensor->dtype != port->dtype) {
        bool known = (uint32_t)tensor->dtype < PLAIT_DTYPE_COUNT;
        return plait_fail(
            error, PLAIT_INVALID, "%s '%s' has dtype %s, but must have %s", noun(port), port->name,
            known ? plait_dtypes[tensor->dtype].name : "unknown", plait_dtypes[port->dtype].name);
    }
    if (tensor->dims != port->shape.dims)
        return plait_fail(error, PLAIT_INVALID, "%s '%s' has %d dimensions, but must have %d",
                          noun(port), port->name, tensor->dims, port->shape.dims);
    return PLAIT_OK;
}

static plait_status too_large(const plait_port *port, plait_error *error) {
    return plait_fail(error, PLAIT_INVALID, "the sizes of %s '%s' are negative or too large",
                      noun(port), port->name);
}

plait_status plait_port_check(const plait_port *port, const int64_t *symbols,
                              const plait_tensor *tensor, plait_error *error) {
    PLAIT_TRY(check_type(port, tensor, error));
    for (int32_t d = 0; d < tensor->dims; d++) {
        int64_t size;
        if (!plait_size_evaluate(port->shape.at[d], symbols, &size) || size < 0)
            return too_large(port, error);
        if (tensor->shape[d] != size)
            return plait_fail(error, PLAIT_INVALID,
                              "%s '%s' has size %" PRId64
                              " in dimension %d, but must have %" PRId64,
                              noun(port), port->name, tensor->shape[d], d, size);
    }
    return PLAIT_OK;
}

plait_status plait_port_describe(const plait_port *port, const int64_t *symbols,
                                 plait_tensor *tensor, int64_t *bytes, plait_error *error) {
    tensor->dtype = port->dtype;
    tensor->dims = port->shape.dims;
    *bytes = plait_dtypes[port->dtype].bytes;
    for (int32_t d = 0; d < tensor->dims; d++)
        if (!plait_size_evaluate(port->shape.at[d], symbols, &tensor->shape[d]) ||
            !plait_size_evaluate(port->strides[d], symbols, &tensor->strides[d]) ||
            tensor->shape[d] < 0 || __builtin_mul_overflow(*bytes, tensor->shape[d], bytes))
            return too_large(port, error);
    return PLAIT_OK;
}

static plait_status refuse_value(const plait_symbol *symbol, const binding *place, int64_t given,
                                 plait_error *error) {
    char form[64] = "it";
    if (place->scale != 1 || place->offset != 0)
        (void)snprintf(form, sizeof form, "it must be %" PRId64 "n%+" PRId64 ", where n",
                       place->scale, place->offset);
    if (symbol->high == INT64_MAX)
        plait_error_set(error, PLAIT_INVALID, "%s must be at least %" PRId64, form, symbol->low);
    else
        plait_error_set(error, PLAIT_INVALID, "%s must be from %" PRId64 " to %" PRId64, form,
                        symbol->low, symbol->high);
    if (place->dim < 0)
        return plait_fail(error, PLAIT_INVALID, "argument '%s' is %" PRId64 ", but %s", place->name,
                          given, error->message);
    return plait_fail(error, PLAIT_INVALID,
                      "input '%s' has size %" PRId64 " in dimension %d, but %s", place->name, given,
                      place->dim, error->message);
}

static plait_status bind_symbol(const plait_symbol *symbol, const binding *place,
                                const plait_tensor *inputs, const int64_t *scalars, int64_t *value,
                                plait_error *error) {
    *value = symbol->low;
    if (!place->name)
        return PLAIT_OK;
    int64_t given =
        place->dim < 0 ? scalars[place->argument] : inputs[place->argument].shape[place->dim];
    int64_t scaled;
    if (__builtin_sub_overflow(given, place->offset, &scaled) || scaled % place->scale != 0)
        return refuse_value(symbol, place, given, error);
    *value = scaled / place->scale;
    if (*value < symbol->low || *value > symbol->high)
        return refuse_value(symbol, place, given, error);
    return PLAIT_OK;
}

void plait_guards_name_values(const plait_guards *guards, plait_size size, const int64_t *symbols,
                              plait_error *error) {
    for (int32_t i = guards->capture->symbol_count - 1; i >= 0; i--) {
        const plait_symbol *symbol = &guards->capture->symbols[i];
        const binding *place = &guards->bindings[i];
        if (!place->name || (size && !plait_size_uses(size, symbol->size)))
            continue;
        if (place->dim < 0)
            plait_error_wrap(error, "argument '%s' gives %s = %" PRId64, place->name, symbol->name,
                             symbols[i]);
        else
            plait_error_wrap(error, "dimension %d of input '%s' gives %s = %" PRId64, place->dim,
                             place->name, symbol->name, symbols[i]);
    }
}

static plait_status refuse_condition(const plait_guards *guards, const plait_condition *condition,
                                     const int64_t *symbols, plait_error *error) {
    plait_error_set(error, PLAIT_INVALID, "the model needs %s", condition->message);
    plait_guards_name_values(guards, condition->size, symbols, error);
    return PLAIT_INVALID;
}

static plait_status check_conditions(const plait_guards *guards, const plait_condition *conditions,
                                     int32_t count, const int64_t *symbols, plait_error *error) {
    for (int32_t i = 0; i < count; i++) {
        int64_t value;
        if (!plait_size_evaluate(conditions[i].size, symbols, &value) || value < 0)
            return refuse_condition(guards, &conditions[i], symbols, error);
    }
    return PLAIT_OK;
}

static plait_status check_relations(const plait_guards *guards, const int64_t *symbols,
                                    plait_error *error) {
    const plait_capture *capture = guards->capture;
    PLAIT_TRY(
        check_conditions(guards, capture->conditions, capture->condition_count, symbols, error));
    return check_conditions(guards, guards->graph->conditions, guards->graph->condition_count,
                            symbols, error);
}

static plait_status check_scalar(const plait_scalar *scalar, const int64_t *symbols, int64_t given,
                                 plait_error *error) {
    int64_t value = 0;
    if (plait_size_evaluate(scalar->size, symbols, &value) && value == given)
        return PLAIT_OK;
    return plait_fail(error, PLAIT_INVALID, "argument '%s' is %" PRId64 ", but must be %" PRId64,
                      scalar->name, given, value);
}

plait_status plait_guards_bind(const plait_guards *guards, const plait_tensor *inputs,
                               int32_t input_count, const int64_t *scalars, int32_t scalar_count,
                               int64_t *symbols, plait_error *error) {
    const plait_capture *capture = guards->capture;
    if (input_count != guards->input_count)
        return plait_fail(error, PLAIT_INVALID, "the model takes %d inputs, but was given %d",
                          guards->input_count, input_count);
    if (scalar_count != capture->scalar_count)
        return plait_fail(error, PLAIT_INVALID, "the model takes %d integers, but was given %d",
                          capture->scalar_count, scalar_count);
    for (int32_t i = 0; i < input_count; i++)
        PLAIT_TRY(check_type(guards->inputs[i], &inputs[i], error));
    for (int32_t i = 0; i < capture->symbol_count; i++)
        PLAIT_TRY(bind_symbol(&capture->symbols[i], &guards->bindings[i], inputs, scalars,
                              &symbols[i], error));
    for (int32_t i = 0; i < input_count; i++)
        PLAIT_TRY(plait_port_check(guards->inputs[i], symbols, &inputs[i], error));
    for (int32_t i = 0; i < scalar_count; i++)
        PLAIT_TRY(check_scalar(&capture->scalars[i], symbols, scalars[i], error));
    return check_relations(guards, symbols, error);
}

plait_status plait_guards_bind_example(const plait_guards *guards, int64_t *symbols,
                                       plait_error *error) {
    for (int32_t i = 0; i < guards->capture->symbol_count; i++)
        symbols[i] = guards->capture->symbols[i].example;
    return check_relations(guards, symbols, error);
}
