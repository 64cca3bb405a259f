/* The reader of .npy files. */
#include <stdlib.h>
#include <string.h>

#include "launch/npy.h"
#include "launch/tensor.h"
#include "tests/fuzz/target.h"

test_seeds test_fuzz_seeds(plait_arena *arena) {
    static const struct {
        const char *descr, *order, *shape;
        size_t bytes;
    } arrays[] = {
        {"'<f4'", "False", "(2, 3)", 24},     {"'>i2'", "True", "(2L, 3L, 1L)", 12},
        {"'|b1'", "False", "()", 1},          {"'<f8'", "True", "(1099511627776, 0)", 0},
        {"\">f2\"", "False", "(5,)", 10},     {"'=i8'", "True", "(1,1,2,1,1,1,1,1,1,1,1,2)", 32},
        {"[('a', '<f4')]", "False", "()", 4},
    };
    test_seeds seeds = {0};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(arrays); i++) {
        const char *header =
            plait_arena_printf(arena, "{'descr': %s, 'fortran_order': %s, 'shape': %s, } \n",
                               arrays[i].descr, arrays[i].order, arrays[i].shape);
        size_t length = strlen(header), start = i % 3 ? 12 : 10;
        char *file =
            memcpy(plait_arena_alloc(arena, start + length + arrays[i].bytes + 1), "\x93NUMPY", 7);
        file[6] = (char)(1 + i % 3);
        file[8] = (char)length;
        memcpy(file + start, header, length + 1);
        PLAIT_PUSH(arena, seeds.at, seeds.count, {file, start + length + arrays[i].bytes});
    }
    return seeds;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    plait_tensor tensor;
    plait_error error;
    if (plait_npy_decode((plait_span){data, bytes}, &tensor, &error) != PLAIT_OK)
        return 0;
    plait_span span = plait_tensor_span(&tensor);
    if (span.bytes >= bytes)
        abort();
    memset(tensor.data, 0, span.bytes);
    free(tensor.data);
    return 0;
}
