/* Listing a pack, and making, running and measuring plans. Each releases the GIL. */
#include "binding.h"

static const char capsule_name[] = "voxdnn.plan";

int vox_py_plan(PyObject *object, void *plan) {
    return (*(vox_plan **)plan = PyCapsule_GetPointer(object, capsule_name)) != NULL;
}

int vox_py_options(PyObject *object, void *options) {
    vox_options *o = options;
    *o = vox_options_default();
    unsigned long long limit = 0;
    const int parsed = PyArg_ParseTuple(object, "iIIIKzLpf", &o->strategy, &o->require, &o->forbid,
                                        &o->allow, &limit, &o->policy, &o->shared_batch,
                                        &o->batch_invariant, &o->profile_seconds);
    o->workspace_limit = (size_t)limit;
    return parsed;
}

static void destroy(PyObject *capsule) {
    vox_plan_destroy(PyCapsule_GetPointer(capsule, capsule_name));
}

typedef struct request {
    vox_handle *handle;
    const vox_problem *problem;
    vox_options options;
} request;

static int read_request(PyObject *arguments, request *r) {
    return PyArg_ParseTuple(arguments, "O&O&O&", vox_py_handle, &r->handle, vox_py_problem,
                            &r->problem, vox_py_options, &r->options);
}

static PyObject *list_pack(const vox_operator *op, const vox_algo_info *chosen) {
    PyObject *list = PyList_New(0);
    const vox_algo_info *info;
    for (size_t i = 0; list && (info = vox_operator_algo(op, i)); i++) {
        const int is_chosen = chosen && strcmp(chosen->name, info->name) == 0;
        if (is_chosen) info = chosen;
        PyObject *item =
            Py_BuildValue("szziIKd", info->name, info->policy, info->reason, is_chosen,
                          info->attributes, (unsigned long long)info->workspace, info->seconds);
        if (!item || PyList_Append(list, item) != 0) Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

static PyObject *algorithms(PyObject *Py_UNUSED(module), PyObject *arguments) {
    request r;
    if (!read_request(arguments, &r)) return NULL;
    vox_operator *op = NULL;
    const vox_algo_info *chosen = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const vox_status status = vox_operator_create(r.handle, r.problem, &r.options, &op);
    if (status == VOX_OK && vox_operator_choose(op, &chosen) != VOX_OK) chosen = NULL;
    PyEval_RestoreThread(thread);
    if (status != VOX_OK) return vox_py_raise(status);
    PyObject *list = list_pack(op, chosen);
    vox_operator_destroy(op);
    return list;
}

static PyObject *make_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    request r;
    if (!read_request(arguments, &r)) return NULL;
    vox_plan *plan;
    PyThreadState *thread = PyEval_SaveThread();
    const vox_status status = vox_plan_create(r.handle, r.problem, &r.options, &plan);
    PyEval_RestoreThread(thread);
    if (status != VOX_OK) return vox_py_raise(status);
    const vox_algo_info *info = vox_plan_info(plan);
    PyObject *capsule = PyCapsule_New(plan, capsule_name, destroy);
    if (capsule)
        return Py_BuildValue("NKd", capsule, (unsigned long long)info->workspace, info->seconds);
    vox_plan_destroy(plan);
    return NULL;
}

static PyObject *policy_of(PyObject *Py_UNUSED(module), PyObject *capsule) {
    vox_plan *plan;
    return vox_py_plan(capsule, &plan) ? PyUnicode_FromString(vox_plan_info(plan)->policy) : NULL;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    vox_plan *plan;
    PyObject *addresses;
    void *stream;
    vox_buffers buffers = {.struct_size = sizeof buffers};
    if (!PyArg_ParseTuple(arguments, "O&O!O&O&", vox_py_plan, &plan, &PyList_Type, &addresses,
                          vox_py_address, &buffers.workspace, vox_py_address, &stream))
        return NULL;
    for (Py_ssize_t role = 0; role < PyList_Size(addresses) && role < VOX_ROLES; role++)
        if (!vox_py_address(PyList_GetItem(addresses, role), &buffers.operand[role])) return NULL;
    buffers.workspace_size = vox_plan_info(plan)->workspace;
    PyThreadState *thread = PyEval_SaveThread();
    const vox_status status = vox_plan_run(plan, &buffers, stream);
    PyEval_RestoreThread(thread);
    return vox_py_result(status);
}

static PyObject *measure(PyObject *Py_UNUSED(module), PyObject *arguments) {
    vox_handle *handle;
    vox_plan *plan;
    if (!PyArg_ParseTuple(arguments, "O&O&", vox_py_handle, &handle, vox_py_plan, &plan))
        return NULL;
    vox_trial *trial = NULL;
    vox_verdict verdict = {.struct_size = sizeof verdict};
    double seconds = 0;
    PyThreadState *thread = PyEval_SaveThread();
    vox_status status = vox_trial_create(handle, vox_plan_problem(plan), 1, &trial);
    if (status == VOX_OK) status = vox_trial_verify(trial, plan, &verdict);
    if (status == VOX_OK) status = vox_trial_time(trial, plan, 0, &seconds);
    vox_trial_destroy(trial);
    PyEval_RestoreThread(thread);
    if (status != VOX_OK) return vox_py_raise(status);
    return Py_BuildValue("ddN", seconds, verdict.error, PyBool_FromLong(verdict.passed));
}

PyMethodDef vox_py_plan_functions[] = {
    {"algorithms", algorithms, METH_VARARGS}, {"make_plan", make_plan, METH_VARARGS},
    {"policy_of", policy_of, METH_O},         {"run", run, METH_VARARGS},
    {"measure", measure, METH_VARARGS},       {NULL},
};
