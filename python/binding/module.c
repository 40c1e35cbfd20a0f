#include "binding.h"

PyObject *vox_py_raise(vox_status status) {
    PyObject *type = status == VOX_BAD_ARGUMENT    ? PyExc_ValueError
                     : status == VOX_OUT_OF_MEMORY ? PyExc_MemoryError
                     : status == VOX_IO_ERROR      ? PyExc_OSError
                                                   : PyExc_RuntimeError;
    return PyErr_Format(type, "%s", vox_last_error());
}

PyObject *vox_py_result(vox_status status) {
    return status == VOX_OK ? Py_NewRef(Py_None) : vox_py_raise(status);
}

PyObject *vox_py_tuple(const int64_t *values, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *value = PyLong_FromLongLong(values[i]);
        if (!value || PyTuple_SetItem(tuple, i, value) != 0) Py_CLEAR(tuple);
    }
    return tuple;
}

int vox_py_address(PyObject *number, void *address) {
    return (*(void **)address = PyLong_AsVoidPtr(number)) || !PyErr_Occurred();
}

PyMODINIT_FUNC PyInit__binding(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "voxdnn._binding"};
    PyMethodDef *const tables[] = {vox_py_handle_functions,     vox_py_problem_functions,
                                   vox_py_plan_functions,       vox_py_dlpack_functions,
                                   vox_py_multiplier_functions, vox_py_signal_functions,
                                   vox_py_torch_functions,      NULL};
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "version", vox_version()) != 0)
        Py_CLEAR(module);
    for (int i = 0; module && tables[i]; i++)
        if (PyModule_AddFunctions(module, tables[i]) != 0) Py_CLEAR(module);
    return module;
}
