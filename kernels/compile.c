/* Running the compiler, and the cache of what it made.
 *
 * An object is named by a hash of all that went into it, and is never changed. The loader ignores
 * the checksum at its end. */
#include "kernels/compile.h"
#include "graph/base/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

/* Nothing here may change a result: no fast math, and no contraction but what is asked for. */
static const char *const common_flags[] = {"-std=gnu11",
                                           "-O2",
                                           "-fPIC",
                                           "-shared",
                                           "-fvisibility=hidden",
                                           "-fwrapv",
                                           "-w",
                                           "-pipe",
                                           "-ffp-contract=off",
                                           "-fno-strict-aliasing",
                                           "-fno-math-errno",
                                           "-Wno-psabi",
                                           "-Wl,--as-needed",
                                           NULL};

typedef struct build {
    plait_arena *arena;
    const plait_library *library;
    const plait_toolchain *toolchain;
    const char *folder; /* of the runtime's files, and of all that was made with them */
} build;

typedef struct job {
    const plait_unit *unit;
    const char *stem; /* the path of its files, less the ending */
    const char *output;
    int log;
    pid_t pid;
} job;

typedef struct command {
    const char **words;
    int32_t count;
} command;

static void add_words(const build *b, command *line, const char *const *words) {
    for (; *words; words++)
        PLAIT_PUSH(b->arena, line->words, line->count, *words);
}

/* `files` go before the libraries, where the linker needs them. */
static command make_command(const build *b, const plait_unit *unit, const char *const *files) {
    const plait_isa *isa = b->library->isa;
    command line = {0};
    add_words(b, &line,
              (const char *[]){
                  b->toolchain->compiler, plait_arena_printf(b->arena, "-DLANES=%d", isa->lanes),
                  plait_arena_printf(b->arena, "-DTILE_ROWS=%d", isa->tile_rows),
                  plait_arena_printf(b->arena, "-DTILE_VECTORS=%d", isa->tile_vectors), NULL});
    add_words(b, &line, common_flags);
    add_words(b, &line, isa->flags);
    add_words(b, &line, files);
    /* A hidden copy: a shared one would give way to the threaded BLAS of PyTorch or NumPy. */
    if (unit->uses_blas)
        add_words(b, &line,
                  (const char *[]){"-I", PLAIT_BLAS_INCLUDE_DIR, PLAIT_BLAS_ARCHIVE,
                                   "-Wl,--exclude-libs,ALL",
                                   "-Wl,--wrap=blas_memory_alloc,--wrap=blas_memory_free", NULL});
    add_words(b, &line,
              (const char *[]){PLAIT_SLEEF_LIBRARY, "-Wl,-rpath," PLAIT_SLEEF_DIR, "-lm", NULL});
    return line;
}

static uint64_t hash_runtime(void) {
    uint64_t hash = 0;
    for (const plait_runtime_file *file = plait_runtime_files; file->name; file++)
        hash = XXH3_64bits_withSeed(file->data, file->bytes, hash);
    return hash;
}

static plait_hash hash_unit(const build *b, const plait_unit *unit, uint64_t seed) {
    command line = make_command(b, unit, (const char *[]){NULL});
    for (int32_t i = 0; i < line.count; i++)
        seed = XXH3_64bits_withSeed(line.words[i], strlen(line.words[i]), seed);
    XXH128_hash_t hash = XXH3_128bits_withSeed(unit->source.data, unit->source.length, seed);
    return (plait_hash){hash.low64, hash.high64};
}

static plait_status write_runtime(const build *b, plait_error *error) {
    for (const plait_runtime_file *file = plait_runtime_files; file->name; file++) {
        const char *path = plait_arena_printf(b->arena, "%s/%s", b->folder, file->name);
        plait_span found = {0};
        bool same = plait_file_map(path, &found, error) == PLAIT_OK && found.bytes == file->bytes &&
                    memcmp(found.data, file->data, file->bytes) == 0;
        plait_file_unmap(found);
        if (!same)
            PLAIT_TRY(plait_file_write(path, &(plait_span){file->data, file->bytes}, 1, error));
    }
    return PLAIT_OK;
}

