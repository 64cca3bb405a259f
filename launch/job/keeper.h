/* A keeper is a small process, in a session of its own, that runs one child: mpirun for the
 * controller, or the controller for rank 0. However its owner ends, the keeper ends the child and
 * removes the job's folder. It exits when the child does, with the child's status. */
#ifndef PLAIT_LAUNCH_KEEPER_H
#define PLAIT_LAUNCH_KEEPER_H

#include <sys/types.h>

#include "graph/base/arena.h"

#define PLAIT_KEEPER_COMMAND "internal-keeper"

typedef struct plait_keeper {
    pid_t pid; /* 0 if there is none */
    int leash; /* readable once the keeper has ended */
} plait_keeper;

/* Makes a folder that is private to its user, with a path short enough for sockets inside it. */
PLAIT_MUST_CHECK plait_status plait_keeper_make_folder(plait_arena *arena, int32_t rank_count,
                                                       const char **folder, plait_error *error);

typedef struct plait_keeper_request {
    const char *executable;      /* the `plait` command */
    const char *folder;          /* taken over, even by a start that fails */
    const char *const *command;  /* the child's; ends with NULL */
    const char *const *defaults; /* for its environment: see environment.h */
    int log; /* takes the child's output, and it gets no input; if -1, it has the owner's streams */
} plait_keeper_request;

PLAIT_MUST_CHECK plait_status plait_keeper_start(const plait_keeper_request *request,
                                                 plait_keeper *keeper, plait_error *error);

/* Has the keeper end its child. */
void plait_keeper_dismiss(const plait_keeper *keeper);

/* Waits for the keeper to end, and returns the child's exit status as a shell gives it; 0 if there
 * is no keeper. */
int plait_keeper_wait(plait_keeper *keeper);

/* The keeper process itself. Returns its exit status. */
int plait_keeper_main(const char *folder, char *const *command);

#endif
