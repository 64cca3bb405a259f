/* A model as a Python function, from tensors or arrays to new ones.
 *
 * While the sizes and the weights stay as they were, a call runs no Python code. That matters most
 * after a large kernel, when all code and data that it touches must come from memory. */
#include "python/native.h"

#include <string.h>

/* How often a weight that could not be watched is tried again. */
enum { CALLS_BETWEEN_RETRIES = 16 };

/* Where the Python objects of a caller are. _native.pyi says what the given ones do. */
enum {
    MODEL,
    DTYPE_CODES,
    ADDRESS_OF,
    PLAN_OUTPUT,
    WEIGHTS,
    MODULE,
    IS_MARKED,
    REGISTRY,
    NAME_DTYPE,
    NAME_SHAPE,
    NAME_STRIDE,
    NAME_GENERATION,
    /* For the latest sizes: those sizes, the outputs' layouts, and a (function, arguments) that
     * allocates each output. It is replaced whole, so that calls in other threads keep theirs. */
    SIZED,
    OBJECT_COUNT,
};
enum { SIZES, LAYOUTS, FIRST_ALLOCATION };

typedef struct caller {
    plait_model *model;
    int32_t input_count, scalar_count, weight_count, output_count;
    PyObject *objects[OBJECT_COUNT];

    /* Instances of one module class share a model, so a call with weights holds this lock. */
    PyThread_type_lock lock;
    uint32_t forks; /* as counted when the lock was made */
    uint32_t calls;
    bool is_current; /* the model has the weights that `seen` describes */
    bool has_unwatched;
    /* The registry's generation, then twice the address of each weight plus its mark. */
    uint64_t seen[];
} caller;

/* One call. The arrays are one allocation, which starts at `inputs`. */
typedef struct call {
    plait_tensor *inputs, *outputs;
    int64_t *sizes; /* the scalars, then the number of dimensions and the shape of each input */
    int32_t size_count;
    plait_arguments arguments;
} call;

/* Takes the reference, which may be NULL. */
static bool take_integer(PyObject *object, int64_t *integer) {
    bool read = object && read_integer(object, integer);
    Py_XDECREF(object);
    return read;
}

/* ---- Inputs and outputs ---- */

static bool read_array(PyObject *array, plait_tensor *tensor) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES) != 0)
        return false;
    tensor->data = view.buf;
    tensor->dims = view.ndim;
    for (int32_t d = 0; d < tensor->dims && d < PLAIT_MAX_DIMS; d++) {
        tensor->shape[d] = view.shape[d];
        tensor->strides[d] = view.strides[d] / view.itemsize;
    }
    PyBuffer_Release(&view);
    return true;
}

static bool read_address(const caller *self, PyObject *object, void **data) {
    PyObject *address = PyObject_CallFunctionObjArgs(self->objects[ADDRESS_OF], object, NULL);
    *data = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    return *data || !PyErr_Occurred();
}

/* Not by DLPack, which asks for a writable address, and so would clear the mark on a weight. */
static bool read_tensor(const caller *self, PyObject *object, plait_tensor *tensor) {
    PyObject *shape = PyObject_GetAttr(object, self->objects[NAME_SHAPE]);
    PyObject *strides =
        shape ? PyObject_CallMethodObjArgs(object, self->objects[NAME_STRIDE], NULL) : NULL;
    bool read = strides && read_layout(shape, strides, tensor);
    Py_XDECREF(shape);
    Py_XDECREF(strides);
    return read && read_address(self, object, &tensor->data);
}

static bool read_input(const caller *self, PyObject *object, plait_tensor *tensor) {
    PyObject *dtype = PyObject_GetAttr(object, self->objects[NAME_DTYPE]);
    int64_t code;
    bool known = dtype && take_integer(PyObject_GetItem(self->objects[DTYPE_CODES], dtype), &code);
    Py_XDECREF(dtype);
    if (!known)
        return false;
    tensor->dtype = (plait_dtype)code;
    return PyObject_CheckBuffer(object) ? read_array(object, tensor)
                                        : read_tensor(self, object, tensor);
}

