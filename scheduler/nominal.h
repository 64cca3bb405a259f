/* The rates of a typical server, for a machine that has not been measured. */
#ifndef PLAIT_SCHEDULER_NOMINAL_H
#define PLAIT_SCHEDULER_NOMINAL_H

#include "graph/base/arena.h"
#include "graph/machine.h"

/* A copy of the machine, with its ranks in `arena`, in which no rate or link is left at 0. */
plait_machine plait_machine_complete(plait_arena *arena, const plait_machine *machine);

#endif
