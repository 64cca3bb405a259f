#include "comm/world.h"

#include <stdlib.h>
#include <string.h>

#include "comm/checked.h"
#include "graph/base/arena.h"
#include "graph/base/dtype.h"
#include "graph/base/half.h"
#include "graph/base/integer.h"

/* Open MPI leaks from modules that it unloads, which no suppression can name. So the sanitizer is
 * told to ignore its start, and to look for leaks before its end. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define LEAK_SANITIZER(action) __lsan_##action()
#else
#define LEAK_SANITIZER(action) (void)0
#endif

enum { CHUNK_BYTES = 1 << 30, WIDENED_COUNT = 16384 };

struct plait_world_private {
    plait_arena *arena;
    MPI_Comm all; /* in the order of the world's ranks, which MPI_COMM_WORLD is not */
    MPI_Op own[PLAIT_DTYPE_COUNT][PLAIT_FN_COUNT];
    int *counts; /* for each rank, during an all-gather */
    int *starts;
    float *widened;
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
    MPI_TRY(MPI_Comm_free, &world->private->all);
    plait_arena_destroy(world->private->arena);
    LEAK_SANITIZER(do_leak_check);
    return checked(MPI_Finalize(), "MPI_Finalize", error);
}

void plait_world_abort(int status) {
    (void)MPI_Abort(MPI_COMM_WORLD, status);
    _Exit(status);
}

static plait_status reduce(const plait_world *world, const void *input, void *output, int64_t count,
                           plait_dtype dtype, plait_function function, plait_error *error) {
    const MPI_Datatype types[PLAIT_DTYPE_COUNT] = {
        [PLAIT_BOOL] = MPI_UINT8_T, [PLAIT_U8] = MPI_UINT8_T,  [PLAIT_I8] = MPI_INT8_T,
        [PLAIT_I16] = MPI_INT16_T,  [PLAIT_I32] = MPI_INT32_T, [PLAIT_I64] = MPI_INT64_T,
        [PLAIT_F32] = MPI_FLOAT,    [PLAIT_F64] = MPI_DOUBLE};
    const MPI_Op ops[PLAIT_FN_COUNT] = {[PLAIT_FN_ADD] = MPI_SUM,
                                        [PLAIT_FN_MUL] = MPI_PROD,
                                        [PLAIT_FN_MAX] = MPI_MAX,
                                        [PLAIT_FN_MIN] = MPI_MIN};
    MPI_Op op = own_folds[dtype][function] ? world->private->own[dtype][function] : ops[function];
    MPI_TRY(MPI_Allreduce, input, output, (int)count, types[dtype], op, world->private->all);
    return PLAIT_OK;
}

static plait_status reduce_halves(const plait_world *world, const uint16_t *input, uint16_t *output,
                                  int64_t count, plait_dtype dtype, plait_function function,
                                  plait_error *error) {
    float *widened = world->private->widened;
    for (int64_t i = 0; i < count; i++)
        widened[i] = plait_half_widen(dtype, input[i]);
    PLAIT_TRY(reduce(world, MPI_IN_PLACE, widened, count, PLAIT_F32, function, error));
    for (int64_t i = 0; i < count; i++)
        output[i] = plait_half_narrow(dtype, widened[i]);
    return PLAIT_OK;
}

plait_status plait_world_all_reduce(plait_world *world, const void *input, void *output,
                                    int64_t count, plait_dtype dtype, plait_function function,
                                    plait_error *error) {
    bool halves = dtype == PLAIT_F16 || dtype == PLAIT_BF16;
    int64_t element_bytes = plait_dtypes[dtype].bytes;
    int64_t chunk = plait_min(world->chunk_bytes / element_bytes, halves ? WIDENED_COUNT : count);
    for (int64_t done = 0; done < count; done += chunk) {
        const void *from = (const char *)input + done * element_bytes;
        void *into = (char *)output + done * element_bytes;
        int64_t now = plait_min(chunk, count - done);
        PLAIT_TRY(halves ? reduce_halves(world, from, into, now, dtype, function, error)
                         : reduce(world, from, into, now, dtype, function, error));
    }
    world->bytes_sent += world->size > 1 ? count * element_bytes : 0;
    return PLAIT_OK;
}

plait_status plait_world_broadcast(plait_world *world, void *data, int64_t bytes, int32_t root,
                                   plait_error *error) {
    for (int64_t done = 0; done < bytes; done += world->chunk_bytes)
        MPI_TRY(MPI_Bcast, (char *)data + done, (int)plait_min(world->chunk_bytes, bytes - done),
                MPI_BYTE, root, world->private->all);
    return PLAIT_OK;
}

/* For a result whose offsets an int cannot hold. */
static plait_status gather_by_turns(plait_world *world, const void *input, char *output,
                                    const int64_t *counts, int64_t element_bytes,
                                    plait_error *error) {
    for (int32_t root = 0; root < world->size; root++) {
        int64_t bytes = counts[root] * element_bytes;
        if (root == world->rank && bytes > 0)
            memcpy(output, input, (size_t)bytes);
        PLAIT_TRY(plait_world_broadcast(world, output, bytes, root, error));
        output += bytes;
    }
    return PLAIT_OK;
}

plait_status plait_world_all_gather(plait_world *world, const void *input, void *output,
                                    const int64_t *counts, plait_dtype dtype, plait_error *error) {
    int64_t element_bytes = plait_dtypes[dtype].bytes;
    world->bytes_sent += world->size > 1 ? counts[world->rank] * element_bytes : 0;
    struct plait_world_private *private = world->private;
    int64_t total = 0;
    for (int32_t rank = 0; rank < world->size; rank++) {
        int64_t bytes = counts[rank] * element_bytes;
        if (bytes > world->chunk_bytes - total)
            return gather_by_turns(world, input, output, counts, element_bytes, error);
        private->counts[rank] = (int)bytes;
        private->starts[rank] = (int)total;
        total += bytes;
    }
    if (total > 0)
        MPI_TRY(MPI_Allgatherv, input, private->counts[world->rank], MPI_BYTE, output,
                private->counts, private->starts, MPI_BYTE, private->all);
    return PLAIT_OK;
}