static bool read_arguments(const caller *self, PyObject *const *args, call *made) {
    for (int32_t i = 0; i < self->scalar_count; i++)
        if (!read_integer(args[self->input_count + i], &made->sizes[made->size_count++]))
            return false;
    for (int32_t i = 0; i < self->input_count; i++) {
        plait_tensor *input = &made->inputs[i];
        if (!read_input(self, args[i], input))
            return false;
        made->sizes[made->size_count++] = input->dims;
        for (int32_t d = 0; d < input->dims && d < PLAIT_MAX_DIMS; d++)
            made->sizes[made->size_count++] = input->shape[d];
    }
    return true;
}

/* Takes the reference to `item`, which may be NULL. */
static bool put(PyObject *tuple, Py_ssize_t index, PyObject *item) {
    return item && PyTuple_SetItem(tuple, index, item) == 0;
}

static PyObject *from_words(const void *words, size_t bytes) {
    return PyBytes_FromStringAndSize(words, (Py_ssize_t)bytes);
}

static PyObject *plan_output(const caller *self, const plait_tensor *output) {
    PyObject *layout = from_layout(output);
    PyObject *plan = layout ? PyObject_CallObject(self->objects[PLAN_OUTPUT], layout) : NULL;
    Py_XDECREF(layout);
    return plan;
}

static PyObject *make_sized(const caller *self, const call *made) {
    plait_error error;
    plait_status status;
    WITHOUT_GIL(
        status = plait_model_shape_outputs(self->model, &made->arguments, made->outputs, &error));
    if (status != PLAIT_OK)
        return raise_error(self->objects[MODULE], &error);
    PyObject *sized = PyTuple_New(FIRST_ALLOCATION + self->output_count);
    bool filled =
        sized &&
        put(sized, SIZES, from_words(made->sizes, (size_t)made->size_count * sizeof(int64_t))) &&
        put(sized, LAYOUTS,
            from_words(made->outputs, (size_t)self->output_count * sizeof(plait_tensor)));
    for (int32_t i = 0; filled && i < self->output_count; i++)
        filled = put(sized, FIRST_ALLOCATION + i, plan_output(self, &made->outputs[i]));
    if (!filled)
        Py_CLEAR(sized);
    return sized;
}

/* Describes the outputs, and returns the call's SIZED. */
static PyObject *shape_outputs(caller *self, const call *made) {
    PyObject *sized = self->objects[SIZED];
    PyObject *sizes = sized ? PyTuple_GetItem(sized, SIZES) : NULL;
    size_t bytes = (size_t)made->size_count * sizeof(int64_t);
    if (sizes && PyBytes_Size(sizes) == (Py_ssize_t)bytes &&
        memcmp(PyBytes_AsString(sizes), made->sizes, bytes) == 0) {
        memcpy(made->outputs, PyBytes_AsString(PyTuple_GetItem(sized, LAYOUTS)),
               (size_t)self->output_count * sizeof(plait_tensor));
        return Py_NewRef(sized);
    }
    sized = make_sized(self, made);
    PyObject *replaced = self->objects[SIZED];
    self->objects[SIZED] = Py_XNewRef(sized);
    Py_XDECREF(replaced);
    return sized;
}

static bool allocate_output(const caller *self, PyObject *plan, PyObject *results, int32_t index,
                            plait_tensor *output) {
    PyObject *result = PyObject_Call(PyTuple_GetItem(plan, 0), PyTuple_GetItem(plan, 1), NULL);
    if (!put(results, index, result))
        return false;
    return PyObject_CheckBuffer(result) ? read_array(result, output)
                                        : read_address(self, result, &output->data);
}

