/* Proving that one size is at most another, by replacing atoms with their bounds. */
#include "graph/base/integer.h"
#include "graph/ir/size_table.h"

/* Replacements that one proof may try. Giving up is always sound. */
enum { PROOF_BUDGET = 48 };

typedef struct proof {
    plait_sizes *sizes;
    int32_t budget;
} proof;

/* A size taken apart as rest + factor * atom, where the factor has one sign. */
typedef struct split {
    const plait_atom *atom;
    plait_size factor, rest;
    bool rising;
} split;

static bool prove_not_negative(proof *state, plait_size size);

static bool find_split(plait_sizes *sizes, plait_size size, plait_atom_kind kind, split *found) {
    for (int32_t i = 0; i < size->term_count; i++) {
        const plait_term *term = &size->terms[i];
        for (int32_t j = 0; j < term->atom_count; j++) {
            const plait_atom *atom = term->atoms[j];
            if (atom->kind != kind || (kind == PLAIT_ATOM_DIV && atom->right->low < 1))
                continue;
            plait_size factor = plait_size_from_term(sizes, term, j);
            if (factor->low < 0 && factor->high > 0)
                continue;
            plait_size rest = plait_size_sub(sizes, size, plait_size_from_term(sizes, term, -1));
            *found = (split){atom, factor, rest, factor->low >= 0};
            return true;
        }
    }
    return false;
}

static bool prove_with(proof *state, const split *parts, plait_size replacement) {
    plait_size term = plait_size_mul(state->sizes, parts->factor, replacement);
    return prove_not_negative(state, plait_size_add(state->sizes, parts->rest, term));
}

/* With q = a / b, a - b + 1 <= b q <= a. And a whole number above -1 is not negative. */
static bool prove_without_quotient(proof *state, split parts) {
    plait_sizes *sizes = state->sizes;
    plait_size a = parts.atom->left, b = parts.atom->right;
    plait_size slack = plait_size_affine(sizes, b, 1, -1);
    parts.rest = plait_size_add(sizes, plait_size_mul(sizes, parts.rest, b), slack);
    return prove_with(state, &parts, parts.rising ? plait_size_sub(sizes, a, slack) : a);
}

/* Counts each symbol from its least value, which shows that s0 * s1 - s0 is not negative. */
static bool prove_by_shifting(proof *state, plait_size size) {
    for (int32_t i = 0; i < size->term_count; i++) {
        for (int32_t j = 0; j < size->terms[i].atom_count; j++) {
            const plait_atom *atom = size->terms[i].atoms[j];
            if (atom->kind != PLAIT_ATOM_SYMBOL || atom->low <= 0)
                continue;
            plait_size symbol = plait_size_from_atom(state->sizes, *atom);
            plait_size excess = plait_size_symbol(state->sizes, -1 - atom->index, 0, INT64_MAX);
            plait_size shifted = plait_size_affine(state->sizes, excess, 1, atom->low);
            return prove_not_negative(
                state, plait_size_substitute(state->sizes, size, &symbol, &shifted, 1));
        }
    }
    return false;
}

static bool prove_not_negative(proof *state, plait_size size) {
    plait_sizes *sizes = state->sizes;
    if (size->low >= 0 || size->high < 0 || state->budget-- <= 0)
        return size->low >= 0;
    split parts;
    if (find_split(sizes, size, PLAIT_ATOM_MIN, &parts) ||
        find_split(sizes, size, PLAIT_ATOM_MAX, &parts)) {
        bool either_will_do = parts.rising == (parts.atom->kind == PLAIT_ATOM_MAX);
        if (prove_with(state, &parts, parts.atom->left) == either_will_do)
            return either_will_do;
        return prove_with(state, &parts, parts.atom->right);
    }
    if (find_split(sizes, size, PLAIT_ATOM_DIV, &parts))
        return prove_without_quotient(state, parts);
    if (find_split(sizes, size, PLAIT_ATOM_VARIABLE, &parts))
        return prove_with(state, &parts,
                          parts.rising ? plait_size_const(sizes, 0)
                                       : plait_size_affine(sizes, parts.atom->left, 1, -1));
    return prove_by_shifting(state, size);
}

bool plait_size_at_most(plait_sizes *sizes, plait_size a, plait_size b) {
    if (a == b || a->high <= b->low)
        return true;
    if (plait_size_is_const(a) && plait_size_is_const(b))
        return false;
    /* An overflow inside a proof spoils only the proof. */
    bool failed = sizes->failed;
    sizes->failed = false;
    bool proved = prove_not_negative(&(proof){sizes, PROOF_BUDGET}, plait_size_sub(sizes, b, a));
    proved = proved && !sizes->failed;
    sizes->failed = failed;
    return proved;
}

static plait_size choose(plait_sizes *sizes, plait_atom_kind kind, plait_size a, plait_size b) {
    bool least = kind == PLAIT_ATOM_MIN;
    if (plait_size_at_most(sizes, a, b))
        return least ? a : b;
    if (plait_size_at_most(sizes, b, a))
        return least ? b : a;
    int64_t (*pick)(int64_t, int64_t) = least ? plait_min : plait_max;
    plait_atom atom = {.kind = kind,
                       .left = a->id < b->id ? a : b,
                       .right = a->id < b->id ? b : a,
                       .low = pick(a->low, b->low),
                       .high = pick(a->high, b->high)};
    return plait_size_from_atom(sizes, atom);
}

plait_size plait_size_min(plait_sizes *sizes, plait_size a, plait_size b) {
    return choose(sizes, PLAIT_ATOM_MIN, a, b);
}

plait_size plait_size_max(plait_sizes *sizes, plait_size a, plait_size b) {
    return choose(sizes, PLAIT_ATOM_MAX, a, b);
}
