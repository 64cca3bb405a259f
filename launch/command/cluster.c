#include "launch/command/cluster.h"

#include <ctype.h>
#include <math.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

#include "graph/base/file.h"
#include "kernels/isa.h"
#include "launch/command/arguments.h"
#include "scheduler/nominal.h"

enum { MOST_COUNT = 1 << 16, MOST_FILE_BYTES = 1 << 20 };

static const double LEAST_NUMBER = 1e-3, MOST_NUMBER = 1e9;
/* A remote call's control messages and tensors cross the network this often. */
static const double CROSSINGS = 4;

/* What is not given is 0. */
typedef struct cluster {
    int32_t hosts, ranks_per_host;
    plait_machine machine; /* its controller stands for every rank */
} cluster;

typedef enum kind { COUNT, ISA, BYTES, REAL } kind;

#define OF_RANK(field) offsetof(cluster, machine.controller.field)
#define OF_MACHINE(field) offsetof(cluster, machine.field)

static const struct key {
    const char *name;
    kind kind;
    size_t offset;
    double unit;
} keys[] = {
    {"hosts", COUNT, offsetof(cluster, hosts), 1},
    {"ranks_per_host", COUNT, offsetof(cluster, ranks_per_host), 1},
    {"threads", COUNT, OF_RANK(threads), 1},
    {"isa", ISA, OF_RANK(cpu.isa), 1},
    {"l1_kib", BYTES, OF_RANK(cpu.l1_bytes), 0x1p10},
    {"l2_kib", BYTES, OF_RANK(cpu.l2_bytes), 0x1p10},
    {"l3_kib", BYTES, OF_RANK(cpu.l3_bytes), 0x1p10},
    {"memory_gib", BYTES, OF_RANK(memory_bytes), 0x1p30},
    {"gflop_per_s", REAL, OF_RANK(flops_per_s), 1e9},
    {"memory_gbyte_per_s", REAL, OF_RANK(memory_bytes_per_s), 1e9},
    {"shared_latency_us", REAL, OF_MACHINE(within_host.latency_s), 1e-6},
    {"shared_gbyte_per_s", REAL, OF_MACHINE(within_host.bytes_per_s), 1e9},
    {"network_latency_us", REAL, OF_MACHINE(between_hosts.latency_s), 1e-6},
    {"network_gbit_per_s", REAL, OF_MACHINE(between_hosts.bytes_per_s), 1e9 / 8},
    {"call_us", REAL, OF_MACHINE(call_within_host.latency_s), 1e-6},
    {"call_gbyte_per_s", REAL, OF_MACHINE(call_within_host.bytes_per_s), 1e9},
    {"remote_call_us", REAL, OF_MACHINE(call_between_hosts.latency_s), 1e-6},
    {"remote_call_gbit_per_s", REAL, OF_MACHINE(call_between_hosts.bytes_per_s), 1e9 / 8},
};

static plait_status assign(cluster *read, const struct key *key, const char *text,
                           plait_error *error) {
    void *place = (char *)read + key->offset;
    if (key->kind == COUNT)
        return plait_count_parse(key->name, text, 1, MOST_COUNT, place, error);
    if (key->kind == ISA) {
        if ((*(int32_t *)place = plait_isa_find(text)) < 0)
            return plait_fail(error, PLAIT_INVALID, "isa takes %s, not '%s'", plait_isa_names,
                              text);
        return PLAIT_OK;
    }
    double value;
    PLAIT_TRY(plait_number_parse(key->name, text, LEAST_NUMBER, MOST_NUMBER, &value, error));
    if (key->kind == BYTES)
        *(int64_t *)place = (int64_t)(value * key->unit);
    else
        *(double *)place = value * key->unit;
    return PLAIT_OK;
}

static char *trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = strchr(text, '\0'); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

static plait_status read_line(plait_arena *arena, cluster *read, char *line, bool *given,
                              plait_error *error) {
    line = trim(strsep(&line, "#"));
    if (!*line)
        return PLAIT_OK;
    const char *name = trim(strsep(&line, "=:"));
    if (!line)
        return plait_fail(error, PLAIT_INVALID, "'%s' is not of the form key = value", name);
    plait_text known = {.arena = arena};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(keys); i++) {
        plait_text_printf(&known, "%s%s", i ? ", " : "", keys[i].name);
        if (strcasecmp(name, keys[i].name) != 0)
            continue;
        if (given[i])
            return plait_fail(error, PLAIT_INVALID, "%s is given twice", keys[i].name);
        given[i] = true;
        return assign(read, &keys[i], trim(line), error);
    }
    return plait_fail(error, PLAIT_INVALID, "unknown key '%s'; the keys are %s", name,
                      plait_text_string(&known));
}

