/* Collecting kernels into units. */
#include "kernels/compile.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

/* Enough to pay for starting the compiler, and few enough to keep several busy. */
enum { KERNELS_IN_A_UNIT = 12 };

static const struct {
    const char *symbol;
    const char *source;
} drivers[PLAIT_DRIVER_COUNT] = {
    [PLAIT_DRIVER_PRODUCT] = {"plait_drive_product",
                              "#include \"product.c\"\n#include \"tile.c\"\n"},
    [PLAIT_DRIVER_DEPTHWISE] = {"plait_drive_depthwise", "#include \"depthwise.c\"\n"},
    [PLAIT_DRIVER_WINOGRAD] = {"plait_drive_winograd",
                               "#include \"winograd.c\"\n#include \"tile.c\"\n"},
    [PLAIT_DRIVER_ATTENTION] = {"plait_drive_attention",
                                "#include \"attention.c\"\n#include \"tile.c\"\n"},
    [PLAIT_DRIVER_SORT] = {"plait_drive_sort", "#include \"sort.c\"\n"},
    [PLAIT_DRIVER_BLAS] = {"plait_drive_blas", "#include \"blas.c\"\n"},
};

static int32_t add_unit(plait_library *library, const char *source) {
    plait_unit unit = {.source.arena = library->arena};
    plait_text_printf(&unit.source, "%s", source);
    PLAIT_PUSH(library->arena, library->units, library->unit_count, unit);
    return library->unit_count - 1;
}

/* Where the number of the kernel with this source is kept; -1 is there if it is new. */
static int32_t *find_kernel(plait_library *library, const char *source) {
    void **slot = plait_table_slot(&library->known, source, strlen(source));
    if (!*slot)
        *slot = plait_arena_copy(library->arena, &(int32_t){-1}, sizeof(int32_t));
    return *slot;
}

static int32_t add_kernel(plait_library *library, int32_t unit, const char *symbol) {
    PLAIT_PUSH(library->arena, library->kernels, library->kernel_count, {unit, symbol});
    return library->kernel_count - 1;
}

int32_t plait_library_add(plait_library *library, const char *source) {
    int32_t *number = find_kernel(library, source);
    if (*number >= 0)
        return *number;
    int32_t open = library->unit_count - 1;
    while (open >= 0 && library->units[open].kernel_count == 0)
        open--;
    if (open < 0 || library->units[open].kernel_count == KERNELS_IN_A_UNIT)
        open = add_unit(library, "#include \"kernel.h\"\n");
    plait_unit *unit = &library->units[open];
    uint64_t hash = XXH3_64bits(source, strlen(source));
    const char *name = plait_arena_printf(library->arena, "plait_%016" PRIx64 "_", hash);
    plait_text_printf(&unit->source, "\n#define NAME(part) %s##part\n%s#undef NAME\n", name,
                      source);
    unit->kernel_count++;
    return *number = add_kernel(library, open, plait_arena_printf(library->arena, "%srun", name));
}

int32_t plait_library_add_driver(plait_library *library, plait_driver_kind driver) {
    int32_t *number = find_kernel(library, drivers[driver].source);
    if (*number >= 0)
        return *number;
    int32_t unit = add_unit(library, drivers[driver].source);
    library->units[unit].uses_blas = driver == PLAIT_DRIVER_BLAS;
    return *number = add_kernel(library, unit, drivers[driver].symbol);
}
