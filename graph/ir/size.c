/* The canonical form of sizes, and sums and products of them. */
#include "graph/base/integer.h"
#include "graph/ir/size_table.h"

#include <string.h>

enum { MAX_TERMS = 96, MAX_FACTORS = 24, MAX_OPERATIONS = 1 << 14 };

/* A polynomial under construction. Its terms stay sorted, and their products are interned. */
typedef struct sum {
    plait_sizes *sizes;
    int64_t constant;
    int32_t count;
    plait_term terms[MAX_TERMS];
} sum;

plait_sizes *plait_sizes_create(plait_arena *arena) {
    plait_sizes *sizes = PLAIT_NEW(arena, plait_sizes, 1);
    plait_table empty = {.arena = arena};
    *sizes = (plait_sizes){arena, empty, empty, empty, empty, 0, 0, false};
    return sizes;
}

bool plait_sizes_failed(const plait_sizes *sizes) {
    return sizes->failed;
}

static bool is_unbounded(int64_t bound) {
    return bound == INT64_MIN || bound == INT64_MAX;
}

static int64_t bound_mul(int64_t a, int64_t b) {
    int64_t product;
    if (a == 0 || b == 0)
        return 0;
    if (is_unbounded(a) || is_unbounded(b) || __builtin_mul_overflow(a, b, &product))
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    return product;
}

/* `none` is the bound that says nothing. */
static int64_t bound_add(int64_t a, int64_t b, int64_t none) {
    int64_t total;
    return is_unbounded(a) || is_unbounded(b) || __builtin_add_overflow(a, b, &total) ? none
                                                                                      : total;
}

void plait_term_bound(const plait_term *term, int64_t *low, int64_t *high) {
    *low = *high = term->coefficient;
    for (int32_t i = 0; i < term->atom_count; i++) {
        const plait_atom *atom = term->atoms[i];
        int64_t a = bound_mul(*low, atom->low), b = bound_mul(*low, atom->high);
        int64_t c = bound_mul(*high, atom->low), d = bound_mul(*high, atom->high);
        *low = plait_min(plait_min(a, b), plait_min(c, d));
        *high = plait_max(plait_max(a, b), plait_max(c, d));
    }
}

/* By meaning before age, so that the text of a size does not depend on what was made earlier. */
static int compare_atoms(const plait_atom *a, const plait_atom *b) {
    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    return a->index != b->index ? a->index - b->index : a->id - b->id;
}

/* Highest degree first: an order that multiplication keeps, as long division needs. */
static int compare_products(const plait_term *a, const plait_term *b) {
    if (a->atom_count != b->atom_count)
        return b->atom_count - a->atom_count;
    for (int32_t i = 0; i < a->atom_count; i++)
        if (a->atoms[i] != b->atoms[i])
            return compare_atoms(a->atoms[i], b->atoms[i]);
    return 0;
}

static void start_sum(sum *total, plait_sizes *sizes) {
    total->sizes = sizes;
    total->constant = 0;
    total->count = 0;
}

static void add_term(sum *total, plait_term term) {
    bool *failed = &total->sizes->failed;
    if (term.atom_count == 0) {
        *failed |= __builtin_add_overflow(total->constant, term.coefficient, &total->constant);
        return;
    }
    int32_t at = 0;
    while (at < total->count && compare_products(&total->terms[at], &term) < 0)
        at++;
    plait_term *place = &total->terms[at];
    if (at < total->count && place->atoms == term.atoms) {
        *failed |=
            __builtin_add_overflow(place->coefficient, term.coefficient, &place->coefficient);
    } else if (total->count == MAX_TERMS) {
        *failed = true;
    } else {
        memmove(place + 1, place, (size_t)(total->count++ - at) * sizeof *place);
        *place = term;
    }
}

