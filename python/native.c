/* plait._native: include/plait.h for Python, on the stable ABI. _native.pyi gives the signatures.
 *
 * A weight is the tuple (address, dtype, shape, strides), and neither PyTorch nor NumPy is linked.
 * Whatever may wait for the runtime lets go of the GIL. */
#include "python/native.h"

#include <sys/mman.h>

typedef struct module_state {
    plait_runtime *runtime; /* lasts as long as the process */
    PyObject *error, *rank_error, *unsplittable_error;
    uint32_t forks; /* between the process that made the module and this one */
} module_state;

static const char model_capsule[] = "plait.model";

static module_state *state_of(PyObject *module) {
    return PyModule_GetState(module);
}

PyObject *raise_error(PyObject *module, const plait_error *error) {
    /* Ctrl-C also ends the C compiler, and the interrupt is then the true cause. */
    if (PyErr_CheckSignals() != 0)
        return NULL;
    const module_state *state = state_of(module);
    PyObject *type = error->status == PLAIT_RANK           ? state->rank_error
                     : error->status == PLAIT_UNSPLITTABLE ? state->unsplittable_error
                                                           : state->error;
    return PyErr_Format(type, "%s", error->message);
}

uint32_t count_forks(PyObject *module) {
    return state_of(module)->forks;
}

static PyObject *none_or_error(PyObject *module, plait_status status, const plait_error *error) {
    return status == PLAIT_OK ? Py_NewRef(Py_None) : raise_error(module, error);
}

/* ---- From Python. The functions named to_* are converters for PyArg_ParseTuple. ---- */

int read_integer(PyObject *object, void *integer) {
    *(int64_t *)integer = PyLong_AsLongLong(object);
    return *(int64_t *)integer != -1 || !PyErr_Occurred();
}

bool read_layout(PyObject *shape, PyObject *strides, plait_tensor *tensor) {
    tensor->dims = (int32_t)PyTuple_Size(shape);
    /* A tensor with too many dimensions keeps its count, and fails the model's guards. */
    for (int32_t d = 0; d < tensor->dims && d < PLAIT_MAX_DIMS; d++)
        if (!read_integer(PyTuple_GetItem(shape, d), &tensor->shape[d]) ||
            !read_integer(PyTuple_GetItem(strides, d), &tensor->strides[d]))
            return false;
    return tensor->dims >= 0;
}

static int to_tensor(PyObject *object, void *target) {
    plait_tensor *tensor = target;
    PyObject *address, *shape, *strides;
    int dtype;
    if (!PyArg_ParseTuple(object, "OiOO", &address, &dtype, &shape, &strides))
        return 0;
    *tensor = (plait_tensor){.data = PyLong_AsVoidPtr(address), .dtype = (plait_dtype)dtype};
    return !PyErr_Occurred() && read_layout(shape, strides, tensor);
}

typedef struct stamped_weight {
    plait_tensor tensor;
    unsigned long long identity, epoch;
} stamped_weight;

static int read_weight(PyObject *object, void *target) {
    stamped_weight *weight = target;
    return PyArg_ParseTuple(object, "O&KK", to_tensor, &weight->tensor, &weight->identity,
                            &weight->epoch);
}

typedef struct byte_string {
    const char *data;
    size_t bytes;
} byte_string;

/* Not the format "y#", which fails on Python 3.11 and 3.12 if built with the headers of 3.13. */
static int to_bytes(PyObject *object, void *target) {
    char *data;
    Py_ssize_t bytes;
    if (PyBytes_AsStringAndSize(object, &data, &bytes) != 0)
        return 0;
    *(byte_string *)target = (byte_string){data, (size_t)bytes};
    return 1;
}

static int read_setting(PyObject *object, void *target) {
    plait_setting *setting = target;
    return PyArg_ParseTuple(object, "ss", &setting->key, &setting->value);
}

typedef struct array {
    void *items;
    int32_t count;
} array;

static void array_free(array *list) {
    PyMem_Free(list->items);
}

#define SCOPED_ARRAY(name) __attribute__((cleanup(array_free))) array name = {0}

static int read_list(PyObject *list, array *target, size_t item_bytes,
                     int (*read)(PyObject *, void *)) {
    Py_ssize_t count = PyList_Size(list);
    if (count < 0)
        return 0;
    *target = (array){PyMem_Malloc((size_t)count * item_bytes), (int32_t)count};
    if (!target->items)
        return PyErr_NoMemory() != NULL;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!read(PyList_GetItem(list, i), (char *)target->items + (size_t)i * item_bytes))
            return 0;
    return 1;
}