static PyObject *allocate_outputs(caller *self, const call *made) {
    PyObject *sized = shape_outputs(self, made);
    PyObject *results = sized ? PyTuple_New(self->output_count) : NULL;
    for (int32_t i = 0; results && i < self->output_count; i++)
        if (!allocate_output(self, PyTuple_GetItem(sized, FIRST_ALLOCATION + i), results, i,
                             &made->outputs[i]))
            Py_CLEAR(results);
    Py_XDECREF(sized);
    return results;
}

/* ---- Weights ---- */

static void note(caller *self, int32_t index, uint64_t word) {
    if (self->seen[index] != word) {
        self->seen[index] = word;
        self->is_current = false;
    }
}

static bool observe_weights(caller *self, PyObject *const *weights) {
    int64_t generation;
    if (!take_integer(PyObject_GetAttr(self->objects[REGISTRY], self->objects[NAME_GENERATION]),
                      &generation))
        return false;
    note(self, 0, (uint64_t)generation);
    for (int32_t i = 0; i < self->weight_count; i++) {
        void *address;
        int64_t mark;
        if (!read_address(self, weights[i], &address) ||
            !take_integer(PyObject_CallFunctionObjArgs(self->objects[IS_MARKED], weights[i], NULL),
                          &mark))
            return false;
        note(self, 1 + i, 2 * (uintptr_t)address + (uint64_t)mark);
    }
    return true;
}

static bool update_weights(caller *self, PyObject *const *weights) {
    /* From the second call on, since what held a weight during the first is often gone by then. */
    bool retry = self->calls++ % CALLS_BETWEEN_RETRIES == 1 && self->has_unwatched;
    if (self->weight_count > 0 && !observe_weights(self, weights))
        return false;
    if (self->is_current && !retry)
        return true;
    self->is_current = false;
    PyObject *tensors = PyTuple_New(self->weight_count);
    if (!tensors)
        return false;
    for (int32_t i = 0; i < self->weight_count; i++)
        (void)put(tensors, i, Py_NewRef(weights[i]));
    PyObject *seen = from_words(self->seen, (size_t)(1 + self->weight_count) * sizeof(uint64_t));
    int64_t unwatched;
    if (!take_integer(
            PyObject_CallMethod(self->objects[WEIGHTS], "update", "NNi", tensors, seen, retry),
            &unwatched))
        return false;
    self->has_unwatched = unwatched != 0;
    self->is_current = true;
    return true;
}

/* ---- A call ---- */

static PyObject *run_in(caller *self, PyObject *const *args, call *made) {
    PyObject *results = read_arguments(self, args, made) ? allocate_outputs(self, made) : NULL;
    if (results && !run_model(self->objects[MODULE], self->model, &made->arguments, made->outputs))
        Py_CLEAR(results);
    return results;
}

static PyObject *run(caller *self, PyObject *const *args) {
    size_t tensors = (size_t)self->input_count + (size_t)self->output_count;
    size_t sizes = (size_t)self->scalar_count + (size_t)self->input_count * (1 + PLAIT_MAX_DIMS);
    call made = {.inputs = PyMem_Malloc(tensors * sizeof(plait_tensor) + sizes * sizeof(int64_t))};
    if (!made.inputs)
        return PyErr_NoMemory();
    made.outputs = made.inputs + self->input_count;
    made.sizes = (int64_t *)(made.inputs + tensors);
    made.arguments =
        (plait_arguments){made.inputs, self->input_count, made.sizes, self->scalar_count};
    PyObject *results = run_in(self, args, &made);
    PyMem_Free(made.inputs);
    return results;
}

/* Also for a forked child, which lacks the thread that may have held the old one. */
static bool make_lock(caller *self) {
    PyThread_type_lock lock = PyThread_allocate_lock();
    if (!lock)
        return PyErr_NoMemory() != NULL;
    if (self->lock)
        PyThread_free_lock(self->lock);
    self->lock = lock;
    self->forks = count_forks(self->objects[MODULE]);
    self->is_current = false;
    return true;
}

