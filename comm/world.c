#include "comm/world.h"

#include <stdlib.h>
#include <string.h>

#include "comm/window.h"
#include "graph/base/arena.h"
#include "graph/base/dtype.h"
#include "graph/base/half.h"
#include "graph/base/integer.h"

/* Open MPI leaks from modules that it unloads, which no suppression can name. So the sanitizer is
 * told to ignore its start, and to look for leaks before its end. */
#ifdef PLAIT_SANITIZE
#include <sanitizer/lsan_interface.h>
#define LEAK_SANITIZER(action) __lsan_##action()
#else
#define LEAK_SANITIZER(action) (void)0
#endif

enum { CHUNK_BYTES = 1 << 30, WIDENED_COUNT = 16384 };

enum { SEND_TAG = 1, GROUP_TAG = 2 };

/* The ranks of one collective. */
typedef struct team {
    plait_group group;
    MPI_Comm comm;
    int32_t member;       /* this rank's place among them */
    plait_window *window; /* NULL unless they share a host */
} team;

/* One chunk of a send or a receive. Its place is free once its request is null. */
typedef struct flight {
    const void *buffer;
    MPI_Request request;
} flight;

struct plait_world_private {
    plait_arena *arena;
    MPI_Comm all; /* in the order of the world's ranks, which MPI_COMM_WORLD is not */
    MPI_Op own[PLAIT_DTYPE_COUNT][PLAIT_FN_COUNT];
    int *counts; /* for each rank, during an all-gather */
    int *starts;
    float *widened;
    team *teams; /* each is made when it is first used */
    int32_t team_count;
    flight *flights;
    int32_t flight_count;
};

/* What MPI lacks: its max and min may drop a NaN, and Open MPI's vector sums of narrow integers
 * saturate. */
#define DEFINE_FOLD(name, type, result)                                                            \
    static void name(void *from, void *into, int *count, MPI_Datatype *unused) {                   \
        (void)unused;                                                                              \
        for (int i = 0, end = *count; i < end; i++) {                                              \
            type a = ((const type *)from)[i];                                                      \
            type b = ((const type *)into)[i];                                                      \
            ((type *)into)[i] = (type)(result);                                                    \
        }                                                                                          \
    }

/* NOLINTBEGIN(readability-non-const-parameter): MPI fixes the signature. */
DEFINE_FOLD(max_f32, float, a > b || isnan(a) ? a : b)
DEFINE_FOLD(min_f32, float, a < b || isnan(a) ? a : b)
DEFINE_FOLD(max_f64, double, a > b || isnan(a) ? a : b)
DEFINE_FOLD(min_f64, double, a < b || isnan(a) ? a : b)
DEFINE_FOLD(add_8, uint8_t, a + b)
DEFINE_FOLD(add_16, uint16_t, a + b)
/* NOLINTEND(readability-non-const-parameter) */

static MPI_User_function *const own_folds[PLAIT_DTYPE_COUNT][PLAIT_FN_COUNT] = {
    [PLAIT_U8] = {[PLAIT_FN_ADD] = add_8},
    [PLAIT_I8] = {[PLAIT_FN_ADD] = add_8},
    [PLAIT_I16] = {[PLAIT_FN_ADD] = add_16},
    [PLAIT_F32] = {[PLAIT_FN_MAX] = max_f32, [PLAIT_FN_MIN] = min_f32},
    [PLAIT_F64] = {[PLAIT_FN_MAX] = max_f64, [PLAIT_FN_MIN] = min_f64},
};

static plait_status make_private(plait_world *world, plait_error *error) {
    plait_arena *arena = plait_arena_create();
    struct plait_world_private *private = world->private =
        PLAIT_NEW(arena, struct plait_world_private, 1);
    private->arena = arena;
    private->counts = PLAIT_NEW(arena, int, world->size);
    private->starts = PLAIT_NEW(arena, int, world->size);
    private->widened = PLAIT_NEW(arena, float, WIDENED_COUNT);
    for (int dtype = 0; dtype < PLAIT_DTYPE_COUNT; dtype++)
        for (int function = 0; function < PLAIT_FN_COUNT; function++)
            if (own_folds[dtype][function])
                MPI_TRY(MPI_Op_create, own_folds[dtype][function], 1,
                        &private->own[dtype][function]);
    return PLAIT_OK;
}

/* These give way to the user's variables, and to mpirun's flags, which arrive as variables. */
static void set_defaults(void) {
    /* A rank that spins starves its control thread, and any rank that shares its core. */
    setenv("OMPI_MCA_mpi_yield_when_idle", "1", 0);
    /* With TCP's `put`, leave to send waits behind the other side's data, so two ranks that
     * exchange large messages take turns, at half the rate of their link. */
    setenv("OMPI_MCA_btl_tcp_flags", "send,inplace,need-ack,need-csum", 0);
    /* One host needs only shared memory. TCP would open ports, and warn of unusable interfaces. */
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");
    const char *local_size = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    if (size && local_size && strcmp(size, local_size) == 0)
        setenv("OMPI_MCA_btl", "self,vader", 0);
}

