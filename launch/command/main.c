/* The `plait` command. It is also the program that keepers and ranks run. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch/command/commands.h"
#include "launch/job/environment.h"
#include "launch/job/mpirun.h"
#include "launch/rank/start.h"

enum { EXIT_USAGE = 2 };

static const char usage[] =
    "Plait runs a model captured from PyTorch on this machine's cores, in one process or\n"
    "split across MPI ranks.\n"
    "\n"
    "Usage:\n"
    "  plait run [OPTION]... MODEL [[NAME=]INPUT.npy]...\n"
    "  plait run [OPTION]... SCRIPT.py [ARGUMENT]...\n"
    "  plait explain [OPTION]... MODEL [[NAME=]INPUT.npy]...   show the plan\n"
    "  plait bench [OPTION]... MODEL [[NAME=]INPUT.npy]...     time it on 1, 2, 4, ... ranks\n"
    "  plait topo [OPTION]...                                  show each rank's cores\n"
    "  plait --help | --version\n"
    "\n"
    "Examples:\n"
    "  plait run model.plait x.npy -o out/            writes out/0.npy, out/1.npy, ...\n"
    "  plait run -n 4 model.plait input_ids=ids.npy   starts 4 ranks itself\n"
    "  mpirun -n 4 plait run model.plait x.npy        uses the launcher's ranks\n"
    "  mpirun -n 4 plait run infer.py --batch 8       runs the script once, on those ranks\n"
    "\n"
    "Options of run:\n"
    "  -o, --output DIR      write the outputs there, and not their first values here\n"
    "  --expect FILE.npy     compare the next output with this; fail above an error of 1e-4\n"
    "  -v, --verbose         show the plan, each rank's cores and the time of a warm call\n"
    "  --python PROGRAM      the interpreter for a script\n"
    "\n"
    "Options of explain:\n"
    "  --cluster FILE        plan for the cluster that the file describes, and start no ranks\n"
    "  --time-rank R         also time the kernels of that cluster's rank R on this host\n"
    "\n"
    "Options of bench:\n"
    "  -o, --output DIR      also write bench.json and bench.svg there\n"
    "  --counts LIST         the numbers of ranks, such as 2,3,6 (default: powers of 2, and all)\n"
    "  --strategies LIST     the strategies to compare (default: auto,data,tensor,pipeline)\n"
    "  --scaling KIND        only strong or only weak scaling\n"
    "  --seconds S           how long to time each row (default: 1)\n"
    "  --rounds N            keep all rows loaded, and time them in N turns (default: 1)\n"
    "  --pause MS            wait so long before each call\n"
    "\n"
    "Options of topo:\n"
    "  --describe            measure the ranks and links anew, and print a file for --cluster\n"
    "\n"
    "Options of every command, also read from variables such as PLAIT_THREADS:\n";

static const struct {
    const char *name;
    plait_command *function;
} commands[] = {{"run", plait_command_run},
                {"explain", plait_command_explain},
                {"bench", plait_command_bench},
                {"topo", plait_command_topo}};

static int complain(const plait_error *error, int status) {
    (void)fflush(stdout);
    (void)fprintf(stderr, "plait: %s\n", error->message);
    return status;
}

static int print_help(plait_arena *arena) {
    plait_text options = {.arena = arena};
    plait_options_print_help(&options);
    printf("%s%s", usage, plait_text_string(&options));
    return EXIT_SUCCESS;
}

static int perform(plait_arena *arena, const char *name, plait_command *function, char **argv) {
    plait_command_line line;
    plait_error error;
    if (plait_command_line_parse(arena, name, argv, &line, &error) != PLAIT_OK)
        return complain(&error, EXIT_USAGE);
    if (line.help)
        return print_help(arena);
    if (function != plait_command_topo && !line.script && line.operand_count == 0) {
        plait_error_set(&error, PLAIT_INVALID, "no model file is given; see plait --help");
        return complain(&error, EXIT_FAILURE);
    }
    plait_runtime *runtime =
        plait_runtime_create(realpath("/proc/self/exe", PLAIT_NEW(arena, char, PATH_MAX)));
    plait_status status = runtime ? function(runtime, &line, &error)
                                  : plait_fail(&error, PLAIT_SYSTEM, "out of memory");
    if (status == PLAIT_OK && fflush(stdout) != 0)
        status = plait_fail(&error, PLAIT_SYSTEM, "cannot write the results: %s", strerror(errno));
    int exit_status = status == PLAIT_OK ? EXIT_SUCCESS : complain(&error, EXIT_FAILURE);
    plait_runtime_destroy(runtime);
    return exit_status;
}

static int control(plait_arena *arena, const char *name, char **argv) {
    for (int32_t i = 0; i < PLAIT_COUNT_OF(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return perform(arena, name, commands[i].function, argv + 2);
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
        return print_help(arena);
    if (strcmp(name, "--version") == 0)
        return printf("plait %s\n", plait_version()) < 0;
    plait_error error;
    if (*name)
        plait_error_set(&error, PLAIT_INVALID, "unknown command '%s'; see plait --help", name);
    else
        plait_error_set(&error, PLAIT_INVALID,
                        "give a command: run, explain, bench, topo or --help");
    return complain(&error, EXIT_USAGE);
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    if (argc > 3 && strcmp(name, PLAIT_KEEPER_COMMAND) == 0)
        return plait_keeper_main(argv[2], argv + 3);
    if (argc > 2 && strcmp(name, PLAIT_RANK_COMMAND) == 0)
        return plait_rank_main(argv[2]);
    for (int32_t i = 0; i < PLAIT_COUNT_OF(commands); i++)
        if (strcmp(name, commands[i].name) == 0 && !getenv(PLAIT_FOLDER_VARIABLE))
            plait_hint_at_binding(name, argv + 2);
    /* Ranks leave even the parsing to the controller, so that each complaint is made once. */
    int32_t rank;
    int32_t rank_count;
    if (plait_environment_is_rank(&rank, &rank_count))
        return plait_rank_main_launched(rank, rank_count, argv);
    plait_arena *arena = plait_arena_create();
    int status = control(arena, name, argv);
    plait_arena_destroy(arena);
    return status;
}
