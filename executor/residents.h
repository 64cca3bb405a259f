/* The store of what recipes have made. executor.h says how residents are shared.
 *
 * A `user` is any address that stands for a program. */
#ifndef PLAIT_EXECUTOR_RESIDENTS_H
#define PLAIT_EXECUTOR_RESIDENTS_H

#include "executor/executor.h"
#include "executor/pages.h"

typedef struct plait_resident plait_resident;

/* It starts as zeros but for the placement, and holds nothing once every user has left. */
typedef struct plait_residents {
    const plait_placement *placement; /* borrowed */
    void *tree;
    plait_resident *first;
    plait_heap heap;
    int64_t bytes;
    /* While this stays the same, whatever was found is still there and valid. */
    uint64_t generation;
} plait_residents;

/* The memory of the recipe's resident, which `user` now holds. NULL if none is valid for these
 * stamps. */
void *plait_residents_find(plait_residents *store, const plait_recipe *recipe,
                           const plait_weight_stamp *stamps, const void *user);

/* A resident to be filled, which takes the place of one for other epochs. It is not found until it
 * is committed. NULL if there is no memory. */
plait_resident *plait_residents_begin(plait_residents *store, const plait_recipe *recipe,
                                      const plait_weight_stamp *stamps, int64_t bytes,
                                      const void *user);
void *plait_resident_data(const plait_resident *resident);
void plait_resident_commit(plait_resident *resident);

/* Frees those that were made from this weight. */
void plait_residents_forget(plait_residents *store, uint64_t identity);
/* Frees those that nobody else holds. */
void plait_residents_leave(plait_residents *store, const void *user);

#endif
