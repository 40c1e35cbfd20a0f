/* Problems, from their fields or from a string. */
#include "binding.h"

#define THREE(array) &(array)[0], &(array)[1], &(array)[2]
#define FIVE(array) THREE(array), &(array)[3], &(array)[4]

static const char capsule_name[] = "voxdnn.problem";

int vox_py_problem(PyObject *object, void *problem) {
    return (*(const vox_problem **)problem = PyCapsule_GetPointer(object, capsule_name)) != NULL;
}

static void destroy(PyObject *capsule) { PyMem_Free(PyCapsule_GetPointer(capsule, capsule_name)); }

static PyObject *wrap(const vox_problem *problem) {
    vox_problem *copy = PyMem_Malloc(sizeof *copy);
    if (!copy) return PyErr_NoMemory();
    *copy = *problem;
    PyObject *capsule = PyCapsule_New(copy, capsule_name, destroy);
    if (!capsule) PyMem_Free(copy);
    return capsule;
}

/* A tuple, by role, of None or (dtype, alignment, sizes, strides). */
static int read_operands(PyObject *tuple, void *operands) {
    const Py_ssize_t count = PyTuple_Size(tuple);
    for (Py_ssize_t role = 0; role < count && role < VOX_ROLES; role++) {
        vox_tensor *tensor = (vox_tensor *)operands + role;
        PyObject *item = PyTuple_GetItem(tuple, role);
        if (item != Py_None &&
            !PyArg_ParseTuple(item, "ii(LLLLL)(LLLLL)", &tensor->dtype, &tensor->alignment,
                              FIVE(tensor->size), FIVE(tensor->stride)))
            return 0;
    }
    return count >= 0;
}

static PyObject *make_problem(PyObject *Py_UNUSED(module), PyObject *arguments) {
    vox_problem p = vox_problem_default();
    if (!PyArg_ParseTuple(arguments, "i((LLL)(LLL)(LLL)(LLL)(iii)L)idO&O&", &p.pass,
                          THREE(p.stride), THREE(p.dilation), THREE(p.pad_before),
                          THREE(p.pad_after), THREE(p.padding), &p.groups, &p.activation, &p.slope,
                          vox_py_multiplier, &p.multiplier, read_operands, p.operand))
        return NULL;
    return wrap(&p);
}

static PyObject *make_norm_problem(PyObject *Py_UNUSED(module), PyObject *arguments) {
    vox_problem p = vox_norm_problem(VOX_NORM_FORWARD, VOX_BATCH_NORM, NULL, 1);
    int backward;
    if (!PyArg_ParseTuple(arguments, "(iLdidppd)O&", &p.norm.kind, &p.groups, &p.norm.eps,
                          &p.activation, &p.slope, &backward, &p.norm.frozen, &p.norm.momentum,
                          read_operands, p.operand))
        return NULL;
    if (backward) p.pass = VOX_NORM_BACKWARD;
    return wrap(&p);
}

static PyObject *format_problem(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const vox_problem *problem;
    if (!vox_py_problem(capsule, &problem)) return NULL;
    const vox_status status = vox_problem_validate(problem);
    if (status != VOX_OK) return vox_py_raise(status);
    char text[VOX_PROBLEM_TEXT];
    vox_problem_format(problem, text, sizeof text);
    return PyUnicode_FromString(text);
}

static PyObject *parse_problem(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *text;
    if (!PyArg_ParseTuple(arguments, "s", &text)) return NULL;
    vox_problem problem;
    const vox_status status = vox_problem_parse(text, NULL, &problem);
    return status == VOX_OK ? wrap(&problem) : vox_py_raise(status);
}

PyMethodDef vox_py_problem_functions[] = {
    {"make_problem", make_problem, METH_VARARGS},
    {"make_norm_problem", make_norm_problem, METH_VARARGS},
    {"format_problem", format_problem, METH_O},
    {"parse_problem", parse_problem, METH_VARARGS},
    {NULL},
};
