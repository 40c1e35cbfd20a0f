#include "tensor/tensor.h"

_Static_assert(VOX_ABSENT == 0 && VOX_F16 == 1 && VOX_BF16 == 2 && VOX_F32 == 3 && VOX_F64 == 4,
               "view.cuh repeats vox_dtype");
_Static_assert(VOX_IDENTITY == 0 && VOX_RELU == 1 && VOX_LEAKY_RELU == 2 && VOX_SILU == 3 &&
                   VOX_GELU == 4,
               "view.cuh repeats vox_activation");

size_t vox_dtype_size(vox_dtype dtype) {
    switch (dtype) {
    case VOX_F16:
    case VOX_BF16: return 2;
    case VOX_F32: return 4;
    case VOX_F64: return 8;
    default: return 0;
    }
}

vox_tensor vox_tensor_dense(vox_dtype dtype, vox_layout layout, const int64_t size[5]) {
    static const int inner_first[2][5] = {{4, 3, 2, 1, 0}, {1, 4, 3, 2, 0}};
    if (!size) return (vox_tensor){VOX_ABSENT};
    vox_tensor tensor = {.dtype = dtype, .alignment = 16};
    int64_t stride = 1;
    for (int i = 0; i < 5; i++) {
        const int axis = inner_first[layout == VOX_NDHWC][i];
        tensor.size[axis] = size[axis];
        tensor.stride[axis] = stride;
        /* Validation reports sizes that overflow. */
        if (__builtin_mul_overflow(stride, vox_max(size[axis], 1), &stride)) stride = INT64_MAX;
    }
    return tensor;
}

int64_t vox_tensor_elements(const vox_tensor *tensor) {
    if (!tensor) return 0;
    uint64_t product = 1; /* an empty tensor's other sizes may wrap */
    for (int axis = 0; axis < 5; axis++) product *= (uint64_t)tensor->size[axis];
    return (int64_t)product;
}

bool vox_tensor_is_dense(const vox_tensor *tensor, vox_layout layout) {
    const vox_tensor dense = vox_tensor_dense(tensor->dtype, layout, tensor->size);
    for (int axis = 0; axis < 5; axis++)
        if (tensor->size[axis] > 1 && tensor->stride[axis] != dense.stride[axis]) return false;
    return true;
}

int vox_tensor_vector(const vox_tensor *tensor, int axis) {
    if (tensor->stride[axis] != 1 || tensor->dtype == VOX_ABSENT) return 1;
    int64_t bytes = vox_min(tensor->alignment, 16);
    for (int other = 0; other < 5; other++)
        if (other != axis && tensor->size[other] > 1)
            bytes = vox_min(bytes, vox_alignment_after(tensor, tensor->stride[other]));
    return (int)(bytes / (int64_t)vox_dtype_size(tensor->dtype));
}

int32_t vox_alignment_after(const vox_tensor *tensor, int64_t elements) {
    const uint64_t bits =
        (uint64_t)elements * vox_dtype_size(tensor->dtype) | (uint64_t)tensor->alignment;
    return (int32_t)(bits & -bits);
}