static plait_term make_term(plait_sizes *sizes, int64_t coefficient, const plait_atom **atoms,
                            int32_t count) {
    size_t bytes = (size_t)count * sizeof(const plait_atom *);
    void **slot = plait_table_slot(&sizes->products, atoms, bytes);
    if (!*slot)
        *slot = plait_arena_copy(sizes->arena, atoms, bytes);
    return (plait_term){coefficient, count, *slot};
}

static plait_term multiply_terms(plait_sizes *sizes, const plait_term *a, const plait_term *b) {
    int64_t coefficient;
    sizes->failed |= __builtin_mul_overflow(a->coefficient, b->coefficient, &coefficient);
    if (a->atom_count == 0 || b->atom_count == 0)
        return (plait_term){coefficient, a->atom_count + b->atom_count,
                            a->atom_count ? a->atoms : b->atoms};
    if (a->atom_count + b->atom_count > MAX_FACTORS) {
        sizes->failed = true;
        return *a;
    }
    const plait_atom *atoms[MAX_FACTORS];
    int32_t i = 0, j = 0;
    while (i < a->atom_count || j < b->atom_count) {
        bool take_a = j == b->atom_count ||
                      (i < a->atom_count && compare_atoms(a->atoms[i], b->atoms[j]) < 0);
        int32_t at = i + j;
        atoms[at] = take_a ? a->atoms[i++] : b->atoms[j++];
    }
    return make_term(sizes, coefficient, atoms, i + j);
}

static void add_multiple(sum *total, plait_size size, plait_term factor) {
    if (factor.coefficient == 0)
        return;
    for (int32_t i = 0; i < size->term_count; i++)
        add_term(total, multiply_terms(total->sizes, &size->terms[i], &factor));
    add_term(total, multiply_terms(total->sizes, &(plait_term){size->constant, 0, NULL}, &factor));
}

static void count_atom(struct plait_polynomial *made, const plait_atom *atom) {
    if (atom->kind == PLAIT_ATOM_VARIABLE)
        made->variables |= UINT64_C(1) << atom->index;
    if (!atom->right)
        return;
    plait_size a = atom->left, b = atom->right;
    made->variables |= a->variables | b->variables;
    made->operations =
        (int32_t)plait_min(made->operations + 1 + a->operations + b->operations, MAX_OPERATIONS);
    if (a->variables | b->variables)
        made->index_operations = (int32_t)plait_min(
            made->index_operations + 1 + a->index_operations + b->index_operations, MAX_OPERATIONS);
}

static plait_size finish_sum(sum *total) {
    plait_sizes *sizes = total->sizes;
    int64_t key[1 + 2 * MAX_TERMS];
    int32_t count = 0;
    key[0] = total->constant;
    for (int32_t i = 0; i < total->count; i++) {
        if (total->terms[i].coefficient == 0)
            continue;
        key[1 + 2 * count] = total->terms[i].coefficient;
        key[2 + 2 * count] = (intptr_t)total->terms[i].atoms;
        total->terms[count++] = total->terms[i];
    }
    void **slot = plait_table_slot(&sizes->polynomials, key, (size_t)(1 + 2 * count) * sizeof *key);
    if (*slot)
        return *slot;

    struct plait_polynomial *made = PLAIT_NEW(sizes->arena, struct plait_polynomial, 1);
    made->id = sizes->polynomial_count++;
    made->term_count = count;
    made->terms = plait_arena_copy(sizes->arena, total->terms, (size_t)count * sizeof(plait_term));
    made->constant = made->low = made->high = total->constant;
    for (int32_t i = 0; i < count; i++) {
        int64_t low, high;
        plait_term_bound(&made->terms[i], &low, &high);
        made->low = bound_add(made->low, low, INT64_MIN);
        made->high = bound_add(made->high, high, INT64_MAX);
        for (int32_t j = 0; j < made->terms[i].atom_count; j++)
            count_atom(made, made->terms[i].atoms[j]);
    }
    /* This bounds the time and the depth of every walk. It fails each time, so is not kept. */
    if (made->operations == MAX_OPERATIONS) {
        sizes->failed = true;
        return plait_size_const(sizes, 1);
    }
    return *slot = made;
}

