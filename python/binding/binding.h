/* voxdnn._binding: the public C API as Python functions, typed in _binding.pyi. The library's
 * objects travel in capsules, and addresses as integers. */
#ifndef VOX_PYTHON_BINDING_H
#define VOX_PYTHON_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "voxdnn/voxdnn.h"

/* Raises the library's latest error as the exception for `status`, and returns NULL. */
PyObject *vox_py_raise(vox_status status);

/* None, or what vox_py_raise gives. */
PyObject *vox_py_result(vox_status status);

/* A tuple of integers. */
PyObject *vox_py_tuple(const int64_t *values, int count);

/* Converters for "O&": to void *, vox_handle *, const vox_problem *, vox_plan *, vox_options and
 * const vox_multiplier *, which None leaves as it is. */
int vox_py_address(PyObject *number, void *address);
int vox_py_handle(PyObject *object, void *handle);
int vox_py_problem(PyObject *object, void *problem);
int vox_py_plan(PyObject *object, void *plan);
int vox_py_options(PyObject *object, void *options);
int vox_py_multiplier(PyObject *name, void *multiplier);

/* Each file's functions. module.c adds them all. */
extern PyMethodDef vox_py_handle_functions[], vox_py_problem_functions[], vox_py_plan_functions[],
    vox_py_dlpack_functions[], vox_py_multiplier_functions[], vox_py_signal_functions[],
    vox_py_torch_functions[];

#endif