static plait_status read_lines(plait_arena *arena, plait_span file, cluster *read,
                               plait_error *error) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    if (file.bytes > MOST_FILE_BYTES || memchr(file.data, '\0', file.bytes))
        return plait_fail(error, PLAIT_INVALID, "it is not a short text in UTF-8");
    char *rest = plait_arena_printf(arena, "%.*s", (int)file.bytes, (const char *)file.data);
    if (strncmp(rest, byte_order_mark, strlen(byte_order_mark)) == 0)
        rest += strlen(byte_order_mark);
    const char *line_end = strchr(rest, '\n') ? "\n" : "\r";
    bool given[PLAIT_COUNT_OF(keys)] = {0};
    for (int32_t number = 1; rest; number++)
        if (read_line(arena, read, strsep(&rest, line_end), given, error) != PLAIT_OK)
            return plait_error_wrap(error, "line %d", number);
    return PLAIT_OK;
}

static plait_status make_machine(plait_arena *arena, const cluster *read, int64_t rank_count,
                                 plait_machine *machine, plait_error *error) {
    if (!read->ranks_per_host || !read->machine.controller.threads)
        return plait_fail(error, PLAIT_INVALID, "it must give %s",
                          read->ranks_per_host ? "threads" : "ranks_per_host");
    int64_t all = (int64_t)read->hosts * read->ranks_per_host;
    rank_count = rank_count ? rank_count : all;
    if (rank_count == 0 || rank_count > MOST_COUNT)
        return plait_fail(error, PLAIT_INVALID, "say with -n how many ranks to plan for");
    if (all && rank_count > all)
        return plait_fail(error, PLAIT_INVALID, "it has %d ranks, and %d are asked for", (int)all,
                          (int)rank_count);
    plait_machine_rank *ranks = PLAIT_NEW(arena, plait_machine_rank, rank_count);
    for (int32_t r = 0; r < rank_count; r++) {
        ranks[r] = read->machine.controller;
        ranks[r].host = r / read->ranks_per_host;
    }
    *machine = read->machine;
    machine->ranks = ranks;
    machine->rank_count = rank_count > 1 ? (int32_t)rank_count : 0;
    *machine = plait_machine_complete(arena, machine);
    if (read->machine.call_between_hosts.latency_s == 0)
        machine->call_between_hosts.latency_s =
            machine->call_within_host.latency_s + CROSSINGS * machine->between_hosts.latency_s;
    if (read->machine.call_between_hosts.bytes_per_s == 0)
        machine->call_between_hosts.bytes_per_s =
            fmin(machine->call_within_host.bytes_per_s, machine->between_hosts.bytes_per_s);
    return PLAIT_OK;
}

plait_status plait_cluster_read(plait_arena *arena, const char *path, int32_t rank_count,
                                plait_machine *machine, plait_error *error) {
    plait_span file;
    PLAIT_TRY(plait_file_map(path, &file, error));
    cluster read = {.machine.controller.cpu.isa = plait_isa_detect()};
    plait_status status = read_lines(arena, file, &read, error);
    plait_file_unmap(file);
    if (status == PLAIT_OK)
        status = make_machine(arena, &read, rank_count, machine, error);
    return status == PLAIT_OK ? status : plait_error_wrap(error, "%s", path);
}

static void print_key(plait_text *text, const struct key *key, const void *place) {
    double value = key->kind == REAL    ? *(const double *)place
                   : key->kind == BYTES ? (double)*(const int64_t *)place
                                        : *(const int32_t *)place;
    if (key->kind == ISA)
        plait_text_printf(text, "isa = %s\n", plait_isas[(int32_t)value].name);
    else if (value > 0)
        plait_text_printf(text, "%s = %.*g\n", key->name, key->kind == REAL ? 4 : 7,
                          value / key->unit);
}

void plait_cluster_print(plait_text *text, const plait_machine *machine, int32_t isa) {
    cluster shown = {1, 1, *machine};
    for (int32_t r = 1; r < machine->rank_count; r++) {
        shown.hosts = machine->ranks[r].host + 1;
        shown.ranks_per_host += machine->ranks[r].host == 0;
    }
    /* Links that the machine lacks were not measured. */
    if (machine->rank_count > 0)
        shown.machine.controller = machine->ranks[0];
    else
        shown.machine.call_within_host = (plait_link){0};
    if (shown.machine.controller.cpu.isa < isa)
        shown.machine.controller.cpu.isa = isa;
    if (shown.hosts == 1)
        shown.machine.between_hosts = shown.machine.call_between_hosts = (plait_link){0};
    if (shown.hosts >= machine->rank_count)
        shown.machine.within_host = (plait_link){0};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(keys); i++)
        print_key(text, &keys[i], (const char *)&shown + keys[i].offset);
}
