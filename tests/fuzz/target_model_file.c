/* The reader of model files, and all that follows it up to the C compiler. An input is a whole
 * file, whose header's checksum is put right, or else the capture inside one. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "graph/capture/guards.h"
#include "graph/capture/lower.h"
#include "graph/capture/model_file.h"
#include "scheduler/nominal.h"
#include "scheduler/schedule.h"
#include "tests/fuzz/mutants.h"

enum { LENGTH_AT = 12, CHECKSUM_AT = 16, HEADER_AT = 24 };

test_seeds test_fuzz_seeds(plait_arena *arena) {
    test_seeds seeds = test_read_graphs(arena, "graphs.txt");
    test_seeds found = test_read_graphs(arena, "findings.txt");
    for (int32_t i = 0; i < found.count; i++)
        PLAIT_PUSH(arena, seeds.at, seeds.count, found.at[i]);
    plait_span file;
    plait_error error;
    if (plait_file_map(FUZZ_FOLDER "/../graph/capture/version_1.plait", &file, &error) != PLAIT_OK)
        abort();
    PLAIT_PUSH(arena, seeds.at, seeds.count,
               {plait_arena_copy(arena, file.data, file.bytes), file.bytes});
    plait_file_unmap(file);
    return seeds;
}

static void plan(const plait_graph *graph, const int64_t *symbols, plait_strategy strategy) {
    plait_machine_rank rank = {.cpu = {.l2_bytes = 1 << 20, .l3_bytes = 8 << 20}, .threads = 2};
    plait_machine_rank ranks[] = {rank, rank, rank};
    plait_machine machine = {
        .controller = rank, .ranks = ranks, .rank_count = PLAIT_COUNT_OF(ranks)};
    machine = plait_machine_complete(graph->arena, &machine);
    plait_request request = {
        .machine = &machine, .strategy = strategy, .symbols = symbols, .skips_compiler = true};
    plait_plan *made;
    plait_error error;
    (void)plait_plan_classify(graph, &request);
    if (plait_plan_create(graph, &request, &made, &error) == PLAIT_OK)
        plait_plan_destroy(made);
}

static void use(const plait_capture *capture, size_t variety) {
    plait_graph *graph;
    const plait_guards *guards;
    plait_error error;
    int64_t *symbols = PLAIT_NEW(capture->arena, int64_t, capture->symbol_count);
    if (plait_capture_lower(capture, &graph, &error) == PLAIT_OK &&
        plait_guards_create(capture, graph, &guards, &error) == PLAIT_OK &&
        plait_guards_bind_example(guards, symbols, &error) == PLAIT_OK &&
        plait_guards_check_limit(guards, symbols, &error) == PLAIT_OK)
        plan(graph, symbols, (plait_strategy)(variety % (PLAIT_STRATEGY_PIPELINE + 1)));
}

static void use_file(plait_arena *arena, char *contents, size_t bytes) {
    uint32_t length;
    memcpy(&length, contents + LENGTH_AT, sizeof length);
    uint64_t checksum = length <= bytes - HEADER_AT ? XXH3_64bits(contents + HEADER_AT, length) : 0;
    memcpy(contents + CHECKSUM_AT, &checksum, sizeof checksum);
    int held = memfd_create("fuzzed", MFD_CLOEXEC);
    if (write(held, contents, bytes) != (ssize_t)bytes)
        abort();
    const char *path = plait_arena_printf(arena, "/proc/self/fd/%d", held);
    plait_model_file file;
    plait_error error;
    if (plait_model_file_open(arena, path, &file, &error) == PLAIT_OK) {
        use(file.capture, bytes);
        plait_model_file_close(&file);
    }
    close(held);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    plait_arena *arena = plait_arena_create();
    const plait_capture *capture;
    plait_error error;
    if (bytes >= HEADER_AT && data[0] == 0x89)
        use_file(arena, plait_arena_copy(arena, data, bytes), bytes);
    else if (plait_capture_read(arena, data, bytes, &capture, &error) == PLAIT_OK)
        use(capture, bytes);
    plait_arena_destroy(arena);
    return 0;
}

/* libFuzzer's own, which the replay does not link. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t room) __attribute__((weak));
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed);

/* Most changes of bytes are refused by the first reader that sees them. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed) {
    plait_arena *arena = plait_arena_create();
    plait_span given = {data, bytes}, made = seed % 4 ? test_mutate(arena, given, seed) : given;
    if (made.data == data || made.bytes > room)
        made.bytes = LLVMFuzzerMutate(data, bytes, room);
    else
        memcpy(data, made.data, made.bytes);
    plait_arena_destroy(arena);
    return made.bytes;
}
