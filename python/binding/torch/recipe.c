/* Reading a recipe from Python, and following it without Python. */
#include "recipe.h"

#define FOUR(array) &(array)[0], &(array)[1], &(array)[2], &(array)[3]

static int length_of(PyObject *tuple, int most) {
    const Py_ssize_t length = PyTuple_Size(tuple);
    if (length > most) PyErr_Format(PyExc_ValueError, "recipe: more than %d items", most);
    return PyErr_Occurred() ? -1 : (int)length;
}

static int read_numbers(PyObject *tuple, void *address) {
    vox_numbers *numbers = address;
    numbers->count = length_of(tuple, VOX_RANK);
    for (int i = 0; i < numbers->count; i++)
        numbers->item[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    return !PyErr_Occurred();
}

static int read_tensors(PyObject *tuple, void *address) {
    vox_recipe *recipe = address;
    recipe->tensors = length_of(tuple, VOX_NEW_TENSORS);
    for (int i = 0; i < recipe->tensors; i++) {
        vox_new_tensor *t = &recipe->tensor[i];
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "iO&O&iL", &t->dtype, read_numbers,
                              &t->sizes, read_numbers, &t->strides, &t->whole, &t->offset))
            return 0;
    }
    return recipe->tensors >= 0;
}

static int read_steps(PyObject *tuple, void *address) {
    vox_recipe *recipe = address;
    recipe->steps = length_of(tuple, VOX_STEPS);
    for (int i = 0; i < recipe->steps; i++) {
        int *slot = recipe->step[i].slot;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "O&(iiiiiiiiii)", vox_py_plan,
                              &recipe->step[i].plan, FOUR(slot), FOUR(slot + 4), &slot[8],
                              &slot[9]))
            return 0;
    }
    return recipe->steps >= 0;
}

vox_recipe *vox_recipe_create(PyObject *source) {
    vox_recipe *r = calloc(1, sizeof *r);
    if (!r) return (vox_recipe *)PyErr_NoMemory();
    PyObject *rows;
    if (!PyArg_ParseTuple(source, "OpO&O&(iiii)iIL", &rows, &r->needs_state, read_tensors, r,
                          read_steps, r, FOUR(r->result), &r->summed, &r->updated, &r->workspace)) {
        free(r);
        return NULL;
    }
    r->source = Py_NewRef(source);
    return r;
}

static bool make_tensor(const vox_new_tensor *t, const vox_call *call, const vox_aten *slots,
                        vox_aten *tensor) {
    const int64_t rank = t->sizes.count, *sizes = t->sizes.item, *strides = t->strides.item;
    if (t->whole >= 0)
        return !vox_torch.part(slots[t->whole], rank, sizes, strides, t->offset, tensor);
    return !vox_torch.empty(rank, sizes, strides, vox_torch.dtype[t->dtype](), call->device_type,
                            call->device_index, tensor);
}

static bool sum_each_channel(vox_aten tensor, vox_aten *sums) {
    int64_t rank;
    vox_list axes;
    vox_torch.get_rank(tensor, &rank);
    vox_torch.new_list((size_t)rank, &axes);
    for (int axis = 0; axis < rank; axis++)
        if (axis != 1) vox_torch.list_append(axes, axis);
    vox_torch.share(tensor, &tensor);
    vox_ivalue stack[4] = {(vox_ivalue)tensor, vox_some((vox_ivalue)axes)};
    if (vox_torch.call("aten::sum", "dim_IntList", stack, VOX_SHIM_VERSION)) return false;
    *sums = (vox_aten)stack[0];
    return true;
}

/* The allocator keeps a released workspace for later work on this stream alone. */
static bool run_steps(vox_recipe *recipe, const vox_call *call, void *const *addresses) {
    void *stream = NULL, *memory = NULL;
    if (call->device_type != vox_torch.cpu() && vox_torch.cuda_stream(call->device_index, &stream))
        return false;
    vox_aten workspace = NULL;
    if (recipe->workspace) {
        const vox_new_tensor bytes = {VOX_ABSENT, .whole = -1,
                                      .sizes = {{recipe->workspace + VOX_WORKSPACE_ALIGNMENT}, 1},
                                      .strides = {{1}, 1}};
        if (!make_tensor(&bytes, call, NULL, &workspace)) {
            recipe->trouble = "there was no memory for its workspace";
            return false;
        }
        vox_torch.writable(workspace, &memory);
        memory = (char *)memory + -(uintptr_t)memory % VOX_WORKSPACE_ALIGNMENT;
    }
    vox_status status = VOX_OK;
    for (const vox_step *step = recipe->step; step < recipe->step + recipe->steps && !status;
         step++) {
        vox_buffers buffers = {sizeof buffers, .workspace = memory,
                               .workspace_size = (size_t)recipe->workspace};
        for (int role = 0; role < VOX_ROLES; role++)
            if (step->slot[role] >= 0) buffers.operand[role] = addresses[step->slot[role]];
        status = vox_plan_run(step->plan, &buffers, stream);
    }
    if (status) recipe->trouble = strdup(vox_last_error()); /* A report may read it at any time. */
    if (workspace) vox_torch.release(workspace);
    return !status;
}

bool vox_recipe_run(vox_recipe *recipe, const vox_call *call, vox_aten results[VOX_RESULTS]) {
    vox_aten slots[VOX_SLOTS] = {NULL};
    void *addresses[VOX_SLOTS];
    bool ok = true;
    for (int i = 0; i < VOX_ARGUMENTS; i++) {
        addresses[i] = call->address[i];
        if (recipe->updated >> i & 1) ok &= !vox_torch.writable(call->tensor[i], &addresses[i]);
    }
    for (int i = 0, slot = VOX_ARGUMENTS; i < recipe->tensors && ok; i++, slot++)
        ok = make_tensor(&recipe->tensor[i], call, slots, &slots[slot]) &&
             !vox_torch.writable(slots[slot], &addresses[slot]);
    ok = ok && run_steps(recipe, call, addresses);
    if (ok && recipe->summed >= 0) ok = sum_each_channel(call->tensor[0], &results[recipe->summed]);
    for (int i = 0; i < VOX_RESULTS && ok; i++) {
        if (recipe->result[i] < 0) continue;
        results[i] = slots[recipe->result[i]];
        slots[recipe->result[i]] = NULL;
    }
    for (int slot = VOX_ARGUMENTS; slot < VOX_SLOTS; slot++)
        if (slots[slot]) vox_torch.release(slots[slot]);
    return ok;
}
