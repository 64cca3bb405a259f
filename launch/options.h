/* The one table of options behind Python keywords, command-line flags, PLAIT_* variables and the
 * C API. The key `memory_limit` is the flag `--memory-limit` and the variable PLAIT_MEMORY_LIMIT.
 */
#ifndef PLAIT_LAUNCH_OPTIONS_H
#define PLAIT_LAUNCH_OPTIONS_H

#include "graph/base/text.h"
#include "scheduler/schedule.h"

enum { PLAIT_RANKS_UNSET = 0, PLAIT_RANKS_AUTO = -1, PLAIT_MOST_RANKS = 1 << 16 };

/* Its strings live in `arena`, which is borrowed. */
typedef struct plait_options {
    plait_arena *arena;
    int32_t ranks;     /* a count, or one of the two values above */
    const char *hosts; /* see launch/job/hosts.h; NULL for this host */
    int32_t threads;   /* for each rank; 0 for one on each of its cores */
    plait_strategy strategy;
    int64_t memory_limit_bytes; /* 0 for what the rank has */
    int32_t timeout_ms;         /* for a rank's silence */
    bool strict;
    bool log;
    int32_t max_plans;     /* of all the models of a runtime */
    bool calibrates;       /* plans for ranks follow measured rates, and not nominal ones */
    const char *cache_dir; /* absolute */
    const char *compiler;
    int32_t isa;               /* the best row of the table in kernels/isa.h that kernels may use */
    const char *const *mpirun; /* the launcher and its extra flags, word by word; ends with NULL */
} plait_options;

/* The defaults, and over them the PLAIT_* variables that are not empty. An unknown variable is an
 * error, except for PLAIT_INTERNAL_*, by which Plait's processes find each other. */
PLAIT_MUST_CHECK plait_status plait_options_init(plait_options *options, plait_arena *arena,
                                                 plait_error *error);

/* Sets one option from text, which is copied. A switch takes 1, true, on or yes and their
 * opposites, in any case, so Python's str() of a value will do. A failure changes nothing. */
PLAIT_MUST_CHECK plait_status plait_options_set(plait_options *options, const char *key,
                                                const char *value, plait_error *error);

/* The value of one option, as text in the options' arena. A switch reads "1" or "0", and an option
 * that is unset reads "". */
PLAIT_MUST_CHECK plait_status plait_options_get(const plait_options *options, const char *key,
                                                const char **value, plait_error *error);

/* Reads the flag at argv[*at], and moves `*at` past it and its value: `--threads 2`,
 * `--threads=2`, `--strict`, or `-n 2` for `--ranks 2`. `argv` ends with NULL. A flag that is not
 * in the table is an error, so a command tries its own flags first. */
PLAIT_MUST_CHECK plait_status plait_options_parse_flag(plait_options *options, char *const *argv,
                                                       int *at, plait_error *error);

/* What the planner is asked under these options. It borrows all three. */
plait_request plait_options_request(const plait_options *options, const plait_machine *machine,
                                    const int64_t *symbols);

/* A line of help for each flag. */
void plait_options_print_help(plait_text *text);

#endif