static PyObject *call_model(PyObject *capsule, PyObject *const *args, Py_ssize_t count) {
    caller *self = PyCapsule_GetPointer(capsule, NULL);
    int32_t first_weight = self->input_count + self->scalar_count;
    if (count != first_weight + self->weight_count) {
        plait_error error = {PLAIT_INVALID, "the model takes another number of arguments"};
        return raise_error(self->objects[MODULE], &error);
    }
    if (!self->lock)
        return run(self, args);
    if (self->forks != count_forks(self->objects[MODULE]) && !make_lock(self))
        return NULL;
    if (!PyThread_acquire_lock(self->lock, NOWAIT_LOCK))
        WITHOUT_GIL(PyThread_acquire_lock(self->lock, WAIT_LOCK));
    /* Weights come first: one that is also an input may be moved. */
    PyObject *results = update_weights(self, args + first_weight) ? run(self, args) : NULL;
    PyThread_release_lock(self->lock);
    return results;
}

/* ---- Making a caller ---- */

static void destroy_caller(PyObject *capsule) {
    caller *self = PyCapsule_GetPointer(capsule, NULL);
    for (int i = 0; i < OBJECT_COUNT; i++)
        Py_XDECREF(self->objects[i]);
    if (self->lock)
        PyThread_free_lock(self->lock);
    PyMem_Free(self);
}

static bool find_objects(caller *self) {
    static const char *const names[] = {"dtype", "shape", "stride", "generation"};
    PyObject **objects = self->objects;
    for (int i = NAME_DTYPE; i <= NAME_GENERATION; i++) {
        objects[i] = PyUnicode_InternFromString(names[i - NAME_DTYPE]);
        if (!objects[i])
            return false;
    }
    if (objects[WEIGHTS] == Py_None)
        return true;
    if (!make_lock(self))
        return false;
    objects[IS_MARKED] = PyObject_GetAttrString(objects[WEIGHTS], "is_marked");
    if (objects[IS_MARKED])
        objects[REGISTRY] = PyObject_GetAttrString(objects[WEIGHTS], "registry");
    return objects[REGISTRY] != NULL;
}

PyObject *make_caller(PyObject *module, PyObject *args) {
    static PyMethodDef definition = {"call_model", (PyCFunction)(void (*)(void))call_model,
                                     METH_FASTCALL, NULL};
    PyObject *given[MODULE + 1] = {[MODULE] = module};
    plait_model *model;
    if (!PyArg_ParseTuple(args, "OOOOO", &given[MODEL], &given[DTYPE_CODES], &given[ADDRESS_OF],
                          &given[PLAN_OUTPUT], &given[WEIGHTS]) ||
        !to_model(given[MODEL], &model))
        return NULL;
    const plait_model_info *info = plait_model_describe(model);
    int32_t weight_count = given[WEIGHTS] == Py_None ? 0 : info->weight_count;
    caller *self = PyMem_Calloc(1, sizeof *self + (size_t)(1 + weight_count) * sizeof(uint64_t));
    PyObject *capsule = self ? PyCapsule_New(self, NULL, destroy_caller) : NULL;
    if (!capsule) {
        PyMem_Free(self);
        return PyErr_NoMemory();
    }
    *self = (caller){.model = model,
                     .input_count = info->input_count,
                     .scalar_count = info->scalar_count,
                     .weight_count = weight_count,
                     .output_count = info->output_count};
    for (int i = 0; i <= MODULE; i++)
        self->objects[i] = Py_NewRef(given[i]);
    PyObject *home = find_objects(self) ? PyModule_GetNameObject(module) : NULL;
    PyObject *function = home ? PyCFunction_NewEx(&definition, capsule, home) : NULL;
    Py_XDECREF(home);
    Py_DECREF(capsule);
    return function;
}
