/* How tensors get between the controller and the ranks on other hosts: over MPI, by way of rank 0,
 * which shares the controller's memory. Its messages never meet those of the world's collectives.
 * Only the thread that joined the world may call these. */
#ifndef PLAIT_COMM_COURIER_H
#define PLAIT_COMM_COURIER_H

#include "comm/world.h"
#include "graph/base/arena.h"
#include "graph/base/file.h"

typedef struct plait_courier plait_courier;

/* Collective over the world. The ranks from `first_remote` on are on other hosts than rank 0; the
 * rest, and rank 0 if there are none, get NULL. The courier lives in `arena`, until MPI ends. */
PLAIT_MUST_CHECK plait_status plait_courier_create(plait_arena *arena, const plait_world *world,
                                                   int32_t first_remote, plait_courier **courier,
                                                   plait_error *error);

/* These two go from rank 0 to all that have a courier. An announcement is awaited asleep, and
 * arrives in `arena`. */
PLAIT_MUST_CHECK plait_status plait_courier_announce(const plait_courier *courier,
                                                     plait_arena *arena, plait_span *news,
                                                     plait_error *error);
PLAIT_MUST_CHECK plait_status plait_courier_broadcast(const plait_courier *courier, void *data,
                                                      int32_t bytes, plait_error *error);

/* `peer` is a rank of the world, and one of the two ends is rank 0. */
PLAIT_MUST_CHECK plait_status plait_courier_send(const plait_courier *courier, int32_t peer,
                                                 const void *data, int32_t bytes,
                                                 plait_error *error);
PLAIT_MUST_CHECK plait_status plait_courier_receive(const plait_courier *courier, int32_t peer,
                                                    void *data, int32_t bytes, plait_error *error);

/* Sleeps until every rank of the world has come here. */
PLAIT_MUST_CHECK plait_status plait_courier_await_all(plait_error *error);

#endif
