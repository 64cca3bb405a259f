/* The option `hosts`: names parted by commas, each with or without a count, as in "a:2,b". */
#ifndef PLAIT_LAUNCH_HOSTS_H
#define PLAIT_LAUNCH_HOSTS_H

#include "graph/base/arena.h"

/* Gives a list, in `arena`, in which every host has its count. Hosts without one share evenly what
 * the others leave of `rank_count`. If that is 0, they get `each`, and it becomes the sum. */
PLAIT_MUST_CHECK plait_status plait_hosts_deal(plait_arena *arena, const char *hosts, int32_t each,
                                               int32_t *rank_count, const char **dealt,
                                               plait_error *error);

#endif
