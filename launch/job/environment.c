#include "launch/job/environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *rank, *rank_count;
} launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

static const char *const launcher_prefixes[] = {"OMPI_", "PMIX_", "PMI_"};

/* 0 if it is not set. */
static int32_t number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? (int32_t)strtol(text, NULL, 10) : 0;
}

static int32_t find_launcher(void) {
    for (int32_t i = 0; i < PLAIT_COUNT_OF(launchers); i++)
        if (getenv(launchers[i].rank_count))
            return i;
    return -1;
}

int32_t plait_environment_rank(void) {
    int32_t launcher = find_launcher();
    return launcher < 0 ? 0 : number_in(launchers[launcher].rank);
}

bool plait_environment_is_one_host(void) {
    int32_t here = number_in("OMPI_COMM_WORLD_LOCAL_SIZE");
    return here > 0 && here == number_in("OMPI_COMM_WORLD_SIZE");
}

bool plait_environment_is_rank(int32_t *rank, int32_t *rank_count) {
    /* Slurm's variables reach the controller and its children too. */
    int32_t launcher = getenv(PLAIT_FOLDER_VARIABLE) ? -1 : find_launcher();
    if (launcher < 0)
        return false;
    *rank = plait_environment_rank();
    *rank_count = number_in(launchers[launcher].rank_count);
    return *rank_count > 1;
}

int32_t plait_environment_waiting_ranks(void) {
    /* The controller's children inherit the variables, but not the ranks. */
    bool is_ours = getenv(PLAIT_FOLDER_VARIABLE) && number_in(PLAIT_KEEPER_VARIABLE) == getppid();
    return is_ours ? number_in(PLAIT_RANKS_VARIABLE) : 0;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Outside a job, OMPI_* variables are the user's own settings for mpirun. */
static bool is_part_of_job(const char *entry, bool launched) {
    for (int32_t i = 0; launched && i < PLAIT_COUNT_OF(launcher_prefixes); i++)
        if (starts_with(entry, launcher_prefixes[i]))
            return true;
    return starts_with(entry, "PLAIT_INTERNAL_");
}

static bool is_named(char *const *entries, int32_t count, const char *entry) {
    for (int32_t i = 0; i < count; i++)
        if (strncmp(entries[i], entry, strcspn(entry, "=") + 1) == 0)
            return true;
    return false;
}

char **plait_environment_for_keeper(plait_arena *arena, const char *const *defaults) {
    bool launched = find_launcher() >= 0;
    char **entries = NULL;
    int32_t count = 0;
    for (char **at = environ; *at; at++)
        if (!is_part_of_job(*at, launched))
            PLAIT_PUSH(arena, entries, count, *at);
    for (; *defaults; defaults++)
        if (!is_named(entries, count, *defaults))
            PLAIT_PUSH(arena, entries, count, (char *)*defaults);
    PLAIT_PUSH(arena, entries, count, NULL);
    return entries;
}
