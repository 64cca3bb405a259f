#include "launch/job/log.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "graph/base/text.h"

enum { COMPLAINT_BYTES = 400 };

typedef struct plait_roll_entry {
    const char *host; /* NULL until it is heard */
    bool is_starting;
    int64_t quiet_ms;
} roll_entry;

plait_status plait_log_create(plait_arena *arena, int32_t rank_count, plait_log *log,
                              plait_error *error) {
    *log = (plait_log){.arena = arena,
                       .file = memfd_create("plait-log", MFD_CLOEXEC),
                       .roll = PLAIT_NEW(arena, roll_entry, rank_count),
                       .rank_count = rank_count};
    if (log->file < 0)
        return plait_fail(error, PLAIT_SYSTEM, "cannot make a log for mpirun: %s", strerror(errno));
    return PLAIT_OK;
}

static char *read_from(plait_arena *arena, const plait_log *log, int64_t offset) {
    struct stat status;
    size_t bytes = fstat(log->file, &status) == 0 ? (size_t)(status.st_size - offset) : 0;
    char *text = PLAIT_NEW(arena, char, bytes + 1);
    if (pread(log->file, text, bytes, offset) < 0)
        return plait_arena_alloc(arena, 1);
    /* Open MPI 5 prints the zeros that end some of its messages. */
    for (size_t i = 0; i < bytes; i++)
        if (!text[i])
            text[i] = ' ';
    return text;
}

/* NULL unless the text starts with the number of a rank. */
static roll_entry *find_entry(const plait_log *log, const char *text) {
    char *end;
    long rank = strtol(text, &end, 10);
    return end > text && rank >= 0 && rank < log->rank_count ? &log->roll[rank] : NULL;
}

static void read_line(const plait_log *log, char *line) {
    char *rest = strstr(line, PLAIT_ROLL_MARK);
    (void)strsep(&rest, " ");
    const char *number = strsep(&rest, " ");
    const char *host = strsep(&rest, " ");
    roll_entry *entry = rest ? find_entry(log, number) : NULL;
    if (entry)
        *entry = (roll_entry){.host = entry->host ? entry->host
                                                  : plait_arena_printf(log->arena, "%s", host),
                              .is_starting = strstr(rest, PLAIT_ROLL_STARTING) != NULL};
}

static void read_roll(plait_log *log) {
    plait_arena *arena = plait_arena_create();
    char *line = read_from(arena, log, log->read_bytes);
    for (char *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        log->read_bytes += end + 1 - line;
        read_line(log, line);
    }
    plait_arena_destroy(arena);
}

plait_status plait_log_call_roll(plait_log *log, int64_t passed_ms, int32_t timeout_ms,
                                 plait_error *error) {
    read_roll(log);
    for (int32_t rank = 0; rank < log->rank_count; rank++) {
        roll_entry *entry = &log->roll[rank];
        if (entry->is_starting && (entry->quiet_ms += passed_ms) > timeout_ms)
            return plait_fail(error, PLAIT_RANK, "rank %d on %s has been silent for %g s", rank,
                              entry->host, timeout_ms / 1e3);
    }
    return PLAIT_OK;
}

/* mpirun's messages stand between rules of dashes. */
static const char *first_message(plait_arena *arena, const char *log) {
    plait_text text = {.arena = arena};
    char *rest;
    for (char *line = strtok_r(plait_arena_printf(arena, "%s", log), "\r\n", &rest);
         line && text.length < COMPLAINT_BYTES; line = strtok_r(NULL, "\r\n", &rest)) {
        bool is_rule = strncmp(line, "----", 4) == 0;
        if (is_rule && text.length)
            break;
        if (!is_rule && !strstr(line, PLAIT_ROLL_MARK))
            plait_text_printf(&text, "%s%s", text.length ? " " : "", line + strspn(line, " "));
    }
    return text.length ? plait_text_string(&text) : "nothing";
}

/* -1 if there is none. */
static int32_t find_first(const plait_log *log, bool was_heard) {
    for (int32_t rank = 0; rank < log->rank_count; rank++)
        if ((log->roll[rank].host != NULL) == was_heard)
            return rank;
    return -1;
}

plait_status plait_log_explain_delay(const plait_log *log, int32_t seconds, plait_error *error) {
    const char *said = first_message(log->arena, read_from(log->arena, log, 0));
    if (find_first(log, true) < 0)
        return plait_fail(
            error, PLAIT_RANK,
            "none has started in %d s, so a host may be out of reach; mpirun says: %s", seconds,
            said);
    if (find_first(log, false) >= 0)
        return plait_fail(error, PLAIT_RANK, "rank %d has not started in %d s; mpirun says: %s",
                          find_first(log, false), seconds, said);
    return PLAIT_OK;
}

plait_status plait_log_explain_end(plait_log *log, plait_error *error) {
    read_roll(log);
    const char *text = read_from(log->arena, log, 0);
    const char *own = strstr(text, "plait: ");
    if (own) {
        own += strlen("plait: ");
        /* If no rank has spoken, it is the keeper, which could not run mpirun. */
        plait_status status = find_first(log, true) < 0 ? PLAIT_SYSTEM : PLAIT_RANK;
        return plait_fail(error, status, "%.*s", (int)strcspn(own, "\n"), own);
    }
    /* Open MPI has "noticed that process rank 1 with PID 7 on node a exited on signal 9", and for
     * an exit status "Process name: [[52,1],1]" or "Process name: [prterun-a-6@1,1]". */
    const char *noticed = strstr(text, "noticed that process rank ");
    const char *name = strstr(text, "Process name: [");
    const char *number = noticed ? strpbrk(noticed, "0123456789")
                         : name  ? memrchr(name, ',', strcspn(name, "\n"))
                                 : NULL;
    const roll_entry *entry = number ? find_entry(log, number + (*number == ',')) : NULL;
    const char *said = first_message(log->arena, noticed ? strstr(noticed, "process") : text);
    if (entry && entry->host)
        return plait_fail(error, PLAIT_RANK, "rank %d on %s died; mpirun says: %s",
                          (int)(entry - log->roll), entry->host, said);
    return plait_fail(error, PLAIT_RANK, "mpirun says: %s", said);
}