static plait_size from_one_term(plait_sizes *sizes, plait_term term) {
    sum total;
    start_sum(&total, sizes);
    add_term(&total, term);
    return finish_sum(&total);
}

plait_size plait_size_const(plait_sizes *sizes, int64_t value) {
    return from_one_term(sizes, (plait_term){value, 0, NULL});
}

plait_size plait_size_from_atom(plait_sizes *sizes, plait_atom atom) {
    int64_t key[] = {atom.kind, atom.index, (intptr_t)atom.left, (intptr_t)atom.right,
                     atom.low,  atom.high};
    void **slot = plait_table_slot(&sizes->atoms, key, sizeof key);
    if (!*slot) {
        atom.id = sizes->atom_count++;
        *slot = plait_arena_copy(sizes->arena, &atom, sizeof atom);
    }
    const plait_atom *interned = *slot;
    return from_one_term(sizes, make_term(sizes, 1, &interned, 1));
}

plait_size plait_size_from_term(plait_sizes *sizes, const plait_term *term, int32_t skipped) {
    const plait_atom *atoms[MAX_FACTORS];
    int32_t count = 0;
    for (int32_t i = 0; i < term->atom_count; i++)
        if (i != skipped)
            atoms[count++] = term->atoms[i];
    return count ? from_one_term(sizes, make_term(sizes, term->coefficient, atoms, count))
                 : plait_size_const(sizes, term->coefficient);
}

plait_size plait_size_symbol(plait_sizes *sizes, int32_t index, int64_t low, int64_t high) {
    plait_atom atom = {.kind = PLAIT_ATOM_SYMBOL, .index = index, .low = low, .high = high};
    return plait_size_from_atom(sizes, atom);
}

plait_size plait_size_variable(plait_sizes *sizes, int32_t index, plait_size extent) {
    if (plait_size_is(extent, 1))
        return plait_size_const(sizes, 0);
    plait_atom atom = {.kind = PLAIT_ATOM_VARIABLE, .index = index, .left = extent};
    atom.high = plait_max(0, bound_add(extent->high, -1, INT64_MAX));
    return plait_size_from_atom(sizes, atom);
}

static plait_size add_scaled(plait_sizes *sizes, plait_size a, plait_size b, int64_t scale) {
    sum total;
    start_sum(&total, sizes);
    add_multiple(&total, a, (plait_term){1, 0, NULL});
    add_multiple(&total, b, (plait_term){scale, 0, NULL});
    return finish_sum(&total);
}

plait_size plait_size_add(plait_sizes *sizes, plait_size a, plait_size b) {
    return add_scaled(sizes, a, b, 1);
}

plait_size plait_size_sub(plait_sizes *sizes, plait_size a, plait_size b) {
    return add_scaled(sizes, a, b, -1);
}

plait_size plait_size_affine(plait_sizes *sizes, plait_size a, int64_t scale, int64_t offset) {
    return add_scaled(sizes, plait_size_const(sizes, offset), a, scale);
}

plait_size plait_size_mul(plait_sizes *sizes, plait_size a, plait_size b) {
    sum total;
    start_sum(&total, sizes);
    for (int32_t i = 0; i < b->term_count; i++)
        add_multiple(&total, a, b->terms[i]);
    add_multiple(&total, a, (plait_term){b->constant, 0, NULL});
    return finish_sum(&total);
}

plait_size plait_size_product(plait_sizes *sizes, const plait_size *factors, int32_t count) {
    plait_size product = plait_size_const(sizes, 1);
    for (int32_t i = 0; i < count; i++)
        product = plait_size_mul(sizes, product, factors[i]);
    return product;
}

const plait_atom *plait_size_as_atom(plait_size size) {
    bool single = size->constant == 0 && size->term_count == 1 && size->terms[0].coefficient == 1 &&
                  size->terms[0].atom_count == 1;
    return single ? size->terms[0].atoms[0] : NULL;
}
