#include "scheduler/formula.h"

plait_ref plait_formula_add(plait_formula_writer *writer, plait_formula formula) {
    if (formula.op == PLAIT_FORMULA_SYMBOL && writer->symbols)
        return writer->symbols[formula.value];
    plait_program *program = writer->program;
    int64_t key[] = {formula.op, formula.left, formula.right, formula.value};
    void **slot = plait_table_slot(&writer->known, key, sizeof key);
    if (!*slot) {
        *slot = plait_arena_copy(writer->known.arena, &program->formula_count, sizeof(plait_ref));
        PLAIT_PUSH(writer->arena, program->formulas, program->formula_count, formula);
    }
    return *(plait_ref *)*slot;
}

static plait_ref add_constant(plait_formula_writer *writer, int64_t value) {
    return plait_formula_add(writer, (plait_formula){.op = PLAIT_FORMULA_CONSTANT, .value = value});
}

static plait_ref add_atom(plait_formula_writer *writer, const plait_atom *atom) {
    if (atom->kind == PLAIT_ATOM_SYMBOL)
        return plait_formula_add(writer,
                                 (plait_formula){.op = PLAIT_FORMULA_SYMBOL, .value = atom->index});
    plait_formula formula = {.op = atom->kind == PLAIT_ATOM_DIV   ? PLAIT_FORMULA_DIV
                                   : atom->kind == PLAIT_ATOM_MIN ? PLAIT_FORMULA_MIN
                                                                  : PLAIT_FORMULA_MAX};
    formula.left = plait_formula_write(writer, atom->left);
    formula.right = plait_formula_write(writer, atom->right);
    return plait_formula_add(writer, formula);
}

plait_ref plait_formula_write(plait_formula_writer *writer, plait_size size) {
    plait_ref total = add_constant(writer, size->constant);
    for (int32_t i = 0; i < size->term_count; i++) {
        const plait_term *term = &size->terms[i];
        plait_ref product = add_constant(writer, term->coefficient);
        for (int32_t j = 0; j < term->atom_count; j++)
            product =
                plait_formula_add(writer, (plait_formula){PLAIT_FORMULA_MUL, product,
                                                          add_atom(writer, term->atoms[j]), 0});
        total = plait_formula_add(writer, (plait_formula){PLAIT_FORMULA_ADD, total, product, 0});
    }
    return total;
}
