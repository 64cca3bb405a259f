/* Linked into a copy of the `plait` command, this brings a mishap on one rank at an exact moment.
 * The variable MISHAP names the moment, the mishap and the rank, as in "loading killed 1". */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zmq.h>

#include "comm/world.h"
#include "executor/executor.h"

enum { DAWDLE_MS = 2500, WORD_BYTES = 64 };

/* True once at most. */
static bool is_due(const char *moment, const char *mishap) {
    const char *planned = getenv("MISHAP");
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    char words[WORD_BYTES];
    (void)snprintf(words, sizeof words, "%s %s %s", moment, mishap, rank ? rank : "none");
    static bool has_come;
    bool due = !has_come && planned && strcmp(planned, words) == 0;
    has_come |= due;
    return due;
}

static void harm(const char *moment) {
    if (is_due(moment, "killed"))
        (void)raise(SIGKILL);
    if (is_due(moment, "stopped"))
        (void)raise(SIGSTOP);
    if (is_due(moment, "starved"))
        setrlimit(RLIMIT_DATA, &(struct rlimit){1, 1});
    if (is_due(moment, "slow"))
        poll(NULL, 0, DAWDLE_MS);
}

/* Only on a host that tests/hosts.sh made. */
static void cut(const char *moment) {
    /* NOLINTNEXTLINE(cert-env33-c) */
    if (is_due(moment, "cut") && system("test -f /run/hosts/$(hostname) && ip link set eth0 down"))
        abort();
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name
WRAPPED(plait_world_join);
WRAPPED(plait_executable_make_resident);
WRAPPED(plait_executable_run);
WRAPPED(zmq_curve_keypair);

plait_status __wrap_plait_world_join(plait_world *world, bool leads, plait_error *error) {
    harm("start");
    plait_status status = __real_plait_world_join(world, leads, error);
    cut("start");
    return status;
}

plait_status __wrap_plait_executable_make_resident(plait_executable *executable, int32_t recipe,
                                                   const plait_weight_stamp *stamps,
                                                   void *const *pieces, const plait_rounds *rounds,
                                                   plait_error *error) {
    harm("loading");
    cut("loading");
    return __real_plait_executable_make_resident(executable, recipe, stamps, pieces, rounds, error);
}

/* The other ranks go on into the first collective, and wait there. */
plait_status __wrap_plait_executable_run(plait_executable *executable, const plait_run *run,
                                         plait_error *error) {
    harm("collective");
    cut("collective");
    bool is_deaf = is_due("collective", "deaf");
    if (is_deaf || is_due("collective", "interrupted")) {
        const char *controller = getenv("CONTROLLER");
        if (controller)
            kill((pid_t)strtol(controller, NULL, 10), SIGINT);
        while (is_deaf || !*run->halt)
            poll(NULL, 0, 1);
    }
    return __real_plait_executable_run(executable, run, error);
}

/* Tells the test which keys to look for. */
int __wrap_zmq_curve_keypair(char *public, char *secret) {
    int result = __real_zmq_curve_keypair(public, secret);
    FILE *file = getenv("KEYS") ? fopen(getenv("KEYS"), "ae") : NULL;
    if (file) {
        (void)fprintf(file, "%s\n%s\n", public, secret);
        (void)fclose(file);
    }
    return result;
}
/* NOLINTEND(bugprone-reserved-identifier) */
