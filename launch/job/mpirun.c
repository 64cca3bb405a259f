#include "launch/job/mpirun.h"

#include <poll.h>
#include <sys/utsname.h>
#include <unistd.h>

static const char *const *make_command(plait_arena *arena, const char *const *launcher,
                                       const char *executable, int32_t rank_count) {
    /* mpirun's own binding would escape the caller's affinity mask: ranks pin their threads. */
    const char *const flags[] = {"-n",
                                 plait_arena_printf(arena, "%d", rank_count),
                                 "--oversubscribe",
                                 "--map-by",
                                 "slot",
                                 "--bind-to",
                                 "none"};
    const char **words = NULL;
    int32_t count = 0;
    for (; *launcher; launcher++)
        PLAIT_PUSH(arena, words, count, *launcher);
    for (int32_t i = 0; i < PLAIT_COUNT_OF(flags); i++)
        PLAIT_PUSH(arena, words, count, flags[i]);
    PLAIT_PUSH(arena, words, count, executable);
    PLAIT_PUSH(arena, words, count, PLAIT_RANK_COMMAND);
    struct utsname *system = PLAIT_NEW(arena, struct utsname, 1);
    uname(system);
    PLAIT_PUSH(arena, words, count, system->nodename);
    PLAIT_PUSH(arena, words, count, NULL);
    return words;
}

static plait_status start_keeper(plait_arena *arena, const char *const *command,
                                 const char *executable, int32_t rank_count, plait_mpirun *mpirun,
                                 plait_error *error) {
    PLAIT_TRY(plait_keeper_make_folder(arena, rank_count, &mpirun->folder, error));
    /* As variables, these give way to the user's own. */
    const char *const defaults[] = {"OMPI_MCA_odls_base_sigkill_timeout=0",
                                    geteuid() == 0 ? "OMPI_ALLOW_RUN_AS_ROOT=1" : NULL,
                                    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", NULL};
    plait_keeper_request request = {executable, mpirun->folder, command, defaults,
                                    mpirun->log.file};
    return plait_keeper_start(&request, &mpirun->keeper, error);
}

plait_status plait_mpirun_start(plait_arena *arena, const char *const *launcher,
                                const char *executable, int32_t rank_count, plait_mpirun *mpirun,
                                plait_error *error) {
    PLAIT_TRY(plait_log_create(arena, rank_count, &mpirun->log, error));
    plait_status status = start_keeper(arena, make_command(arena, launcher, executable, rank_count),
                                       executable, rank_count, mpirun, error);
    if (status != PLAIT_OK)
        close(mpirun->log.file);
    return status;
}

bool plait_mpirun_await(const plait_mpirun *mpirun, int32_t patience_ms) {
    return poll(&(struct pollfd){.fd = mpirun->keeper.leash, .events = POLLIN}, 1, patience_ms) > 0;
}

void plait_mpirun_dismiss(const plait_mpirun *mpirun) {
    plait_keeper_dismiss(&mpirun->keeper);
    close(mpirun->log.file);
}
