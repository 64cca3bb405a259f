/* Runs a target on its seeds, whole and damaged, without libFuzzer. Given a folder, it writes the
 * seeds there instead. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/target.h"

enum { DAMAGES = 4 };

static void replay(plait_span seed) {
    LLVMFuzzerTestOneInput(seed.data, seed.bytes);
    for (size_t i = 1; i <= DAMAGES && seed.bytes > DAMAGES; i++) {
        size_t at = seed.bytes * i / (DAMAGES + 1);
        uint8_t *copy = memcpy(malloc(seed.bytes), seed.data, seed.bytes);
        LLVMFuzzerTestOneInput(copy, at);
        copy[at] ^= 1U << i;
        LLVMFuzzerTestOneInput(copy, seed.bytes);
        free(copy);
    }
}

static plait_status save(plait_arena *arena, test_seeds seeds, const char *folder,
                         plait_error *error) {
    PLAIT_TRY(plait_folder_make(folder, 0777, error));
    for (int32_t i = 0; i < seeds.count; i++)
        PLAIT_TRY(plait_file_write(plait_arena_printf(arena, "%s/seed-%d", folder, i), &seeds.at[i],
                                   1, error));
    return PLAIT_OK;
}

int main(int argc, char **argv) {
    plait_arena *arena = plait_arena_create();
    test_seeds seeds = test_fuzz_seeds(arena);
    plait_error error = {PLAIT_INVALID, "the target has no seeds"};
    bool failed = !seeds.count || (argc > 1 && save(arena, seeds, argv[1], &error) != PLAIT_OK);
    for (int32_t i = 0; argc == 1 && i < seeds.count; i++)
        replay(seeds.at[i]);
    if (failed)
        (void)fprintf(stderr, "%s\n", error.message);
    plait_arena_destroy(arena);
    return failed;
}
