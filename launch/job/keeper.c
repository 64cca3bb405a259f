#include "launch/job/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "executor/clock.h"
#include "launch/job/environment.h"
#include "launch/job/room.h"

enum { LEASH = 3, LONGEST_PARENT = 64, OPEN_FOLDERS = 16, REMOVALS = 4 };
enum { NOT_FOUND = 127, SIGNALLED = 128 };
enum { TICK_MS = 100, TERM_GRACE_MS = 3000, ORPHAN_GRACE_MS = 1000, LAST_WORDS_MS = 1000 };

plait_status plait_keeper_make_folder(plait_arena *arena, int32_t rank_count, const char **folder,
                                      plait_error *error) {
    const char *parent = getenv("TMPDIR");
    if (!parent || parent[0] != '/' || strlen(parent) > LONGEST_PARENT)
        parent = P_tmpdir;
    PLAIT_TRY(plait_room_check(parent, rank_count, error));
    *folder = mkdtemp(plait_arena_printf(arena, "%s/plait-job-XXXXXX", parent));
    if (!*folder)
        return plait_fail(error, PLAIT_SYSTEM, "cannot make a folder for the ranks in %s: %s",
                          parent, strerror(errno));
    return PLAIT_OK;
}

/* Returns an error number. The child has every signal in its default state. */
static int spawn(pid_t *pid, char *const *command, char *const *environment,
                 const posix_spawn_file_actions_t *actions, int flags) {
    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             (short)(flags | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF));
    int cause = posix_spawnp(pid, command[0], actions, &attributes, command, environment);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

static int spawn_keeper(const plait_keeper_request *request, int leash, pid_t *pid) {
    plait_arena *arena = plait_arena_create();
    const char **words = NULL;
    int32_t count = 0;
    PLAIT_PUSH(arena, words, count, request->executable);
    PLAIT_PUSH(arena, words, count, PLAIT_KEEPER_COMMAND);
    PLAIT_PUSH(arena, words, count, request->folder);
    for (const char *const *word = request->command; *word; word++)
        PLAIT_PUSH(arena, words, count, *word);
    PLAIT_PUSH(arena, words, count, NULL);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (request->log >= 0) {
        posix_spawn_file_actions_adddup2(&actions, request->log, STDOUT_FILENO);
        posix_spawn_file_actions_adddup2(&actions, request->log, STDERR_FILENO);
    }
    posix_spawn_file_actions_adddup2(&actions, leash, LEASH);
    if (request->log >= 0)
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, LEASH + 1);
    int cause =
        spawn(pid, (char *const *)words, plait_environment_for_keeper(arena, request->defaults),
              &actions, POSIX_SPAWN_SETSID);
    posix_spawn_file_actions_destroy(&actions);
    plait_arena_destroy(arena);
    return cause;
}

plait_status plait_keeper_start(const plait_keeper_request *request, plait_keeper *keeper,
                                plait_error *error) {
    int ends[2];
    pid_t pid = 0;
    int cause = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? 0 : errno;
    if (cause == 0) {
        cause = spawn_keeper(request, ends[1], &pid);
        close(ends[1]);
        if (cause == 0) {
            *keeper = (plait_keeper){pid, ends[0]};
            return PLAIT_OK;
        }
        close(ends[0]);
    }
    rmdir(request->folder);
    return plait_fail(error, PLAIT_SYSTEM, "cannot run the plait command %s: %s",
                      request->executable, strerror(cause));
}

void plait_keeper_dismiss(const plait_keeper *keeper) {
    /* Unlike a close, this also reaches the copies that forked children hold. */
    shutdown(keeper->leash, SHUT_WR);
}

static int exit_status(int wait_status) {
    return WIFSIGNALED(wait_status) ? SIGNALLED + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

int plait_keeper_wait(plait_keeper *keeper) {
    if (!keeper->pid)
        return 0;
    int wait_status = 0;
    (void)TEMP_FAILURE_RETRY(waitpid(keeper->pid, &wait_status, 0));
    close(keeper->leash);
    *keeper = (plait_keeper){0};
    return exit_status(wait_status);
}

typedef struct watch {
    int signals;
    pid_t owner;
    pid_t child; /* 0 once it has ended */
    int status;
    bool is_controller; /* the child; if not, it is mpirun */
    bool dismissed;
    bool childless; /* no orphan of the child is left either */
} watch;

static void await_event(watch *state) {
    struct pollfd events[] = {{.fd = state->signals, .events = POLLIN},
                              {.fd = state->dismissed ? -1 : LEASH, .events = POLLIN}};
    poll(events, PLAIT_COUNT_OF(events), TICK_MS);
    /* The leash stays open if the owner dies and leaves a forked child. */
    state->dismissed |= events[1].revents != 0 || getppid() != state->owner;
    struct signalfd_siginfo received;
    while (read(state->signals, &received, sizeof received) > 0)
        state->dismissed |= received.ssi_signo != SIGCHLD;
    int wait_status;
    pid_t ended;
    while ((ended = waitpid(-1, &wait_status, WNOHANG)) > 0)
        if (ended == state->child) {
            state->child = 0;
            state->status = exit_status(wait_status);
        }
    state->childless = ended < 0;
}

static void keep(watch *state) {
    while (state->child && !state->dismissed)
        await_event(state);
    /* A controller whose ranks have died should get to say which died first. */
    for (int64_t end = plait_clock_ms() + LAST_WORDS_MS;
         state->is_controller && state->child && plait_clock_ms() < end;)
        await_event(state);
    if (state->child)
        kill(state->child, SIGTERM);
    for (int64_t end = plait_clock_ms() + TERM_GRACE_MS; state->child; await_event(state))
        if (plait_clock_ms() > end)
            kill(state->child, SIGKILL);
    /* mpirun may exit before the ranks that it has killed are gone. */
    for (int64_t end = plait_clock_ms() + ORPHAN_GRACE_MS;
         !state->childless && plait_clock_ms() < end;)
        await_event(state);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    (void)remove(path);
    return 0;
}

int plait_keeper_main(const char *folder, char *const *command) {
    sigset_t signals;
    sigemptyset(&signals);
    const int handled[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGPIPE};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(handled); i++)
        sigaddset(&signals, handled[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    fcntl(LEASH, F_SETFD, FD_CLOEXEC);

    char pid[sizeof "-2147483648"];
    (void)snprintf(pid, sizeof pid, "%d", getpid());
    setenv(PLAIT_KEEPER_VARIABLE, pid, 1);
    setenv(PLAIT_FOLDER_VARIABLE, folder, 1);

    watch state = {.signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK),
                   .owner = getppid(),
                   .is_controller = getenv(PLAIT_RANKS_VARIABLE) != NULL,
                   .status = NOT_FOUND};
    /* mpirun keeps its own files there, and does not pass this on to other hosts. */
    if (!state.is_controller)
        setenv("TMPDIR", folder, 1);
    int cause = spawn(&state.child, command, environ, NULL, 0);
    if (cause == 0)
        keep(&state);
    else
        (void)fprintf(stderr, "plait: cannot run %s: %s\n", command[0], strerror(cause));
    /* If the child failed at once, the owner may still be making its sockets there. */
    for (int i = 0; i < REMOVALS && access(folder, F_OK) == 0; i++)
        nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    /* A rank 0 that is stopped would never end the launcher's job. */
    if (state.is_controller && getppid() == state.owner)
        kill(state.owner, SIGCONT);
    return state.status;
}