static plait_status group_by_host(plait_world *world, bool leads, plait_error *error) {
    int key;
    MPI_TRY(MPI_Comm_rank, MPI_COMM_WORLD, &key);
    key += leads ? 0 : world->size;
    MPI_Comm host;
    MPI_TRY(MPI_Comm_split_type, MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_TRY(MPI_Comm_rank, host, &world->local_rank);
    MPI_TRY(MPI_Comm_size, host, &world->local_size);
    MPI_TRY(MPI_Allreduce, MPI_IN_PLACE, &key, 1, MPI_INT, MPI_MIN, host);
    MPI_TRY(MPI_Comm_free, &host);
    MPI_TRY(MPI_Comm_split, MPI_COMM_WORLD, 0, key, &world->private->all);
    MPI_TRY(MPI_Comm_rank, world->private->all, &world->rank);
    return PLAIT_OK;
}

plait_status plait_world_join(plait_world *world, bool leads, plait_error *error) {
    *world = (plait_world){.chunk_bytes = CHUNK_BYTES};
    set_defaults();
    int provided;
    LEAK_SANITIZER(disable);
    int code = MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    LEAK_SANITIZER(enable);
    PLAIT_TRY(checked(code, "MPI_Init_thread", error));
    MPI_TRY(MPI_Comm_set_errhandler, MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_TRY(MPI_Comm_size, MPI_COMM_WORLD, &world->size);
    PLAIT_TRY(make_private(world, error));
    return group_by_host(world, leads, error);
}

plait_status plait_world_leave(plait_world *world, plait_error *error) {
    for (int dtype = 0; dtype < PLAIT_DTYPE_COUNT; dtype++)
        for (int function = 0; function < PLAIT_FN_COUNT; function++)
            if (own_folds[dtype][function])
                MPI_TRY(MPI_Op_free, &world->private->own[dtype][function]);
    for (int32_t i = 0; i < world->private->team_count; i++) {
        team *next = &world->private->teams[i];
        if (next->window)
            PLAIT_TRY(plait_window_close(next->window, error));
        MPI_TRY(MPI_Comm_free, &next->comm);
    }
    MPI_TRY(MPI_Comm_free, &world->private->all);
    plait_arena_destroy(world->private->arena);
    LEAK_SANITIZER(do_leak_check);
    return checked(MPI_Finalize(), "MPI_Finalize", error);
}

void plait_world_abort(int status) {
    (void)MPI_Abort(MPI_COMM_WORLD, status);
    _Exit(status);
}

static team everyone(const plait_world *world) {
    return (team){{0, 1, world->size}, world->private->all, world->rank, NULL};
}

static plait_status find_team(const plait_world *world, plait_group group, team *found,
                              plait_error *error) {
    struct plait_world_private *private = world->private;
    group = group.count ? group : everyone(world).group;
    for (int32_t i = 0; i < private->team_count; i++) {
        *found = private->teams[i];
        if (memcmp(&found->group, &group, sizeof group) == 0)
            return PLAIT_OK;
    }
    int last = group.first + (group.count - 1) * group.stride;
    int ranges[][3] = {{group.first, last, group.stride}};
    MPI_Group all, members;
    *found = (team){.group = group};
    MPI_TRY(MPI_Comm_group, private->all, &all);
    MPI_TRY(MPI_Group_range_incl, all, 1, ranges, &members);
    MPI_TRY(MPI_Comm_create_group, private->all, members, GROUP_TAG, &found->comm);
    MPI_TRY(MPI_Comm_set_errhandler, found->comm, MPI_ERRORS_RETURN);
    MPI_TRY(MPI_Comm_rank, found->comm, &found->member);
    MPI_TRY(MPI_Group_free, &members);
    MPI_TRY(MPI_Group_free, &all);
    int host_start = world->rank - world->local_rank;
    if (group.first >= host_start && last < host_start + world->local_size) {
        found->window = PLAIT_NEW(private->arena, plait_window, 1);
        LEAK_SANITIZER(disable);
        plait_status status = plait_window_open(found->window, found->comm, private->arena, error);
        LEAK_SANITIZER(enable);
        PLAIT_TRY(status);
    }
    PLAIT_PUSH(private->arena, private->teams, private->team_count, *found);
    return PLAIT_OK;
}

static bool has_room(team among, int64_t bytes) {
    return among.window && bytes <= among.window->room_bytes;
}

/* The output may be the input. Through a window, every rank folds in the same order. */
static plait_status reduce(const plait_world *world, team among, const void *input, void *output,
                           int64_t count, plait_dtype dtype, plait_function function,
                           plait_error *error) {
    const MPI_Datatype types[PLAIT_DTYPE_COUNT] = {
        [PLAIT_BOOL] = MPI_UINT8_T, [PLAIT_U8] = MPI_UINT8_T,  [PLAIT_I8] = MPI_INT8_T,
        [PLAIT_I16] = MPI_INT16_T,  [PLAIT_I32] = MPI_INT32_T, [PLAIT_I64] = MPI_INT64_T,
        [PLAIT_F32] = MPI_FLOAT,    [PLAIT_F64] = MPI_DOUBLE};
    const MPI_Op ops[PLAIT_FN_COUNT] = {[PLAIT_FN_ADD] = MPI_SUM,
                                        [PLAIT_FN_MUL] = MPI_PROD,
                                        [PLAIT_FN_MAX] = MPI_MAX,
                                        [PLAIT_FN_MIN] = MPI_MIN};
    MPI_Op op = own_folds[dtype][function] ? world->private->own[dtype][function] : ops[function];
    int64_t bytes = count * plait_dtypes[dtype].bytes;
    if (!has_room(among, bytes)) {
        MPI_TRY(MPI_Allreduce, input == output ? MPI_IN_PLACE : input, output, (int)count,
                types[dtype], op, among.comm);
        return PLAIT_OK;
    }
    PLAIT_TRY(plait_window_show(among.window, input, bytes, error));
    memcpy(output, plait_window_see(among.window, 0), (size_t)bytes);
    for (int member = 1; member < among.group.count; member++)
        MPI_TRY(MPI_Reduce_local, plait_window_see(among.window, member), output, (int)count,
                types[dtype], op);
    return PLAIT_OK;
}

static plait_status reduce_halves(const plait_world *world, team among, const uint16_t *input,
                                  uint16_t *output, int64_t count, plait_dtype dtype,
                                  plait_function function, plait_error *error) {
    float *widened = world->private->widened;
    for (int64_t i = 0; i < count; i++)
        widened[i] = plait_half_widen(dtype, input[i]);
    PLAIT_TRY(reduce(world, among, widened, widened, count, PLAIT_F32, function, error));
    for (int64_t i = 0; i < count; i++)
        output[i] = plait_half_narrow(dtype, widened[i]);
    return PLAIT_OK;
}

static plait_status all_reduce(plait_world *world, team among, const void *input, void *output,
                               int64_t count, plait_dtype dtype, plait_function function,
                               plait_error *error) {
    bool halves = dtype == PLAIT_F16 || dtype == PLAIT_BF16;
    int64_t element_bytes = plait_dtypes[dtype].bytes;
    int64_t chunk = plait_min(world->chunk_bytes / element_bytes, halves ? WIDENED_COUNT : count);
    for (int64_t done = 0; done < count; done += chunk) {
        const void *from = (const char *)input + done * element_bytes;
        void *into = (char *)output + done * element_bytes;
        int64_t now = plait_min(chunk, count - done);
        PLAIT_TRY(halves ? reduce_halves(world, among, from, into, now, dtype, function, error)
                         : reduce(world, among, from, into, now, dtype, function, error));
    }
    world->bytes_sent += among.group.count > 1 ? count * element_bytes : 0;
    return PLAIT_OK;
}

plait_status plait_world_all_reduce(plait_world *world, const void *input, void *output,
                                    int64_t count, plait_dtype dtype, plait_function function,
                                    plait_error *error) {
    return all_reduce(world, everyone(world), input, output, count, dtype, function, error);
}

static plait_status broadcast(const plait_world *world, MPI_Comm comm, char *data, int64_t bytes,
                              int32_t root, plait_error *error) {
    for (int64_t done = 0; done < bytes; done += world->chunk_bytes)
        MPI_TRY(MPI_Bcast, data + done, (int)plait_min(world->chunk_bytes, bytes - done), MPI_BYTE,
                root, comm);
    return PLAIT_OK;
}

plait_status plait_world_broadcast(plait_world *world, void *data, int64_t bytes, int32_t root,
                                   plait_error *error) {
    return broadcast(world, world->private->all, data, bytes, root, error);
}

/* For a result whose offsets an int cannot hold. */
static plait_status gather_by_turns(const plait_world *world, team among, const void *input,
                                    char *output, const int64_t *counts, int64_t element_bytes,
                                    plait_error *error) {
    for (int32_t root = 0; root < among.group.count; root++) {
        int64_t bytes = counts[root] * element_bytes;
        if (root == among.member && bytes > 0)
            memcpy(output, input, (size_t)bytes);
        PLAIT_TRY(broadcast(world, among.comm, output, bytes, root, error));
        output += bytes;
    }
    return PLAIT_OK;
}

static plait_status all_gather(plait_world *world, team among, const void *input, void *output,
                               const int64_t *counts, plait_dtype dtype, plait_error *error) {
    int64_t element_bytes = plait_dtypes[dtype].bytes;
    world->bytes_sent += among.group.count > 1 ? counts[among.member] * element_bytes : 0;
    struct plait_world_private *private = world->private;
    int64_t total = 0, most = 0;
    for (int32_t member = 0; member < among.group.count; member++) {
        int64_t bytes = counts[member] * element_bytes;
        if (bytes > world->chunk_bytes - total)
            return gather_by_turns(world, among, input, output, counts, element_bytes, error);
        private->counts[member] = (int)bytes;
        private->starts[member] = (int)total;
        total += bytes;
        most = plait_max(most, bytes);
    }
    if (total == 0)
        return PLAIT_OK;
    if (!has_room(among, most)) {
        MPI_TRY(MPI_Allgatherv, input, private->counts[among.member], MPI_BYTE, output,
                private->counts, private->starts, MPI_BYTE, among.comm);
        return PLAIT_OK;
    }
    PLAIT_TRY(plait_window_show(among.window, input, private->counts[among.member], error));
    for (int32_t member = 0; member < among.group.count; member++)
        memcpy((char *)output + private->starts[member], plait_window_see(among.window, member),
               (size_t) private->counts[member]);
    return PLAIT_OK;
}

plait_status plait_world_all_gather(plait_world *world, const void *input, void *output,
                                    const int64_t *counts, plait_dtype dtype, plait_error *error) {
    return all_gather(world, everyone(world), input, output, counts, dtype, error);
}

static MPI_Request *add_flight(struct plait_world_private *private, const void *buffer) {
    int32_t at = 0;
    while (at < private->flight_count && private->flights[at].request != MPI_REQUEST_NULL)
        at++;
    if (at == private->flight_count)
        PLAIT_PUSH(private->arena, private->flights, private->flight_count, {0});
    private->flights[at] = (flight){buffer, MPI_REQUEST_NULL};
    return &private->flights[at].request;
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): requests outlive the call that starts them. */
static plait_status start_moving(plait_world *world, const plait_transfer *transfer,
                                 plait_error *error) {
    int64_t bytes = transfer->counts[0] * plait_dtypes[transfer->dtype].bytes;
    char *buffer = transfer->buffers[0];
    int peer = transfer->group.first;
    MPI_Comm all = world->private->all;
    for (int64_t done = 0; done < bytes; done += world->chunk_bytes) {
        int now = (int)plait_min(world->chunk_bytes, bytes - done);
        MPI_Request *request = add_flight(world->private, buffer);
        if (transfer->kind == PLAIT_STEP_SEND)
            MPI_TRY(MPI_Isend, buffer + done, now, MPI_BYTE, peer, SEND_TAG, all, request);
        else
            MPI_TRY(MPI_Irecv, buffer + done, now, MPI_BYTE, peer, SEND_TAG, all, request);
    }
    world->bytes_sent += transfer->kind == PLAIT_STEP_SEND ? bytes : 0;
    return PLAIT_OK;
}

/* An empty buffer may have the address of another, whose transfer is not to be waited for. */
static plait_status await(const plait_world *world, const plait_transfer *transfer,
                          plait_error *error) {
    flight *flights = world->private->flights;
    for (int32_t i = 0; i < world->private->flight_count && transfer->counts[0] > 0; i++)
        if (flights[i].buffer == transfer->buffers[0])
            MPI_TRY(MPI_Wait, &flights[i].request, MPI_STATUS_IGNORE);
    return PLAIT_OK;
}

/* Looking in vain for a message moves all the others. */
plait_status plait_world_advance(void *world, plait_error *error) {
    int found;
    MPI_TRY(MPI_Iprobe, MPI_ANY_SOURCE, GROUP_TAG, ((plait_world *)world)->private->all, &found,
            MPI_STATUS_IGNORE);
    return PLAIT_OK;
}

plait_status plait_world_transfer(void *world, const plait_transfer *transfer, plait_error *error) {
    if (transfer->kind == PLAIT_STEP_SEND || transfer->kind == PLAIT_STEP_RECEIVE)
        return start_moving(world, transfer, error);
    if (transfer->kind == PLAIT_STEP_AWAIT)
        return await(world, transfer, error);
    team among;
    PLAIT_TRY(find_team(world, transfer->group, &among, error));
    void *input = transfer->buffers[0], *output = transfer->buffers[1];
    if (transfer->kind == PLAIT_STEP_ALL_GATHER)
        return all_gather(world, among, input, output, transfer->counts, transfer->dtype, error);
    return all_reduce(world, among, input, output, transfer->counts[0], transfer->dtype,
                      transfer->function, error);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */
