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

PyMODINIT_FUNC PyInit__binding(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "voxdnn._binding"};
    PyMethodDef *const tables[] = {vox_py_handle_functions, vox_py_problem_functions,
                                   vox_py_plan_functions, vox_py_dlpack_functions, NULL};
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "version", vox_version()) != 0)
        Py_CLEAR(module);
    for (int i = 0; module && tables[i]; i++)
        if (PyModule_AddFunctions(module, tables[i]) != 0) Py_CLEAR(module);
    return module;
}
