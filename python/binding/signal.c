/* Filtering along chosen axes. Planning and running release the GIL. */
#include "binding.h"

#include <unistd.h>

static const char capsule_name[] = "voxdnn.signal_plan";

/* Reads at most `room` integers, and returns how many the tuple has, or -1. */
static int read_integers(PyObject *tuple, int64_t *values, int room) {
    const int count = (int)PyTuple_Size(tuple);
    for (int i = 0; i < count && i < room; i++)
        values[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    return PyErr_Occurred() ? -1 : count;
}

/* (alignment, sizes, strides) */
static int read_array(PyObject *tuple, void *result) {
    vox_signal_array *array = result;
    PyObject *sizes, *strides;
    if (!PyArg_ParseTuple(tuple, "iOO", &array->alignment, &sizes, &strides)) return 0;
    array->rank = read_integers(sizes, array->size, VOX_SIGNAL_RANK);
    return array->rank >= 0 && read_integers(strides, array->stride, VOX_SIGNAL_RANK) >= 0;
}

static int read_kernels(PyObject *tuple, void *kernels) {
    vox_signal_array *kernel = kernels;
    return PyArg_ParseTuple(tuple, "O&|O&O&", read_array, kernel, read_array, kernel + 1,
                            read_array, kernel + 2);
}

/* All but y, from a Filtering of signal.py. */
static int read_signal(PyObject *tuple, void *result) {
    vox_signal *s = result;
    *s = vox_signal_default();
    PyObject *axes;
    int64_t numbers[3] = {0};
    int padding;
    if (!PyArg_ParseTuple(tuple, "iiiOipO&O&", &s->dtype, &s->mode, &s->extent, &axes, &padding,
                          &s->separable, read_array, &s->x, read_kernels, s->kernel))
        return 0;
    s->axis_count = read_integers(axes, numbers, 3);
    for (int m = 0; m < 3; m++) {
        s->axes[m] = (int32_t)numbers[m];
        s->padding[m] = (vox_padding)padding;
    }
    return s->axis_count >= 0;
}

static PyObject *signal_shape(PyObject *Py_UNUSED(module), PyObject *filtering) {
    vox_signal signal;
    if (!read_signal(filtering, &signal)) return NULL;
    int64_t size[VOX_SIGNAL_RANK];
    const vox_status status = vox_signal_y_size(&signal, size);
    return status == VOX_OK ? vox_py_tuple(size, signal.x.rank) : vox_py_raise(status);
}

static void destroy(PyObject *capsule) {
    vox_signal_plan_destroy(PyCapsule_GetPointer(capsule, capsule_name));
}

static PyObject *make_signal_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    vox_handle *handle;
    vox_signal signal;
    vox_options options;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", vox_py_handle, &handle, read_signal, &signal,
                          read_array, &signal.y, vox_py_options, &options))
        return NULL;
    vox_signal_plan *plan;
    PyThreadState *thread = PyEval_SaveThread();
    const vox_status status = vox_signal_plan_create(handle, &signal, &options, &plan);
    PyEval_RestoreThread(thread);
    if (status != VOX_OK) return vox_py_raise(status);
    PyObject *capsule = PyCapsule_New(plan, capsule_name, destroy);
    if (capsule)
        return Py_BuildValue("NK", capsule, (unsigned long long)vox_signal_plan_workspace(plan));
    vox_signal_plan_destroy(plan);
    return NULL;
}

/* Runs Python's signal handlers, so that Ctrl-C ends a long call. Only the main thread has any. */
static vox_status check_signals(void *thread) {
    if (gettid() != getpid()) return VOX_OK;
    PyEval_RestoreThread(thread);
    const int failed = PyErr_CheckSignals();
    PyEval_SaveThread();
    return failed ? VOX_BAD_ARGUMENT : VOX_OK; /* any failure: the handler's exception is raised */
}

static PyObject *run_signal(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule;
    void *stream;
    vox_signal_buffers b = {.struct_size = sizeof b};
    if (!PyArg_ParseTuple(arguments, "OO&O&O&O&O&|O&O&", &capsule, vox_py_address, &b.workspace,
                          vox_py_address, &stream, vox_py_address, &b.x, vox_py_address, &b.y,
                          vox_py_address, b.kernel, vox_py_address, b.kernel + 1, vox_py_address,
                          b.kernel + 2))
        return NULL;
    const vox_signal_plan *plan = PyCapsule_GetPointer(capsule, capsule_name);
    if (!plan) return NULL;
    b.workspace_size = vox_signal_plan_workspace(plan);
    PyThreadState *thread = PyEval_SaveThread();
    const vox_status status = vox_signal_run_checked(plan, &b, stream, check_signals, thread);
    PyEval_RestoreThread(thread);
    return PyErr_Occurred() ? NULL : vox_py_result(status);
}

PyMethodDef vox_py_signal_functions[] = {
    {"signal_shape", signal_shape, METH_O},
    {"make_signal_plan", make_signal_plan, METH_VARARGS},
    {"run_signal", run_signal, METH_VARARGS},
    {NULL},
};
