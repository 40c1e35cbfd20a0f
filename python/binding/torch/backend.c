/* The kernels that stand in for PyTorch's. Each looks its call up in the book, and follows the
 * recipe. Python is reached through two overloads of a helper operator (voxdnn/torch/_backend.py):
 * `learn` writes a missing recipe, and `pytorch` runs the kernel that ours has replaced. */
#include "recipe.h"
#include "shortcuts.h"

typedef struct aten_operator {
    const char *space, *name, *helper, *signature;
    vox_boxed_kernel kernel;
    bool (*shortcut)(const vox_call *call, vox_aten *results);
} aten_operator;

static PyObject *state_function;
static atomic_int option_blocks;
static atomic_llong unrecorded_calls;

/* What a helper operator leaves for the kernel that called it. */
static _Thread_local struct {
    vox_recipe *recipe;
    bool has_failed, was_interrupted;
    char message[4096];
} reply;

/* With the GIL. */
static void note_failure(PyObject *error) {
    PyObject *text = PyObject_Str(error);
    const char *message = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    snprintf(reply.message, sizeof reply.message, "%s",
             message ? message : "voxdnn: unknown error");
    reply.has_failed = true;
    reply.was_interrupted = PyErr_GivenExceptionMatches(error, PyExc_KeyboardInterrupt);
    Py_XDECREF(text);
    PyErr_Clear();
}

static void call_helper(const aten_operator *op, const char *overload, vox_ivalue *stack) {
    reply.has_failed = reply.was_interrupted = false;
    if (!vox_torch.call(op->helper, overload, stack, VOX_SHIM_VERSION) || reply.has_failed) return;
    snprintf(reply.message, sizeof reply.message, "voxdnn: %s failed, as PyTorch has logged",
             op->helper);
    reply.has_failed = true;
}

/* Throws a RuntimeError through the caller's frames, which must own nothing. */
static void throw_failure(const aten_operator *op) {
    reply.has_failed = false;
    if (reply.was_interrupted) PyErr_SetInterrupt();
    vox_torch.check(false, op->name, __FILE__, __LINE__, reply.message);
}

/* A positive number that stands for this thread's options and PyTorch's switches, which its C
 * interface does not show. */
static int64_t current_state(void) {
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *number = PyObject_CallNoArgs(state_function);
    const int64_t state = number ? PyLong_AsLongLong(number) : 0;
    Py_XDECREF(number);
    if (!number) {
        PyObject *type, *error, *trace;
        PyErr_Fetch(&type, &error, &trace);
        PyErr_NormalizeException(&type, &error, &trace);
        note_failure(error);
        Py_XDECREF(type);
        Py_XDECREF(error);
        Py_XDECREF(trace);
    }
    PyGILState_Release(gil);
    return state;
}

/* NULL if the book is full, or with a failure in `reply`. */
static vox_recipe *recipe_for(const aten_operator *op, vox_call *call, bool with_state) {
    if (with_state) call->key[1] = current_state();
    if (reply.has_failed) return NULL;
    vox_recipe *recipe = vox_book_find(call);
    if (!recipe && !vox_book_is_full()) {
        vox_ivalue stack[VOX_ARGUMENTS];
        vox_call_copy(call, op->signature, stack);
        reply.recipe = NULL;
        call_helper(op, "learn", stack);
        recipe = reply.recipe;
        if (recipe) vox_book_add(call, recipe);
    }
    return recipe && recipe->needs_state && !with_state ? recipe_for(op, call, true) : recipe;
}

static void leave_to_pytorch(const aten_operator *op, vox_recipe *recipe, vox_call *call,
                             int count) {
    vox_aten results[VOX_RESULTS] = {NULL};
    atomic_fetch_add(recipe ? &recipe->theirs : &unrecorded_calls, 1);
    if (recipe && recipe->is_valid && op->shortcut && op->shortcut(call, results)) {
        vox_call_return(call, results, count);
        return;
    }
    call_helper(op, "pytorch", call->stack); /* After a failure the results are undefined. */
    if (reply.has_failed) throw_failure(op);
    if (recipe) recipe->is_valid = true;
}

static void serve(const aten_operator *op, vox_ivalue *stack, int count) {
    vox_call call;
    vox_call_read(&call, op->signature, stack);
    call.key[0] = (intptr_t)op;
    vox_recipe *recipe = recipe_for(op, &call, option_blocks > 0);
    vox_aten results[VOX_RESULTS] = {NULL};
    if (reply.has_failed) {
        vox_call_return(&call, results, 0);
        throw_failure(op);
    } else if (recipe && recipe->steps && !recipe->trouble &&
               vox_recipe_run(recipe, &call, results)) {
        recipe->ours++;
        vox_call_return(&call, results, count);
    } else {
        leave_to_pytorch(op, recipe, &call, count);
    }
}