static int to_tensors(PyObject *list, void *target) {
    return read_list(list, target, sizeof(plait_tensor), to_tensor);
}

static int to_weights(PyObject *list, void *target) {
    return read_list(list, target, sizeof(stamped_weight), read_weight);
}

static int to_settings(PyObject *list, void *target) {
    return read_list(list, target, sizeof(plait_setting), read_setting);
}

int to_model(PyObject *capsule, void *target) {
    *(plait_model **)target = PyCapsule_GetPointer(capsule, model_capsule);
    return *(plait_model **)target != NULL;
}

/* ---- To Python ---- */

static PyObject *make_tuple(const void *items, int32_t count, size_t item_bytes,
                            PyObject *(*make)(const void *)) {
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++) {
        PyObject *item = make((const char *)items + (size_t)i * item_bytes);
        if (!item || PyTuple_SetItem(tuple, i, item) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

#define TUPLE_OF(items, count, make) make_tuple(items, count, sizeof *(items), make)

static PyObject *from_int32(const void *value) {
    return PyLong_FromLong(*(const int32_t *)value);
}

static PyObject *from_int64(const void *value) {
    return PyLong_FromLongLong(*(const int64_t *)value);
}

PyObject *from_layout(const void *value) {
    const plait_tensor *tensor = value;
    return Py_BuildValue("iNN", tensor->dtype, TUPLE_OF(tensor->shape, tensor->dims, from_int64),
                         TUPLE_OF(tensor->strides, tensor->dims, from_int64));
}

static PyObject *from_rank(const void *value) {
    const plait_rank_stats *rank = value;
    return Py_BuildValue("{sL ss sN sL sL sL}", "pid", (long long)rank->pid, "host", rank->host,
                         "cpus", TUPLE_OF(rank->cpus, rank->cpu_count, from_int32), "kernels_run",
                         (long long)rank->kernels_run, "bytes_sent", (long long)rank->bytes_sent,
                         "weight_bytes", (long long)rank->weight_bytes);
}

static PyObject *from_dtype(const void *value) {
    return PyUnicode_FromString(plait_dtype_name(*(const plait_dtype *)value));
}

static void destroy_model(PyObject *capsule) {
    plait_model *model = PyCapsule_GetPointer(capsule, model_capsule);
    WITHOUT_GIL(plait_model_destroy(model));
}

static PyObject *from_model(plait_model *model) {
    PyObject *capsule = PyCapsule_New(model, model_capsule, destroy_model);
    if (!capsule)
        plait_model_destroy(model);
    return capsule;
}

/* ---- The module's functions ---- */

static PyObject *option(PyObject *module, PyObject *args) {
    SCOPED_ARRAY(settings);
    const char *key;
    if (!PyArg_ParseTuple(args, "O&s", to_settings, &settings, &key))
        return NULL;
    char *value;
    plait_error error;
    if (plait_settings_read(settings.items, settings.count, key, &value, &error) != PLAIT_OK)
        return raise_error(module, &error);
    PyObject *text = PyUnicode_DecodeFSDefault(value);
    plait_free(value);
    return text;
}

static PyObject *stats(PyObject *module, PyObject *Py_UNUSED(args)) {
    plait_runtime *runtime = state_of(module)->runtime;
    plait_stats *counts;
    plait_error error;
    plait_status status;
    WITHOUT_GIL(status = plait_runtime_stats(runtime, &counts, &error));
    if (status != PLAIT_OK)
        return raise_error(module, &error);
    PyObject *result = Py_BuildValue("{sL sL sL sN}", "compiles", (long long)counts->compiles,
                                     "cache_hits", (long long)counts->cache_hits, "invalidations",
                                     (long long)counts->invalidations, "ranks",
                                     TUPLE_OF(counts->ranks, counts->rank_count, from_rank));
    plait_free(counts);
    return result;
}

static PyObject *segment(PyObject *module, PyObject *args) {
    byte_string captured;
    int strict;
    if (!PyArg_ParseTuple(args, "O&p", to_bytes, &captured, &strict))
        return NULL;
    int32_t *segments, count;
    plait_error error;
    plait_status status;
    WITHOUT_GIL(status = plait_captured_segment(captured.data, captured.bytes, strict, &segments,
                                                &count, &error));
    if (status != PLAIT_OK)
        return raise_error(module, &error);
    PyObject *result = TUPLE_OF(segments, count, from_int32);
    plait_free(segments);
    return result;
}

static PyObject *save(PyObject *module, PyObject *args) {
    SCOPED_ARRAY(weights);
    byte_string captured;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&O&y", to_bytes, &captured, to_tensors, &weights, &path))
        return NULL;
    plait_error error;
    plait_status status;
    WITHOUT_GIL(status = plait_captured_save(captured.data, captured.bytes, weights.items,
                                             weights.count, path, &error));
    return none_or_error(module, status, &error);
}

static PyObject *create(PyObject *module, PyObject *args) {
    SCOPED_ARRAY(settings);
    byte_string captured;
    if (!PyArg_ParseTuple(args, "O&O&", to_bytes, &captured, to_settings, &settings))
        return NULL;
    plait_runtime *runtime = state_of(module)->runtime;
    plait_model *model;
    plait_error error;
    plait_status status;
    WITHOUT_GIL(status = plait_model_create(runtime, captured.data, captured.bytes, settings.items,
                                            settings.count, &model, &error));
    return status == PLAIT_OK ? from_model(model) : raise_error(module, &error);
}

static PyObject *load(PyObject *module, PyObject *args) {
    SCOPED_ARRAY(settings);
    const char *path;
    if (!PyArg_ParseTuple(args, "yO&", &path, to_settings, &settings))
        return NULL;
    plait_runtime *runtime = state_of(module)->runtime;
    plait_model *model;
    plait_error error;
    plait_status status;
    WITHOUT_GIL(
        status = plait_model_load(runtime, path, settings.items, settings.count, &model, &error));
    return status == PLAIT_OK ? from_model(model) : raise_error(module, &error);
}

static PyObject *signature(PyObject *Py_UNUSED(module), PyObject *capsule) {
    plait_model *model;
    if (!to_model(capsule, &model))
        return NULL;
    const plait_model_info *info = plait_model_describe(model);
    return PyBytes_FromStringAndSize(info->signature, (Py_ssize_t)info->signature_bytes);
}

static PyObject *act_on_model(PyObject *module, PyObject *args,
                              plait_status (*act)(plait_model *, plait_error *)) {
    plait_model *model;
    if (!PyArg_ParseTuple(args, "O&", to_model, &model))
        return NULL;
    plait_error error;
    plait_status status;
    WITHOUT_GIL(status = act(model, &error));
    return none_or_error(module, status, &error);
}

static PyObject *invalidate(PyObject *module, PyObject *args) {
    return act_on_model(module, args, plait_model_invalidate);
}

static PyObject *reset(PyObject *module, PyObject *args) {
    return act_on_model(module, args, plait_model_reset);
}

static PyObject *set_weights(PyObject *module, PyObject *args) {
    SCOPED_ARRAY(weights);
    plait_model *model;
    if (!PyArg_ParseTuple(args, "O&O&", to_model, &model, to_weights, &weights))
        return NULL;
    const stamped_weight *items = weights.items;
    plait_error error;
    plait_status status = PLAIT_OK;
    WITHOUT_GIL({
        for (int32_t i = 0; i < weights.count && status == PLAIT_OK; i++)
            status = plait_model_set_weight(model, i, &items[i].tensor, items[i].identity,
                                            items[i].epoch, &error);
    });
    return none_or_error(module, status, &error);
}

static PyObject *forget_weight(PyObject *module, PyObject *args) {
    unsigned long long identity;
    if (!PyArg_ParseTuple(args, "K", &identity))
        return NULL;
    plait_runtime_forget_weight(state_of(module)->runtime, identity);
    return Py_NewRef(Py_None);
}

static PyObject *pause_calls(PyObject *module, PyObject *Py_UNUSED(args)) {
    plait_runtime *runtime = state_of(module)->runtime;
    WITHOUT_GIL(plait_runtime_pause(runtime));
    return Py_NewRef(Py_None);
}

static PyObject *resume_calls(PyObject *module, PyObject *is_child) {
    if (is_child == Py_True)
        state_of(module)->forks++;
    else
        plait_runtime_resume(state_of(module)->runtime);
    return Py_NewRef(Py_None);
}

static PyObject *share_openmp(PyObject *module, PyObject *args) {
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path))
        return NULL;
    plait_runtime *runtime = state_of(module)->runtime;
    bool found;
    WITHOUT_GIL(found = plait_runtime_share_openmp(runtime, path));
    return PyBool_FromLong(found);
}

