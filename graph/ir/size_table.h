/* What size.c shares with the other files that implement size.h. */
#ifndef PLAIT_GRAPH_SIZE_TABLE_H
#define PLAIT_GRAPH_SIZE_TABLE_H

#include "graph/base/table.h"
#include "graph/ir/size.h"

struct plait_sizes {
    plait_arena *arena;
    plait_table atoms, products, polynomials;
    plait_table quotients; /* division is costly to simplify, so it is remembered */
    int32_t atom_count, polynomial_count;
    bool failed;
};

/* The size that is this one atom. Its `id` is filled in. */
plait_size plait_size_from_atom(plait_sizes *sizes, plait_atom atom);
/* coefficient * atoms, leaving out the atom at `skipped` unless that is -1. */
plait_size plait_size_from_term(plait_sizes *sizes, const plait_term *term, int32_t skipped);
/* The bounds of one term. */
void plait_term_bound(const plait_term *term, int64_t *low, int64_t *high);

#endif
