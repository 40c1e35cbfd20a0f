/* An operator's arguments. A signature has a letter for each: T for a tensor, L for a list of
 * numbers, t and l for optional ones, and n for a number. */
#ifndef VOX_PYTHON_TORCH_STACK_H
#define VOX_PYTHON_TORCH_STACK_H

#include "shim.h"

enum { VOX_ARGUMENTS = 11, VOX_RANK = 5, VOX_KEY_WORDS = 2 + VOX_ARGUMENTS * (2 + 2 * VOX_RANK) };

typedef struct vox_call {
    vox_ivalue *stack;
    const char *signature;
    vox_aten tensor[VOX_ARGUMENTS]; /* borrowed from the stack; NULL unless a defined tensor */
    void *address[VOX_ARGUMENTS];
    int32_t device_type, device_index; /* the first argument's */
    /* All of the arguments but their data. The first two words are left to the caller. Calls with
     * more than VOX_RANK axes, which are never ours, can share a key. */
    int64_t key[VOX_KEY_WORDS];
    size_t words;
} vox_call;

typedef struct vox_numbers {
    int64_t item[VOX_RANK], count; /* Only the first VOX_RANK items are kept. */
} vox_numbers;

void vox_call_read(vox_call *call, const char *signature, vox_ivalue *stack);

/* A list argument; one that is absent has no items. */
vox_numbers vox_call_numbers(const vox_call *call, int argument);

/* Fills another stack with the same arguments, in the form that `signature` gives them. */
void vox_call_copy(const vox_call *call, const char *signature, vox_ivalue *stack);

/* Releases the arguments, and leaves the results in their place. NULL is an undefined tensor. */
void vox_call_return(vox_call *call, const vox_aten *results, int count);

/* An optional that holds the value. */
vox_ivalue vox_some(vox_ivalue value);

#endif
