#include "graph/ir/function.h"

#define ROW(NAME, name, ...) {#name, __VA_ARGS__},
const plait_function_traits plait_functions[PLAIT_FN_COUNT] = {PLAIT_FUNCTIONS(ROW)};
