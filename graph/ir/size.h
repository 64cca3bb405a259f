/* Symbolic integers: tensor sizes, and the index arithmetic of kernels.
 *
 * A size is a polynomial over atoms, in a canonical form and interned, so equal pointers mean equal
 * values. Different pointers may still be equal at run time. Sizes live as long as the arena of
 * their table, and a table belongs to one thread at a time. */
#ifndef PLAIT_GRAPH_SIZE_H
#define PLAIT_GRAPH_SIZE_H

#include <stdbool.h>

#include "graph/base/text.h"

typedef struct plait_sizes plait_sizes;
typedef const struct plait_polynomial *plait_size;

typedef enum plait_atom_kind {
    PLAIT_ATOM_SYMBOL,   /* bound when the graph is called */
    PLAIT_ATOM_VARIABLE, /* takes the values 0 to left - 1 inside a kernel */
    PLAIT_ATOM_DIV,      /* left / right, rounded down */
    PLAIT_ATOM_MIN,
    PLAIT_ATOM_MAX,
} plait_atom_kind;

typedef struct plait_atom {
    int32_t id;
    plait_atom_kind kind;
    int32_t index; /* of a symbol or a variable */
    plait_size left, right;
    int64_t low, high;
} plait_atom;

typedef struct plait_term {
    int64_t coefficient;
    int32_t atom_count;
    const plait_atom *const *atoms;
} plait_term;

struct plait_polynomial {
    int32_t id; /* dense within the table */
    int32_t term_count;
    const plait_term *terms;
    int64_t constant;
    int64_t low, high; /* bounds on the value; INT64_MIN and INT64_MAX stand for none */
    uint64_t variables;
    /* The quotients, minima and maxima in it when it is written out; and those with a variable. */
    int32_t operations, index_operations;
};

plait_sizes *plait_sizes_create(plait_arena *arena);

/* True once a coefficient has overflowed, a constant zero was a divisor, or an expression has
 * grown past any sensible length. Sizes made since then mean nothing. */
bool plait_sizes_failed(const plait_sizes *sizes);

plait_size plait_size_const(plait_sizes *sizes, int64_t value);
/* Symbol `index`, known to lie in low..high, both included. Guards must enforce that range. */
plait_size plait_size_symbol(plait_sizes *sizes, int32_t index, int64_t low, int64_t high);
plait_size plait_size_variable(plait_sizes *sizes, int32_t index, plait_size extent);

plait_size plait_size_add(plait_sizes *sizes, plait_size a, plait_size b);
plait_size plait_size_sub(plait_sizes *sizes, plait_size a, plait_size b);
plait_size plait_size_mul(plait_sizes *sizes, plait_size a, plait_size b);
/* Division and remainder as Python has them. */
plait_size plait_size_div(plait_sizes *sizes, plait_size a, plait_size b);
plait_size plait_size_mod(plait_sizes *sizes, plait_size a, plait_size b);
plait_size plait_size_min(plait_sizes *sizes, plait_size a, plait_size b);
plait_size plait_size_max(plait_sizes *sizes, plait_size a, plait_size b);

/* a * scale + offset */
plait_size plait_size_affine(plait_sizes *sizes, plait_size a, int64_t scale, int64_t offset);
/* a / b rounded up, for a positive b. */
plait_size plait_size_ceil_div(plait_sizes *sizes, plait_size a, int64_t b);
plait_size plait_size_product(plait_sizes *sizes, const plait_size *factors, int32_t count);
/* A product of a constant and atoms that divides both: the greatest that their form shows. */
plait_size plait_size_gcd(plait_sizes *sizes, plait_size a, plait_size b);

static inline bool plait_size_is_const(plait_size size) {
    return size->term_count == 0;
}

static inline bool plait_size_is(plait_size size, int64_t value) {
    return size->term_count == 0 && size->constant == value;
}

/* The atom that `size` is, or NULL if it is anything more. */
const plait_atom *plait_size_as_atom(plait_size size);

/* Whether a <= b can be proved. */
bool plait_size_at_most(plait_sizes *sizes, plait_size a, plait_size b);

/* Whether `size` depends on `leaf`, which is one symbol or variable. */
bool plait_size_uses(plait_size size, plait_size leaf);

/* Whether a size without variables has only symbols that are marked. */
bool plait_size_uses_only(plait_size size, const bool *symbols);

/* Replaces each of `count` symbols or variables at once. */
plait_size plait_size_substitute(plait_sizes *sizes, plait_size size, const plait_size *leaves,
                                 const plait_size *values, int32_t count);

/* The value of a size without variables. False on overflow or a division by zero. */
PLAIT_MUST_CHECK bool plait_size_evaluate(plait_size size, const int64_t *symbols, int64_t *value);

/* The value as a guide to tuning, or 0 if it has none. */
double plait_size_estimate(plait_size size, const int64_t *symbols);

/* A bit for each variable in `size`, by its index, which is below 64. */
static inline uint64_t plait_size_variables(plait_size size) {
    return size->variables;
}

/* A C expression, with symbols as s0, s1, ... and variables as x0, x1, ... */
const char *plait_size_string(plait_arena *arena, plait_size size);

/* Gives the text for each quotient, minimum and maximum, so that one can be computed once. */
typedef struct plait_namer {
    const char *(*name)(const struct plait_namer *namer, const plait_atom *atom);
    void *context;
} plait_namer;

const char *plait_size_spell(plait_arena *arena, plait_size size, const plait_namer *namer);
const char *plait_atom_string(plait_arena *arena, const plait_atom *atom, const plait_namer *namer);

#endif
