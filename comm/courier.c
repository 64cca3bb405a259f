#include "comm/courier.h"

#include <poll.h>

#include "comm/checked.h"

enum { LONGEST_NAP_MS = 20 };

struct plait_courier {
    MPI_Comm members; /* rank 0, and then the remote ranks */
    int32_t first_remote;
    bool is_root;
};

plait_status plait_courier_create(plait_arena *arena, const plait_world *world,
                                  int32_t first_remote, plait_courier **courier,
                                  plait_error *error) {
    *courier = NULL;
    if (first_remote == world->size)
        return PLAIT_OK;
    plait_courier made = {.first_remote = first_remote, .is_root = world->rank == 0};
    bool is_member = made.is_root || world->rank >= first_remote;
    MPI_TRY(MPI_Comm_split, MPI_COMM_WORLD, is_member ? 0 : MPI_UNDEFINED, world->rank,
            &made.members);
    if (is_member)
        *courier = plait_arena_copy(arena, &made, sizeof made);
    return PLAIT_OK;
}

/* MPI's own wait would spin. */
static plait_status sleep_on(MPI_Request *request, plait_error *error) {
    for (int nap_ms = 0, done = 0; !done; nap_ms += nap_ms < LONGEST_NAP_MS) {
        poll(NULL, 0, nap_ms);
        MPI_TRY(MPI_Test, request, &done, MPI_STATUS_IGNORE);
    }
    return PLAIT_OK;
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it does not count MPI_Test as a wait. */
plait_status plait_courier_announce(const plait_courier *courier, plait_arena *arena,
                                    plait_span *news, plait_error *error) {
    int32_t bytes = courier->is_root ? (int32_t)news->bytes : 0;
    MPI_Request request;
    MPI_TRY(MPI_Ibcast, &bytes, 1, MPI_INT32_T, 0, courier->members, &request);
    PLAIT_TRY(sleep_on(&request, error));
    if (!courier->is_root)
        *news = (plait_span){plait_arena_alloc(arena, (size_t)bytes), (size_t)bytes};
    return plait_courier_broadcast(courier, (void *)news->data, bytes, error);
}

plait_status plait_courier_await_all(plait_error *error) {
    MPI_Request request;
    MPI_TRY(MPI_Ibarrier, MPI_COMM_WORLD, &request);
    return sleep_on(&request, error);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

plait_status plait_courier_broadcast(const plait_courier *courier, void *data, int32_t bytes,
                                     plait_error *error) {
    MPI_TRY(MPI_Bcast, data, bytes, MPI_BYTE, 0, courier->members);
    return PLAIT_OK;
}

static int member_of(const plait_courier *courier, int32_t rank) {
    return rank == 0 ? 0 : 1 + rank - courier->first_remote;
}

plait_status plait_courier_send(const plait_courier *courier, int32_t peer, const void *data,
                                int32_t bytes, plait_error *error) {
    MPI_TRY(MPI_Send, data, bytes, MPI_BYTE, member_of(courier, peer), 0, courier->members);
    return PLAIT_OK;
}

plait_status plait_courier_receive(const plait_courier *courier, int32_t peer, void *data,
                                   int32_t bytes, plait_error *error) {
    MPI_TRY(MPI_Recv, data, bytes, MPI_BYTE, member_of(courier, peer), 0, courier->members,
            MPI_STATUS_IGNORE);
    return PLAIT_OK;
}
