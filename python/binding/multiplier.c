/* Multiplier tables. The library keeps each for good, so they travel by name. */
#include "binding.h"

int vox_py_multiplier(PyObject *name, void *multiplier) {
    if (name == Py_None) return 1;
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    if (!text) return 0;
    const vox_status status = vox_multiplier_find(text, multiplier);
    if (status != VOX_OK) vox_py_raise(status);
    return status == VOX_OK;
}

static PyObject *name_and_bits(vox_status status, const vox_multiplier *multiplier) {
    if (status != VOX_OK) return vox_py_raise(status);
    return Py_BuildValue("si", vox_multiplier_name(multiplier), vox_multiplier_bits(multiplier));
}

static PyObject *generate_multiplier(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int design, bits;
    if (!PyArg_ParseTuple(arguments, "ii", &design, &bits)) return NULL;
    const vox_multiplier *made = NULL;
    const vox_status status = vox_multiplier_generate((vox_multiplier_design)design, bits, &made);
    return name_and_bits(status, made);
}

/* After an exception it gives 0, which the library refuses. */
static float call_product(float a, float b, void *function) {
    PyObject *result = PyErr_Occurred() ? NULL : PyObject_CallFunction(function, "ff", a, b);
    const double product = result ? PyFloat_AsDouble(result) : 0;
    Py_XDECREF(result);
    return (float)product;
}

static PyObject *tabulate_multiplier(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *function;
    int bits;
    if (!PyArg_ParseTuple(arguments, "Oi", &function, &bits)) return NULL;
    const vox_multiplier *made = NULL;
    const vox_status status = vox_multiplier_from_function(bits, call_product, function, &made);
    return PyErr_Occurred() ? NULL : name_and_bits(status, made);
}

static PyObject *read_multiplier(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "y#", &bytes, &size)) return NULL;
    const vox_multiplier *made = NULL;
    const vox_status status = vox_multiplier_from_bytes(bytes, (size_t)size, &made);
    return name_and_bits(status, made);
}

static PyObject *load_multiplier(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    if (!PyArg_ParseTuple(arguments, "y", &path)) return NULL;
    const vox_multiplier *made = NULL;
    const vox_status status = vox_multiplier_load(path, &made);
    return name_and_bits(status, made);
}

static PyObject *multiplier_bytes(PyObject *Py_UNUSED(module), PyObject *name) {
    const vox_multiplier *multiplier = NULL;
    if (!vox_py_multiplier(name, &multiplier)) return NULL;
    const size_t size = vox_multiplier_to_bytes(multiplier, NULL, 0);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (bytes) vox_multiplier_to_bytes(multiplier, PyBytes_AsString(bytes), size);
    return bytes;
}

static PyObject *multiply(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const vox_multiplier *multiplier = NULL;
    float a, b;
    if (!PyArg_ParseTuple(arguments, "O&ff", vox_py_multiplier, &multiplier, &a, &b)) return NULL;
    return PyFloat_FromDouble(vox_multiplier_product(multiplier, a, b));
}

PyMethodDef vox_py_multiplier_functions[] = {
    {"generate_multiplier", generate_multiplier, METH_VARARGS},
    {"tabulate_multiplier", tabulate_multiplier, METH_VARARGS},
    {"read_multiplier", read_multiplier, METH_VARARGS},
    {"load_multiplier", load_multiplier, METH_VARARGS},
    {"multiplier_bytes", multiplier_bytes, METH_O},
    {"multiply", multiply, METH_VARARGS},
    {NULL},
};
