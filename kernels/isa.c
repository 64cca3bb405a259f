#include "kernels/isa.h"

#include <strings.h>

#include "graph/base/arena.h"

#define FLAGS(...) ((const char *const[]){__VA_ARGS__, NULL})

#if defined(__x86_64__)

const plait_isa plait_isas[] = {
    {"avx512_bf16", FLAGS("-march=x86-64-v4", "-mavx512vnni", "-mprfchw"), 16, 6, 4, true},
    {"avx512_vnni", FLAGS("-march=x86-64-v4", "-mavx512vnni", "-mprfchw"), 16, 6, 4, false},
    {"avx512", FLAGS("-march=x86-64-v4", "-mprfchw"), 16, 6, 4, false},
    {"avx2", FLAGS("-march=x86-64-v3", "-mprfchw"), 8, 6, 2, false},
    {"sse2", FLAGS("-march=x86-64"), 4, 4, 2, false},
};
const char plait_isa_names[] = "avx512_bf16, avx512_vnni, avx512, avx2 or sse2";

int32_t plait_isa_detect(void) {
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                __builtin_cpu_supports("bmi2");
    bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512cd");
    bool vnni = __builtin_cpu_supports("avx512vnni"), pairs = __builtin_cpu_supports("avx512bf16");
    return !avx2 ? 4 : !avx512 ? 3 : !vnni ? 2 : !pairs ? 1 : 0;
}

#elif defined(__aarch64__)

const plait_isa plait_isas[] = {
    {"neon", FLAGS("-march=armv8-a"), 4, 5, 4, false},
};
const char plait_isa_names[] = "neon";

int32_t plait_isa_detect(void) {
    return 0;
}

#else
#error "Plait has kernels for x86-64 and AArch64"
#endif

const int32_t plait_isa_count = PLAIT_COUNT_OF(plait_isas);

int32_t plait_isa_find(const char *name) {
    int32_t row = plait_isa_count - 1;
    while (row >= 0 && strcasecmp(name, plait_isas[row].name) != 0)
        row--;
    return row;
}
