#include "tests/graph/capture/notation.h"

#include <stdlib.h>
#include <string.h>

#include "graph/base/pack.h"

static const char *skip_separators(const char *at) {
    return at + strspn(at, " ,:");
}

/* Packs one value, and returns the text after it. */
static const char *pack_value(plait_packer *packer, const char *at) {
    if (*at == '[' || *at == '{') {
        plait_packer discarded = {.arena = packer->arena};
        const char *first = skip_separators(at + 1);
        int32_t count = 0;
        for (const char *item = first; *item != ']' && *item != '}'; count++)
            item = skip_separators(pack_value(&discarded, item));
        (*at == '[' ? plait_pack_array : plait_pack_map)(packer, *at == '[' ? count : count / 2);
        for (at = first; count > 0; count--)
            at = skip_separators(pack_value(packer, at));
        return at + 1;
    }
    if (*at == '\'') {
        int length = (int)strcspn(at + 1, "'");
        plait_pack_string(packer, plait_arena_printf(packer->arena, "%.*s", length, at + 1));
        return at + length + 2;
    }
    size_t length = strcspn(at, " ,]}");
    assert_true(length > 0);
    if (*at == '<')
        plait_pack_bytes(packer, "", 0);
    else if (*at == 'n')
        plait_pack_nil(packer);
    else if (*at == 't' || *at == 'f')
        plait_pack_bool(packer, *at == 't');
    else if (memchr(at, '.', length))
        plait_pack_real(packer, strtod(at, NULL));
    else
        plait_pack_int(packer, strtoll(at, NULL, 10));
    return at + length;
}

plait_span test_pack(plait_arena *arena, const char *text) {
    plait_packer packer = {.arena = arena};
    pack_value(&packer, text);
    return (plait_span){packer.data, packer.length};
}

static const char *or_empty(const char *text) {
    return text ? text : "";
}

plait_span test_pack_capture(plait_arena *arena, const test_capture *c) {
    return test_pack(arena, plait_arena_printf(arena,
                                               "{'symbols':[%s],'sizes':[%s],'conditions':[%s],"
                                               "'scalars':[%s],'sources':[%s],'nodes':[%s],"
                                               "'outputs':[%s],'signature':<>}",
                                               or_empty(c->symbols), or_empty(c->sizes),
                                               or_empty(c->conditions), or_empty(c->scalars),
                                               or_empty(c->sources), or_empty(c->nodes),
                                               or_empty(c->outputs)));
}

plait_status test_try_read(test_fixture *f, const test_capture *text,
                           const plait_capture **capture) {
    plait_span packed = test_pack_capture(f->arena, text);
    return plait_capture_read(f->arena, packed.data, packed.bytes, capture, &f->error);
}

const plait_capture *test_read(test_fixture *f, const test_capture *text) {
    const plait_capture *capture = NULL;
    assert_ok(test_try_read(f, text, &capture), &f->error);
    return capture;
}

/* clang-format off */
const test_capture test_dense_layer = {
    .symbols = "{'name':'n','low':1,'high':50,'example':4}",
    .sizes = "['mul',{'size':0},2], ['add',{'size':0},-7], ['mul',{'size':2},{'size':2}],"
             "['add',{'size':3},-1]",
    .conditions = "{'value':{'size':4},'text':'n != 7'}",
    .scalars = "{'name':'times','value':{'size':0}}",
    .sources = SOURCE("w", "weight", "float32", "3,2", "1,0")
               SOURCE("x", "input", "float32", "{'size':1},3", "0,1")
               SOURCE("b", "weight", "float32", "2", "0"),
    .nodes = NODE("aten.addmm.default",
                  "'self':{'tensor':2},'mat1':{'tensor':1},'mat2':{'tensor':0},'beta':1,'alpha':1",
                  "float32", "{'size':1},2")
             NODE("aten.relu.default", "'self':{'tensor':3}", "float32", "{'size':1},2")
             NODE("aten.mul.Tensor", "'self':{'tensor':4},'other':{'size':0}",
                  "float32", "{'size':1},2"),
    .outputs = OUTPUT(5, "1,0"),
};
/* clang-format on */
