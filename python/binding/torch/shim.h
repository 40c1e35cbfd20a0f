/* The part of PyTorch's stable C interface that the backend uses. It is looked up in the libraries
 * that PyTorch has loaded, so the package builds without PyTorch.
 *
 * A function that fails logs PyTorch's message and returns nonzero. `check` alone throws. */
#ifndef VOX_PYTHON_TORCH_SHIM_H
#define VOX_PYTHON_TORCH_SHIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A StableIValue: a number's bits, a tensor, a list, or an optional, which is 0 or the address of a
 * value. A value on a stack belongs to whoever is called with that stack. */
typedef uint64_t vox_ivalue;
typedef struct vox_aten_tensor *vox_aten;
typedef struct vox_aten_list *vox_list;
typedef void (*vox_boxed_kernel)(vox_ivalue *stack, uint64_t arguments, uint64_t results);

/* The version whose conventions we follow: 2.11. */
#define VOX_SHIM_VERSION (UINT64_C(2) << 56 | UINT64_C(11) << 48)

#define VOX_INTS const int64_t *, int64_t
#define VOX_GEOMETRY VOX_INTS, VOX_INTS, VOX_INTS, int32_t, VOX_INTS, int64_t

typedef int32_t (*vox_convolution_backward)(vox_aten, vox_aten, vox_aten, const int64_t **, int64_t,
                                            VOX_GEOMETRY, const int32_t *, int64_t, vox_aten *,
                                            vox_aten *, vox_aten *);

typedef struct vox_shim {
    int32_t (*open_library)(const char *space, const char *key, const char *, uint32_t, void **);
    int32_t (*close_library)(void *);
    int32_t (*implement)(void *library, const char *name, vox_boxed_kernel, uint64_t version);
    int32_t (*call)(const char *name, const char *overload, vox_ivalue *stack, uint64_t version);
    void (*check)(bool, const char *function, const char *file, uint32_t line, const char *message);

    int32_t (*cpu)(void);
    int32_t (*dtype[5])(void); /* by vox_dtype, with bytes for VOX_ABSENT */
    int32_t (*is_defined)(vox_aten, bool *);
    int32_t (*get_dtype)(vox_aten, int32_t *);
    int32_t (*get_device_type)(vox_aten, int32_t *);
    int32_t (*get_device_index)(vox_aten, int32_t *);
    int32_t (*get_rank)(vox_aten, int64_t *);
    int32_t (*get_elements)(vox_aten, int64_t *);
    int32_t (*get_sizes)(vox_aten, int64_t **);
    int32_t (*get_strides)(vox_aten, int64_t **);
    int32_t (*readable)(vox_aten, void **);
    int32_t (*writable)(vox_aten, void **);

    int32_t (*undefined)(vox_aten *);
    int32_t (*empty)(int64_t rank, const int64_t *sizes, const int64_t *strides, int32_t dtype,
                     int32_t device_type, int32_t device_index, vox_aten *);
    int32_t (*part)(vox_aten, int64_t rank, const int64_t *sizes, const int64_t *strides,
                    int64_t offset, vox_aten *);
    int32_t (*share)(vox_aten, vox_aten *);
    int32_t (*release)(vox_aten);

    int32_t (*new_list)(size_t capacity, vox_list *);
    int32_t (*list_size)(vox_list, size_t *);
    int32_t (*list_item)(vox_list, size_t, vox_ivalue *);
    int32_t (*list_append)(vox_list, vox_ivalue);
    int32_t (*delete_list)(vox_list);
    /* An optional's value lives in memory from C++'s operators new and delete. */
    void *(*allocate)(size_t);
    void (*deallocate)(void *);

    int32_t (*convolution)(vox_aten, vox_aten, vox_aten *bias, VOX_GEOMETRY, vox_aten *);
    vox_convolution_backward cpu_convolution_backward;

    /* NULL in a PyTorch without CUDA. */
    vox_convolution_backward cuda_convolution_backward;
    int32_t (*cuda_stream)(int32_t device_index, void **);
} vox_shim;

extern vox_shim vox_torch;

/* Fills vox_torch from the libraries at those paths; `cuda` may be NULL. Returns NULL, or the name
 * of the library or function that is missing. */
const char *vox_shim_load(const char *cpu, const char *cuda);

#endif
