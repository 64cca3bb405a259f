/* Captures written as text: JSON with single quotes, and with <> for empty bytes. */
#ifndef PLAIT_TESTS_NOTATION_H
#define PLAIT_TESTS_NOTATION_H

#include "tests/support.h"

#include "graph/base/file.h"
#include "graph/capture/capture.h"

/* The items of each list of a capture, without the brackets. NULL is an empty list. */
typedef struct test_capture {
    const char *symbols, *sizes, *conditions, *scalars, *sources, *nodes, *outputs;
} test_capture;

#define SOURCE(name, role, dtype, shape, order)                                                    \
    "{'name':'" name "','role':'" role "','dtype':'" dtype "','shape':[" shape "],'order':[" order \
    "]},"
#define NODE(op, arguments, dtype, shape)                                                          \
    "{'op':'" op "','module':'block','line':'net.py:7','arguments':{" arguments                    \
    "},'results':[{'dtype':'" dtype "','shape':[" shape "]}]},"
#define OUTPUT(tensor, order) "{'name':'y','tensor':" #tensor ",'order':[" order "]},"

plait_span test_pack(plait_arena *arena, const char *text);
plait_span test_pack_capture(plait_arena *arena, const test_capture *capture);
plait_status test_try_read(test_fixture *f, const test_capture *text,
                           const plait_capture **capture);
const plait_capture *test_read(test_fixture *f, const test_capture *text);

/* relu(x @ w + b) * n, as [2n, 3] by [3, 2], where 1 <= n <= 50 and n is not 7. */
extern const test_capture test_dense_layer;

#endif
