/* What the files that arrange a nest share. */
#ifndef PLAIT_KERNELS_ARRANGE_H
#define PLAIT_KERNELS_ARRANGE_H

#include "kernels/fuse/nest.h"

typedef struct arrangement {
    plait_fusion *fusion;
    plait_sizes *sizes;
    plait_nest *nest;
} arrangement;

static inline plait_size arrange_const(const arrangement *a, int64_t value) {
    return plait_size_const(a->sizes, value);
}

/* ---- strides.c: how addresses move ---- */

/* `size` where every variable is zero, but `variable`, which is `value`. */
plait_size arrange_at_point(const arrangement *a, plait_size size, int32_t variable,
                            plait_size value);
plait_size arrange_at_origin(const arrangement *a, plait_size size);
/* How far an address moves, on average, for each step of a variable. Infinite if it stays. An index
 * from data is taken to step with the loops that read it. */
double arrange_stride(const arrangement *a, plait_size address, int32_t variable);
/* The address of the load that reads the most, among those that use one of `set` if it is not
 * empty. A constant if there is none. */
plait_size arrange_main_load(const arrangement *a, plait_variables set);
/* Puts the loop with the longest stride first. */
void arrange_order(const arrangement *a, plait_loops *loops, plait_size address);
/* Roughly the cycles that a nest with a row spends on memory, if lanes run across the rows of that
 * loop, or for PLAIT_NO_VARIABLE along each row. */
double arrange_lane_cost(const arrangement *a, int32_t across);

/* ---- place.c ---- */

/* The address of a value that the nest stores. One that has no place yet is laid out in the order
 * in which `guide`, an address, goes through it. */
plait_size arrange_address(const arrangement *a, plait_memory *memory, plait_value value,
                           const plait_index *index, plait_size guide);
/* A store of what is already in memory, at strides that will do, only names that memory. */
bool arrange_alias(const arrangement *a);

/* ---- loops.c: changing loops ---- */

/* Makes two loops of each that an index divides. */
void arrange_undivide(const arrangement *a);
/* Makes one of neighbours that every index goes through as through one. */
void arrange_merge(const arrangement *a, plait_loops *loops);
/* Makes a loop count blocks as long as a vector, and returns a new variable that counts inside one.
 * A division by a multiple of the lanes loses that variable. */
int32_t arrange_split(const arrangement *a, int32_t number);
void arrange_vectorize(const arrangement *a, int32_t number);

#endif
