/* Kernels whose texts differ only in their large numbers: offsets, strides and the lengths of long
 * loops. Such a family is compiled once, and each member is given its numbers when it runs.
 *
 * A large number is a plain decimal above 16. Smaller ones count lanes and the trips of loops that
 * are unrolled, and stay constants, as does any number in hexadecimal or with a suffix. */
#ifndef PLAIT_KERNELS_FAMILY_H
#define PLAIT_KERNELS_FAMILY_H

#include "graph/base/arena.h"

/* A kernel's text, taken apart. The members of a family have equal forms. */
typedef struct plait_member {
    const char *form;
    int64_t *numbers;
    int32_t number_count;
} plait_member;

plait_member plait_member_make(plait_arena *arena, const char *source);

/* Returns one text for all the members, and leaves each with the numbers that this text reads from
 * `call->numbers`. A number on which they all agree stays a constant. */
const char *plait_family_write(plait_arena *arena, plait_member *const *members, int32_t count);

#endif
