#include "graph/program.h"

#include "graph/base/integer.h"

static bool evaluate(const plait_formula *formula, const int64_t *symbols, const int64_t *values,
                     int64_t *value) {
    switch (formula->op) {
    case PLAIT_FORMULA_CONSTANT:
        *value = formula->value;
        return true;
    case PLAIT_FORMULA_SYMBOL:
        *value = symbols[formula->value];
        return true;
    case PLAIT_FORMULA_ADD:
        return !__builtin_add_overflow(values[formula->left], values[formula->right], value);
    case PLAIT_FORMULA_MUL:
        return !__builtin_mul_overflow(values[formula->left], values[formula->right], value);
    case PLAIT_FORMULA_DIV:
        return plait_floor_div(values[formula->left], values[formula->right], value);
    case PLAIT_FORMULA_MIN:
        *value = plait_min(values[formula->left], values[formula->right]);
        return true;
    case PLAIT_FORMULA_MAX:
        *value = plait_max(values[formula->left], values[formula->right]);
        return true;
    }
    return false;
}

plait_status plait_program_evaluate(const plait_program *program, const int64_t *symbols,
                                    int64_t *values, plait_error *error) {
    for (int32_t i = 0; i < program->formula_count; i++)
        if (!evaluate(&program->formulas[i], symbols, values, &values[i]))
            return plait_fail(error, PLAIT_INVALID,
                              "these input sizes make a tensor size overflow or divide by zero");
    return PLAIT_OK;
}

int64_t plait_routine_place(const plait_routine *routine, const int64_t *values, int64_t *offsets) {
    const int64_t largest = INT64_MAX / 4;
    int64_t arena_bytes = 0;
    for (int32_t i = 0; i < routine->buffer_count; i++) {
        const plait_buffer *buffer = &routine->buffers[i];
        offsets[i] = 0;
        if (buffer->place != PLAIT_PLACE_ARENA)
            continue;
        for (int32_t j = 0; j < buffer->below_count; j++) {
            int32_t under = buffer->below[j];
            int64_t end = offsets[under] + values[routine->buffers[under].bytes];
            offsets[i] = plait_max(offsets[i], plait_round_up(end, PLAIT_BUFFER_ALIGNMENT));
        }
        int64_t bytes = values[buffer->bytes];
        if (bytes < 0 || bytes > largest || offsets[i] > largest)
            return -1;
        arena_bytes = plait_max(arena_bytes, offsets[i] + bytes);
    }
    return arena_bytes;
}
