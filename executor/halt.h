/* A flag by which another thread, another process or a signal handler cuts work short. It stays set
 * for as long as that work lasts. NULL stands for one that is never set. */
#ifndef PLAIT_EXECUTOR_HALT_H
#define PLAIT_EXECUTOR_HALT_H

#include <stdatomic.h>
#include <stdbool.h>

#include "graph/base/status.h"

static inline bool plait_halt_is_set(const atomic_bool *halt) {
    return halt && *halt;
}

PLAIT_MUST_CHECK static inline plait_status plait_halt_check(const atomic_bool *halt,
                                                             plait_error *error) {
    if (plait_halt_is_set(halt))
        return plait_fail(error, PLAIT_INTERRUPTED, "the call was interrupted");
    return PLAIT_OK;
}

#endif