static PyObject *prefer_huge_pages(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *address;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "O!n", &PyLong_Type, &address, &bytes))
        return NULL;
    char *data = PyLong_AsVoidPtr(address);
    size_t into_page = (uintptr_t)data % (size_t)getpagesize();
    (void)madvise(data - into_page, (size_t)bytes + into_page, MADV_HUGEPAGE);
    return Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"option", option, METH_VARARGS, NULL},
    {"stats", stats, METH_NOARGS, NULL},
    {"segment", segment, METH_VARARGS, NULL},
    {"save", save, METH_VARARGS, NULL},
    {"create", create, METH_VARARGS, NULL},
    {"load", load, METH_VARARGS, NULL},
    {"signature", signature, METH_O, NULL},
    {"reset", reset, METH_VARARGS, NULL},
    {"invalidate", invalidate, METH_VARARGS, NULL},
    {"set_weights", set_weights, METH_VARARGS, NULL},
    {"forget_weight", forget_weight, METH_VARARGS, NULL},
    {"pause", pause_calls, METH_NOARGS, NULL},
    {"resume", resume_calls, METH_O, NULL},
    {"share_openmp", share_openmp, METH_VARARGS, NULL},
    {"prefer_huge_pages", prefer_huge_pages, METH_VARARGS, NULL},
    {"caller", make_caller, METH_VARARGS, NULL},
    {0},
};

