/* Handles, and the names and numbers of options. */
#include "binding.h"

#include "voxdnn/cuda.h"

static const char capsule_name[] = "voxdnn.handle";

int vox_py_handle(PyObject *object, void *handle) {
    return (*(vox_handle **)handle = PyCapsule_GetPointer(object, capsule_name)) != NULL;
}

static void destroy(PyObject *capsule) {
    vox_handle_destroy(PyCapsule_GetPointer(capsule, capsule_name));
}

static PyObject *open_handle(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *device;
    if (!PyArg_ParseTuple(arguments, "z", &device)) return NULL;
    vox_handle *handle;
    PyThreadState *thread = PyEval_SaveThread();
    const vox_status status = vox_handle_create(device, &handle);
    PyEval_RestoreThread(thread);
    if (status != VOX_OK) return vox_py_raise(status);
    PyObject *capsule = PyCapsule_New(handle, capsule_name, destroy);
    if (!capsule) vox_handle_destroy(handle);
    return capsule;
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *capsule) {
    vox_handle *handle;
    if (!vox_py_handle(capsule, &handle)) return NULL;
    char text[16384];
    PyThreadState *thread = PyEval_SaveThread();
    vox_handle_describe(handle, text, sizeof text);
    PyEval_RestoreThread(thread);
    return PyUnicode_DecodeFSDefault(text);
}

static PyObject *add_library_folder(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *folder;
    if (!PyArg_ParseTuple(arguments, "y", &folder)) return NULL;
    return vox_py_result(vox_cuda_add_library_folder(folder));
}

static PyObject *parse_attributes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *text;
    if (!PyArg_ParseTuple(arguments, "s", &text)) return NULL;
    uint32_t attributes;
    const vox_status status = vox_attributes_parse(text, &attributes);
    return status == VOX_OK ? PyLong_FromUnsignedLong(attributes) : vox_py_raise(status);
}

static PyObject *attribute_name(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned attribute;
    if (!PyArg_ParseTuple(arguments, "I", &attribute)) return NULL;
    return Py_BuildValue("z", vox_attribute_name(attribute));
}

static PyObject *parse_bytes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *text;
    if (!PyArg_ParseTuple(arguments, "s", &text)) return NULL;
    size_t bytes;
    const vox_status status = vox_bytes_parse(text, &bytes);
    return status == VOX_OK ? PyLong_FromSize_t(bytes) : vox_py_raise(status);
}

PyMethodDef vox_py_handle_functions[] = {
    {"open_handle", open_handle, METH_VARARGS},
    {"describe", describe, METH_O},
    {"add_library_folder", add_library_folder, METH_VARARGS},
    {"parse_attributes", parse_attributes, METH_VARARGS},
    {"attribute_name", attribute_name, METH_VARARGS},
    {"parse_bytes", parse_bytes, METH_VARARGS},
    {NULL},
};
