/* What the files of plait._native share. Every function here needs the GIL, and one that fails has
 * set an exception. */
#ifndef PLAIT_PYTHON_NATIVE_H
#define PLAIT_PYTHON_NATIVE_H

#include <Python.h>

#include "plait.h"

#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *saved_ = PyEval_SaveThread();                                               \
        statement;                                                                                 \
        PyEval_RestoreThread(saved_);                                                              \
    } while (0)

/* Returns NULL. */
PyObject *raise_error(PyObject *module, const plait_error *error);

/* Differs in a forked child. */
uint32_t count_forks(PyObject *module);

/* These two are converters for PyArg_ParseTuple. The model belongs to the capsule. */
int read_integer(PyObject *object, void *integer);
int to_model(PyObject *capsule, void *target);

/* Fills in `dims`, `shape` and `strides` from two tuples. */
bool read_layout(PyObject *shape, PyObject *strides, plait_tensor *tensor);

/* (dtype, shape, strides) of a plait_tensor. */
PyObject *from_layout(const void *value);

/* Has Ctrl-C interrupt the calls that run_model makes. */
void prepare_interrupts(plait_runtime *runtime);
/* plait_model_run, without the GIL. */
bool run_model(PyObject *module, plait_model *model, const plait_arguments *arguments,
               const plait_tensor *outputs);

/* The module's function `caller`. */
PyObject *make_caller(PyObject *module, PyObject *args);

#endif
