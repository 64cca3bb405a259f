/* Taking the noise out of measured rates. */
#ifndef PLAIT_LAUNCH_RATES_SETTLE_H
#define PLAIT_LAUNCH_RATES_SETTLE_H

#include "graph/base/arena.h"
#include "graph/machine.h"

/* Whether nothing but their host and their rates tells them apart. */
bool plait_ranks_are_alike(const plait_machine_rank *a, const plait_machine_rank *b);

/* To the nearest of steps that are about 4% apart. */
double plait_rate_round(double rate);

/* Gives ranks that are alike the same rounded rates, unless they are on hosts that clearly differ.
 */
void plait_ranks_settle(plait_machine_rank *ranks, int32_t count);

#endif
