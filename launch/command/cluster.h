/* A description of a cluster of equal hosts, as text. docs/scaling.md gives the keys. */
#ifndef PLAIT_LAUNCH_CLUSTER_H
#define PLAIT_LAUNCH_CLUSTER_H

#include "graph/base/text.h"
#include "graph/machine.h"

/* The machine of the first `rank_count` ranks, or of all if that is 0. It lives in `arena`. */
PLAIT_MUST_CHECK plait_status plait_cluster_read(plait_arena *arena, const char *path,
                                                 int32_t rank_count, plait_machine *machine,
                                                 plait_error *error);

/* Describes a cluster whose hosts are all like the machine's first, with no better an
 * instruction set than `isa`. */
void plait_cluster_print(plait_text *text, const plait_machine *machine, int32_t isa);

#endif
