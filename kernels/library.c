/* Collecting kernels into units. */
#include "kernels/compile.h"
#include "kernels/family.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

enum {
    /* Enough to pay for starting the compiler, and little enough to keep several busy. */
    UNIT_BYTES = 16 << 10,
    /* Fewer than this save too little to give up their constants for. */
    SMALLEST_FAMILY = 3,
};

typedef struct relative {
    plait_member member; /* first, so that a member is its relative */
    int32_t kernel;
} relative;

typedef struct plait_kernel_family {
    plait_member **members;
    int32_t count;
} family;

#define ON_TILES(name, variant)                                                                    \
    { "plait_drive_" name, variant "#include \"" name ".c\"\n#include \"tile.c\"\n" }

static const struct {
    const char *symbol;
    const char *source;
} drivers[PLAIT_DRIVER_COUNT] = {
    [PLAIT_DRIVER_PRODUCT] = ON_TILES("product", ""),
    [PLAIT_DRIVER_PAIRS] = ON_TILES("product", "#define PAIRS 1\n"),
    [PLAIT_DRIVER_QUADS] = ON_TILES("product", "#define QUADS 1\n"),
    [PLAIT_DRIVER_CODES] = ON_TILES("product", "#define CODES 1\n"),
    [PLAIT_DRIVER_CODED_PAIRS] = ON_TILES("product", "#define CODES 1\n#define PAIRS 1\n"),
    [PLAIT_DRIVER_DEPTHWISE] = {"plait_drive_depthwise", "#include \"depthwise.c\"\n"},
    [PLAIT_DRIVER_STRIPS] = {"plait_drive_strips", "#include \"strips.c\"\n"},
    [PLAIT_DRIVER_WINOGRAD] = ON_TILES("winograd", ""),
    [PLAIT_DRIVER_ATTENTION] = ON_TILES("attention", ""),
    [PLAIT_DRIVER_NARROW_ATTENTION] = ON_TILES("attention", "#define NARROW\n"),
    [PLAIT_DRIVER_SORT] = {"plait_drive_sort", "#include \"sort.c\"\n"},
    [PLAIT_DRIVER_BLAS] = {"plait_drive_blas", "#include \"blas.c\"\n"},
};

static int32_t add_unit(plait_library *library, const char *source) {
    plait_unit unit = {.source.arena = library->arena};
    plait_text_printf(&unit.source, "%s", source);
    PLAIT_PUSH(library->arena, library->units, library->unit_count, unit);
    return library->unit_count - 1;
}

/* Gives the number of the kernel with this source, and says whether it is new. */
static bool add_kernel(plait_library *library, const char *source, int32_t *number) {
    void **slot = plait_table_slot(&library->known, source, strlen(source));
    bool is_new = !*slot;
    if (is_new) {
        *slot = plait_arena_copy(library->arena, &library->kernel_count, sizeof(int32_t));
        PLAIT_PUSH(library->arena, library->kernels, library->kernel_count, {0});
    }
    *number = *(int32_t *)*slot;
    return is_new;
}

static family *find_family(plait_library *library, const char *form) {
    /* The key has its terminator, and so is not that of any kernel. */
    void **slot = plait_table_slot(&library->known, form, strlen(form) + 1);
    if (!*slot) {
        *slot = PLAIT_NEW(library->arena, family, 1);
        PLAIT_PUSH(library->arena, library->families, library->family_count, *slot);
    }
    return *slot;
}

int32_t plait_library_add(plait_library *library, const char *source) {
    relative added;
    if (add_kernel(library, source, &added.kernel)) {
        added.member = plait_member_make(library->arena, source);
        family *found = find_family(library, added.member.form);
        PLAIT_PUSH(library->arena, found->members, found->count,
                   plait_arena_copy(library->arena, &added, sizeof added));
    }
    return added.kernel;
}

int32_t plait_library_add_driver(plait_library *library, plait_driver_kind driver) {
    int32_t number;
    if (add_kernel(library, drivers[driver].source, &number)) {
        int32_t unit = add_unit(library, drivers[driver].source);
        library->units[unit].uses_blas = driver == PLAIT_DRIVER_BLAS;
        library->kernels[number] = (plait_kernel){.object = unit, .symbol = drivers[driver].symbol};
    }
    return number;
}

/* Writes one function for all the members, into the last unit if that has room. */
static void add_function(plait_library *library, plait_member *const *members, int32_t count) {
    int32_t open = library->unit_count - 1;
    if (open < 0 || !library->units[open].is_generated ||
        library->units[open].source.length >= UNIT_BYTES)
        open = add_unit(library, "#include \"kernel.h\"\n");
    library->units[open].is_generated = true;
    const char *source = plait_family_write(library->arena, members, count);
    uint64_t hash = XXH3_64bits(source, strlen(source));
    const char *name = plait_arena_printf(library->arena, "plait_%016" PRIx64 "_", hash);
    plait_text_printf(&library->units[open].source,
                      "\n#define NAME(part) %s##part\n%s#undef NAME\n", name, source);
    const char *symbol = plait_arena_printf(library->arena, "%srun", name);
    for (int32_t i = 0; i < count; i++)
        library->kernels[((relative *)members[i])->kernel] =
            (plait_kernel){open, symbol, members[i]->numbers, members[i]->number_count};
}

void plait_library_write_units(plait_library *library) {
    for (int32_t f = 0; f < library->family_count; f++) {
        const family *next = library->families[f];
        int32_t together = next->count < SMALLEST_FAMILY ? 1 : next->count;
        for (int32_t i = 0; i < next->count; i += together)
            add_function(library, &next->members[i], together);
    }
}
