#include "launch/job/mpirun.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "graph/base/text.h"

enum { COMPLAINT_BYTES = 400 };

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
    PLAIT_PUSH(arena, words, count, NULL);
    return words;
}

static plait_status start_keeper(plait_arena *arena, const char *const *command,
                                 const char *executable, plait_mpirun *mpirun, plait_error *error) {
    PLAIT_TRY(plait_keeper_make_folder(arena, &mpirun->folder, error));
    /* As variables, these give way to the user's own. Open MPI 4 and 5 ignore each other's. */
    const char *const defaults[] = {
        plait_arena_printf(arena, "OMPI_MCA_orte_tmpdir_base=%s", mpirun->folder),
        plait_arena_printf(arena, "PRTE_MCA_prte_tmpdir_base=%s", mpirun->folder),
        plait_arena_printf(arena, "OMPI_MCA_btl_vader_backing_directory=%s", mpirun->folder),
        plait_arena_printf(arena, "OMPI_MCA_btl_sm_backing_directory=%s", mpirun->folder),
        "OMPI_MCA_pml=ob1",
        "OMPI_MCA_odls_base_sigkill_timeout=0",
        geteuid() == 0 ? "OMPI_ALLOW_RUN_AS_ROOT=1" : NULL,
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
        NULL};
    plait_keeper_request request = {executable, mpirun->folder, command, defaults, mpirun->log};
    return plait_keeper_start(&request, &mpirun->keeper, error);
}

plait_status plait_mpirun_start(plait_arena *arena, const char *const *launcher,
                                const char *executable, int32_t rank_count, plait_mpirun *mpirun,
                                plait_error *error) {
    *mpirun = (plait_mpirun){.log = memfd_create("plait-log", MFD_CLOEXEC)};
    if (mpirun->log < 0)
        return plait_fail(error, PLAIT_SYSTEM, "cannot make a log for mpirun: %s", strerror(errno));
    plait_status status = start_keeper(arena, make_command(arena, launcher, executable, rank_count),
                                       executable, mpirun, error);
    if (status != PLAIT_OK)
        close(mpirun->log);
    return status;
}

const char *plait_mpirun_complaint(plait_arena *arena, const plait_mpirun *mpirun) {
    char *log = PLAIT_NEW(arena, char, COMPLAINT_BYTES + 1);
    if (pread(mpirun->log, log, COMPLAINT_BYTES, 0) <= 0)
        return "mpirun ended without a word";
    /* Its messages stand between rules of dashes. */
    plait_text text = {.arena = arena};
    char *rest;
    for (char *line = strtok_r(log, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (strncmp(line, "----", 4) != 0)
            plait_text_printf(&text, "%s%s", text.length ? " " : "", line + strspn(line, " "));
        else if (text.length)
            break;
    }
    return plait_text_string(&text);
}

void plait_mpirun_stop(plait_mpirun *mpirun, int32_t patience_ms) {
    poll(&(struct pollfd){.fd = mpirun->keeper.leash, .events = POLLIN}, 1, patience_ms);
    plait_keeper_dismiss(&mpirun->keeper);
    plait_keeper_wait(&mpirun->keeper);
    close(mpirun->log);
}
