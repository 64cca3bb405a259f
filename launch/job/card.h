/* What each rank tells the others, over MPI, and what rank 0 then tells the controller. Nothing on
 * it is secret. */
#ifndef PLAIT_LAUNCH_CARD_H
#define PLAIT_LAUNCH_CARD_H

#include <stdint.h>

#include "comm/network.h"

#if defined(__x86_64__)
#define PLAIT_EDITION PLAIT_VERSION " for x86-64"
#else
#define PLAIT_EDITION PLAIT_VERSION " for AArch64"
#endif

/* Ranks of different versions exchange these, so its size and its first two fields never change. */
typedef struct plait_card {
    char edition[64];
    char host[72];
    uint64_t fingerprint; /* of its affinity mask */
    int32_t local_rank;
    plait_key key; /* public; zeros if the rank is on the controller's host */
    char spare[67];
} plait_card;

_Static_assert(sizeof(plait_card) == 256, "other versions expect this size");

#endif