static plait_status start_job(const build *b, job *work, plait_error *error) {
    const char *source = plait_arena_printf(b->arena, "%s.c", work->stem);
    plait_span text = {work->unit->source.data, work->unit->source.length};
    PLAIT_TRY(plait_file_write(source, &text, 1, error));
    uint64_t unique;
    if (getentropy(&unique, sizeof unique) != 0)
        return plait_fail(error, PLAIT_SYSTEM, "cannot name a file: %s", strerror(errno));
    work->log = memfd_create("plait-compiler", MFD_CLOEXEC);
    if (work->log < 0)
        return plait_fail(error, PLAIT_SYSTEM, "cannot start the C compiler: %s", strerror(errno));
    work->output = plait_arena_printf(b->arena, "%s.%" PRIx64 ".part", work->stem, unique);
    command line = make_command(b, work->unit, (const char *[]){source, "-o", work->output, NULL});
    PLAIT_PUSH(b->arena, line.words, line.count, NULL);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, work->log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, work->log, STDERR_FILENO);
    int failure =
        posix_spawnp(&work->pid, line.words[0], &actions, NULL, (char *const *)line.words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (!failure)
        return PLAIT_OK;
    close(work->log);
    return plait_fail(
        error, PLAIT_SYSTEM,
        "cannot run the C compiler '%s' (%s): install gcc or clang, or set the option compiler",
        line.words[0], strerror(failure));
}

static plait_status report_failure(const build *b, const job *work, int status,
                                   plait_error *error) {
    char text[8192] = "";
    const char *cause = pread(work->log, text, sizeof text - 1, 0) > 0 ? text : "it gave no reason";
    if (WIFSIGNALED(status))
        cause = strsignal(WTERMSIG(status));
    else if (strstr(text, strerror(ENOSPC)))
        cause = "No space left on device, in the cache or in TMPDIR";
    else if (strstr(text, strerror(EDQUOT)))
        cause = strerror(EDQUOT);
    else if (strstr(text, "error"))
        cause = strstr(text, "error");
    return plait_fail(error, PLAIT_SYSTEM, "the C compiler '%s' failed on %s.c: %.*s",
                      b->toolchain->compiler, work->stem, (int)strcspn(cause, "\n"), cause);
}

/* Moves a job that has ended to the front, and returns its status. In a process that ignores
 * SIGCHLD that is always 0, and only the object tells. Each is asked in turn, since waiting for any
 * child would take those of the program that calls Plait. */
static int await_any(job *running, int32_t count) {
    for (;; nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL)) {
        for (int32_t i = 0; i < count; i++) {
            int status = 0;
            job asked = running[i];
            if (waitpid(asked.pid, &status, WNOHANG) == 0)
                continue;
            running[i] = running[0];
            running[0] = asked;
            return status;
        }
    }
}

static plait_status finish_job(const build *b, const job *work, int status, plait_error *error) {
    plait_span object = {0};
    plait_status result =
        status == 0 && plait_file_map(work->output, &object, error) == PLAIT_OK
            ? plait_cache_write(plait_arena_printf(b->arena, "%s.so", work->stem), object, error)
            : report_failure(b, work, status, error);
    plait_file_unmap(object);
    unlink(work->output);
    close(work->log);
    return result;
}

/* After a failure nothing more is started, but all that were are waited for. */
static plait_status run_jobs(const build *b, job *jobs, int32_t count, plait_error *error) {
    plait_status status = write_runtime(b, error);
    for (int32_t started = 0, done = 0; done < count; done++) {
        while (status == PLAIT_OK && started < count && started - done < b->toolchain->jobs) {
            status = start_job(b, &jobs[started], error);
            started += status == PLAIT_OK;
        }
        if (done == started)
            break;
        int ending = await_any(&jobs[done], started - done);
        plait_error later;
        plait_status finished =
            finish_job(b, &jobs[done], ending, status == PLAIT_OK ? error : &later);
        status = status == PLAIT_OK ? finished : status;
    }
    return status;
}

plait_status plait_library_build(plait_library *library, const plait_toolchain *toolchain,
                                 bool *compiled, plait_error *error) {
    plait_arena *arena = library->arena;
    uint64_t runtime = hash_runtime();
    build b = {.arena = arena, .library = library, .toolchain = toolchain};
    const char *name = plait_arena_printf(arena, "kernels-%016" PRIx64, runtime);
    PLAIT_TRY(plait_cache_open(arena, toolchain->cache_dir, name, &b.folder, error));
    plait_library_write_units(library);
    library->objects = PLAIT_NEW(arena, plait_object, library->unit_count);
    job *jobs = PLAIT_NEW(arena, job, library->unit_count);
    int32_t count = 0;
    for (int32_t i = 0; i < library->unit_count; i++) {
        plait_hash key = hash_unit(&b, &library->units[i], runtime);
        const char *stem =
            plait_arena_printf(arena, "%s/%016" PRIx64 "%016" PRIx64, b.folder, key.high, key.low);
        library->objects[i] = (plait_object){key, plait_arena_printf(arena, "%s.so", stem)};
        if (!plait_cache_is_intact(library->objects[i].path))
            jobs[count++] = (job){.unit = &library->units[i], .stem = stem};
    }
    *compiled |= count > 0;
    return count ? run_jobs(&b, jobs, count, error) : PLAIT_OK;
}
