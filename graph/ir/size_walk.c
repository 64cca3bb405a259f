/* Everything that walks a size: searching, substituting, evaluating and printing. */
#include "graph/base/integer.h"
#include "graph/ir/size_table.h"

#include <inttypes.h>

static bool is_leaf(const plait_atom *atom) {
    return atom->kind == PLAIT_ATOM_SYMBOL || atom->kind == PLAIT_ATOM_VARIABLE;
}

static bool may_use(plait_size size, plait_size leaf) {
    return (size->variables & leaf->variables) == leaf->variables;
}

bool plait_size_uses(plait_size size, plait_size leaf) {
    if (!may_use(size, leaf))
        return false;
    const plait_atom *wanted = plait_size_as_atom(leaf);
    for (int32_t i = 0; i < size->term_count; i++) {
        for (int32_t j = 0; j < size->terms[i].atom_count; j++) {
            const plait_atom *atom = size->terms[i].atoms[j];
            if (atom == wanted || (!is_leaf(atom) && (plait_size_uses(atom->left, leaf) ||
                                                      plait_size_uses(atom->right, leaf))))
                return true;
        }
    }
    return false;
}

static plait_size substitute_atom(plait_sizes *sizes, const plait_atom *atom,
                                  const plait_size *leaves, const plait_size *values,
                                  int32_t count) {
    if (is_leaf(atom)) {
        for (int32_t i = 0; i < count; i++)
            if (plait_size_as_atom(leaves[i]) == atom)
                return values[i];
        return plait_size_from_atom(sizes, *atom);
    }
    plait_size left = plait_size_substitute(sizes, atom->left, leaves, values, count);
    plait_size right = plait_size_substitute(sizes, atom->right, leaves, values, count);
    if (atom->kind == PLAIT_ATOM_DIV)
        return plait_size_div(sizes, left, right);
    return (atom->kind == PLAIT_ATOM_MIN ? plait_size_min : plait_size_max)(sizes, left, right);
}

plait_size plait_size_substitute(plait_sizes *sizes, plait_size size, const plait_size *leaves,
                                 const plait_size *values, int32_t count) {
    bool may_change = false;
    for (int32_t i = 0; i < count; i++)
        may_change |= may_use(size, leaves[i]);
    if (!may_change)
        return size;
    plait_size total = plait_size_const(sizes, size->constant);
    for (int32_t i = 0; i < size->term_count; i++) {
        const plait_term *term = &size->terms[i];
        plait_size product = plait_size_const(sizes, term->coefficient);
        for (int32_t j = 0; j < term->atom_count; j++)
            product = plait_size_mul(sizes, product,
                                     substitute_atom(sizes, term->atoms[j], leaves, values, count));
        total = plait_size_add(sizes, total, product);
    }
    return total;
}

bool plait_size_uses_only(plait_size size, const bool *symbols) {
    for (int32_t i = 0; i < size->term_count; i++) {
        for (int32_t j = 0; j < size->terms[i].atom_count; j++) {
            const plait_atom *atom = size->terms[i].atoms[j];
            if (is_leaf(atom) ? !symbols[atom->index]
                              : !plait_size_uses_only(atom->left, symbols) ||
                                    !plait_size_uses_only(atom->right, symbols))
                return false;
        }
    }
    return true;
}

static bool evaluate_atom(const plait_atom *atom, const int64_t *symbols, int64_t *value) {
    if (is_leaf(atom)) {
        *value = atom->kind == PLAIT_ATOM_SYMBOL ? symbols[atom->index] : 0;
        return atom->kind == PLAIT_ATOM_SYMBOL;
    }
    int64_t left, right;
    if (!plait_size_evaluate(atom->left, symbols, &left) ||
        !plait_size_evaluate(atom->right, symbols, &right))
        return false;
    if (atom->kind == PLAIT_ATOM_DIV)
        return plait_floor_div(left, right, value);
    *value = atom->kind == PLAIT_ATOM_MIN ? plait_min(left, right) : plait_max(left, right);
    return true;
}

bool plait_size_evaluate(plait_size size, const int64_t *symbols, int64_t *value) {
    *value = size->constant;
    for (int32_t i = 0; i < size->term_count; i++) {
        const plait_term *term = &size->terms[i];
        int64_t product = term->coefficient, factor;
        for (int32_t j = 0; j < term->atom_count; j++)
            if (!evaluate_atom(term->atoms[j], symbols, &factor) ||
                __builtin_mul_overflow(product, factor, &product))
                return false;
        if (__builtin_add_overflow(*value, product, value))
            return false;
    }
    return true;
}

double plait_size_estimate(plait_size size, const int64_t *symbols) {
    int64_t value;
    return plait_size_evaluate(size, symbols, &value) ? (double)value : 0;
}

const char *plait_atom_string(plait_arena *arena, const plait_atom *atom,
                              const plait_namer *namer) {
    if (is_leaf(atom))
        return plait_arena_printf(arena, "%c%d", atom->kind == PLAIT_ATOM_SYMBOL ? 's' : 'x',
                                  atom->index);
    const char *left = plait_size_spell(arena, atom->left, namer);
    const char *right = plait_size_spell(arena, atom->right, namer);
    const char *function = atom->kind == PLAIT_ATOM_MIN   ? "min"
                           : atom->kind == PLAIT_ATOM_MAX ? "max"
                                                          : "floor_div";
    /* In C, the suffix keeps a divisor a constant: see kernels/family.h. */
    bool is_fixed = namer && atom->kind == PLAIT_ATOM_DIV && plait_size_is_const(atom->right);
    return plait_arena_printf(arena, "%s(%s, %s%s)", function, left, right, is_fixed ? "L" : "");
}

static void print_term(plait_text *text, const plait_term *term, bool first,
                       const plait_namer *namer) {
    bool negative = term->coefficient < 0;
    uint64_t magnitude = negative ? -(uint64_t)term->coefficient : (uint64_t)term->coefficient;
    if (negative || !first)
        plait_text_printf(text, "%s", first ? "-" : negative ? " - " : " + ");
    if (magnitude != 1 || term->atom_count == 0)
        plait_text_printf(text, "%" PRIu64 "%s%s", magnitude, magnitude > INT64_MAX ? "u" : "",
                          term->atom_count ? "*" : "");
    for (int32_t i = 0; i < term->atom_count; i++) {
        const plait_atom *atom = term->atoms[i];
        plait_text_printf(text, "%s%s", i ? "*" : "",
                          namer && !is_leaf(atom) ? namer->name(namer, atom)
                                                  : plait_atom_string(text->arena, atom, NULL));
    }
}

const char *plait_size_spell(plait_arena *arena, plait_size size, const plait_namer *namer) {
    plait_text text = {.arena = arena};
    for (int32_t i = 0; i < size->term_count; i++)
        print_term(&text, &size->terms[i], i == 0, namer);
    if (size->constant != 0 || size->term_count == 0)
        print_term(&text, &(plait_term){size->constant, 0, NULL}, size->term_count == 0, namer);
    return plait_text_string(&text);
}

const char *plait_size_string(plait_arena *arena, plait_size size) {
    return plait_size_spell(arena, size, NULL);
}
