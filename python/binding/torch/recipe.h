/* What to do for one distinct call: which tensors to make, and which plans to run on them. Python
 * writes a recipe when it first sees the call (voxdnn/torch/_recipes.py). */
#ifndef VOX_PYTHON_TORCH_RECIPE_H
#define VOX_PYTHON_TORCH_RECIPE_H

#include "../binding.h"

#include <stdatomic.h>

#include "stack.h"

/* A slot is an argument's position, or VOX_ARGUMENTS and then a new tensor's, or negative. */
enum { VOX_NEW_TENSORS = 5, VOX_SLOTS = VOX_ARGUMENTS + VOX_NEW_TENSORS };
enum { VOX_STEPS = 2, VOX_RESULTS = 4 };

typedef struct vox_new_tensor {
    vox_dtype dtype;
    int whole; /* the slot that it is a part of, from `offset` on, or none */
    int64_t offset;
    vox_numbers sizes, strides;
} vox_new_tensor;

typedef struct vox_step {
    vox_plan *plan;
    int slot[VOX_ROLES];
} vox_step;

typedef struct vox_recipe {
    PyObject *source;   /* keeps the plans alive */
    int needs_state;    /* it holds only while PyTorch's switches stay as they were */
    int tensors, steps; /* With no steps, the call is PyTorch's. */
    vox_new_tensor tensor[VOX_NEW_TENSORS];
    vox_step step[VOX_STEPS];
    int result[VOX_RESULTS];
    int summed;       /* the result that is the first argument's sum for each channel, or none */
    unsigned updated; /* a bit for each argument that is written */
    int64_t workspace;

    atomic_llong ours, theirs;     /* calls */
    atomic_bool is_valid;          /* PyTorch has accepted the call */
    _Atomic(const char *) trouble; /* why a recipe with steps has been given up */
    size_t words;
    int64_t key[VOX_KEY_WORDS];
} vox_recipe;

/* With the GIL. NULL comes with a Python exception. */
vox_recipe *vox_recipe_create(PyObject *source);

/* Makes the call's results. Returns false if it could not. */
bool vox_recipe_run(vox_recipe *recipe, const vox_call *call, vox_aten results[VOX_RESULTS]);

/* The book of all recipes needs no lock. They stay for the life of the process, as a captured CUDA
 * graph needs of its plans. */
vox_recipe *vox_book_find(const vox_call *call);
bool vox_book_is_full(void);
void vox_book_add(const vox_call *call, vox_recipe *recipe);

/* The next recipe from `*position` on, or NULL. */
vox_recipe *vox_book_next(size_t *position);

#endif