/* A kernel is not told its operator, so each operator needs a function of its own. */
#define OPERATOR(space, name, signature, shortcut)                                                 \
    static const aten_operator name;                                                               \
    static void serve_##name(vox_ivalue *stack, uint64_t Py_UNUSED(arguments), uint64_t results) { \
        serve(&(name), stack, (int)results);                                                       \
    }                                                                                              \
    static const aten_operator name = {space,     #name,        "voxdnn::serve_" #name,            \
                                       signature, serve_##name, shortcut}

OPERATOR("aten", convolution, "TTtLLLnLn", vox_pytorchs_convolution);
OPERATOR("aten", convolution_backward, "TTTlLLLnLnL", vox_pytorchs_convolution_backward);
OPERATOR("aten", native_batch_norm, "Tttttnnn", vox_pytorchs_batch_norm);
OPERATOR("aten", native_batch_norm_backward, "TTtttttnnL", NULL);
OPERATOR("aten", cudnn_batch_norm, "TTtttnnn", NULL);
OPERATOR("aten", cudnn_batch_norm_backward, "TTTttttnT", NULL);
OPERATOR("aten", native_group_norm, "Tttnnnnn", NULL);
OPERATOR("aten", native_group_norm_backward, "TTTTtnnnnL", NULL);
OPERATOR("voxdnn", instance_norm, "Tttn", NULL);
OPERATOR("voxdnn", instance_norm_backward, "TTTTttL", NULL);

static const aten_operator *const operators[] = {&convolution,
                                                 &convolution_backward,
                                                 &native_batch_norm,
                                                 &native_batch_norm_backward,
                                                 &cudnn_batch_norm,
                                                 &cudnn_batch_norm_backward,
                                                 &native_group_norm,
                                                 &native_group_norm_backward,
                                                 &instance_norm,
                                                 &instance_norm_backward,
                                                 NULL};

static PyObject *connect_torch(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *cpu, *cuda;
    PyObject *function;
    if (!PyArg_ParseTuple(arguments, "szO", &cpu, &cuda, &function)) return NULL;
    const char *missing = vox_shim_load(cpu, cuda);
    if (missing) return PyErr_Format(PyExc_RuntimeError, "voxdnn: this PyTorch lacks %s", missing);
    state_function = Py_NewRef(function);
    Py_RETURN_NONE;
}

static const char capsule_name[] = "voxdnn.kernel";

static PyObject *add_kernel(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name, *key;
    if (!PyArg_ParseTuple(arguments, "ss", &name, &key)) return NULL;
    const aten_operator *const *op = operators;
    while (*op && strcmp((*op)->name, name) != 0) op++;
    void *library = NULL;
    if (*op && !vox_torch.open_library((*op)->space, key, __FILE__, __LINE__, &library) &&
        !vox_torch.implement(library, name, (*op)->kernel, VOX_SHIM_VERSION))
        return PyCapsule_New(library, capsule_name, NULL);
    if (library) vox_torch.close_library(library);
    return PyErr_Format(PyExc_RuntimeError, "voxdnn: cannot register %s for %s", name, key);
}

static PyObject *remove_kernel(PyObject *Py_UNUSED(module), PyObject *capsule) {
    void *library = PyCapsule_GetPointer(capsule, capsule_name);
    if (!library) return NULL;
    vox_torch.close_library(library);
    Py_RETURN_NONE;
}

static PyObject *reply_recipe(PyObject *Py_UNUSED(module), PyObject *source) {
    reply.recipe = vox_recipe_create(source);
    return reply.recipe ? Py_NewRef(Py_None) : NULL;
}

static PyObject *reply_error(PyObject *Py_UNUSED(module), PyObject *error) {
    note_failure(error);
    Py_RETURN_NONE;
}

static PyObject *count_option_blocks(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int change;
    if (!PyArg_ParseTuple(arguments, "i", &change)) return NULL;
    option_blocks += change;
    Py_RETURN_NONE;
}

static PyObject *count_calls(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    PyObject *list = PyList_New(0);
    size_t position = 0;
    for (vox_recipe *recipe; list && (recipe = vox_book_next(&position));) {
        PyObject *item = Py_BuildValue("OLLz", recipe->source, (long long)recipe->ours,
                                       (long long)recipe->theirs, (const char *)recipe->trouble);
        if (!item || PyList_Append(list, item) != 0) Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list ? Py_BuildValue("NL", list, (long long)unrecorded_calls) : NULL;
}

static PyObject *forget_calls(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    size_t position = 0;
    for (vox_recipe *recipe; (recipe = vox_book_next(&position));) {
        recipe->ours = recipe->theirs = 0;
        recipe->trouble = NULL;
    }
    unrecorded_calls = 0;
    Py_RETURN_NONE;
}

PyMethodDef vox_py_torch_functions[] = {
    {"connect_torch", connect_torch, METH_VARARGS},
    {"add_kernel", add_kernel, METH_VARARGS},
    {"remove_kernel", remove_kernel, METH_O},
    {"reply_recipe", reply_recipe, METH_O},
    {"reply_error", reply_error, METH_O},
    {"count_option_blocks", count_option_blocks, METH_VARARGS},
    {"count_calls", count_calls, METH_NOARGS},
    {"forget_calls", forget_calls, METH_NOARGS},
    {NULL},
};