static bool add_constants(PyObject *module) {
    plait_dtype dtypes[PLAIT_DTYPE_COUNT];
    for (int i = 0; i < PLAIT_DTYPE_COUNT; i++)
        dtypes[i] = (plait_dtype)i;
    PyObject *names = TUPLE_OF(dtypes, PLAIT_DTYPE_COUNT, from_dtype);
    bool added = PyModule_AddObjectRef(module, "DTYPES", names) == 0;
    Py_XDECREF(names);
    return added && PyModule_AddStringConstant(module, "VERSION", plait_version()) == 0 &&
           PyModule_AddIntConstant(module, "MAX_DIMS", PLAIT_MAX_DIMS) == 0 &&
           PyModule_AddIntConstant(module, "UNWATCHED", PLAIT_EPOCH_UNWATCHED) == 0;
}

static bool add_operators(PyObject *module) {
    PyObject *names = PyFrozenSet_New(NULL);
    for (int32_t i = 0; names && plait_operator_name(i); i++) {
        PyObject *name = PyUnicode_FromString(plait_operator_name(i));
        if (!name || PySet_Add(names, name) != 0)
            Py_CLEAR(names);
        Py_XDECREF(name);
    }
    bool added = PyModule_AddObjectRef(module, "OPERATORS", names) == 0;
    Py_XDECREF(names);
    return added;
}

static bool add_errors(PyObject *module, module_state *state) {
    state->error = PyErr_NewExceptionWithDoc("plait.Error", "Any failure that Plait reports.",
                                             PyExc_RuntimeError, NULL);
    if (PyModule_AddObjectRef(module, "Error", state->error) != 0)
        return false;
    state->rank_error = PyErr_NewExceptionWithDoc(
        "plait.RankError", "A rank died or could not be reached.", state->error, NULL);
    if (PyModule_AddObjectRef(module, "RankError", state->rank_error) != 0)
        return false;
    state->unsplittable_error = PyErr_NewExceptionWithDoc(
        "plait._native.UnsplittableError", "A forced strategy cannot apply.", state->error, NULL);
    return PyModule_AddObjectRef(module, "UnsplittableError", state->unsplittable_error) == 0;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "plait._native",
                                     .m_size = sizeof(module_state), .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (!module || !add_constants(module) || !add_operators(module) ||
        !add_errors(module, state_of(module))) {
        Py_XDECREF(module);
        return NULL;
    }
    state_of(module)->runtime = plait_runtime_create(NULL);
    if (!state_of(module)->runtime) {
        Py_DECREF(module);
        return PyErr_NoMemory();
    }
    prepare_interrupts(state_of(module)->runtime);
    return module;
}
