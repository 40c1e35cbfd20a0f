/* Elements are moved as unsigned integers of their size. */
#include "cuda/runtime/tensor_map.h"

#include <string.h>

#include "base/text.h"
#include "cuda/runtime/driver.h"

enum { MAP_BYTES = 128, ALIGNMENT = 16 };
static const int64_t STRIDE_BYTES_LIMIT = INT64_C(1) << 40;

/* Innermost first: with the width there, and with the channels. */
static const int AXES[2][5] = {{4, 3, 2, 1, 0}, {1, 4, 3, 2, 0}};

bool vox_tma_can_step(int element_bytes, int64_t stride, int64_t size) {
    return size <= 1 || (stride > 0 && stride < STRIDE_BYTES_LIMIT / element_bytes &&
                         stride * element_bytes % ALIGNMENT == 0);
}

void vox_tma_add_axis(vox_tensor_map_shape *shape, int64_t size, int64_t stride, int box) {
    const int axis = shape->rank++;
    shape->size[axis] = (uint64_t)size;
    shape->stride_bytes[axis] =
        size > 1 ? (uint64_t)stride * (uint64_t)shape->element_bytes : ALIGNMENT;
    shape->box[axis] = (uint32_t)box;
}

bool vox_tma_can_map(const vox_tensor *tensor, bool channels_last) {
    const int *axes = AXES[channels_last], bytes = (int)vox_dtype_size(tensor->dtype);
    if (vox_tensor_is_empty(tensor) || tensor->alignment < ALIGNMENT) return false;
    for (int i = 1; i < 5; i++)
        if (!vox_tma_can_step(bytes, tensor->stride[axes[i]], tensor->size[axes[i]])) return false;
    return tensor->size[axes[0]] == 1 || tensor->stride[axes[0]] == 1;
}

vox_tensor_map_shape vox_tma_map(const vox_tensor *tensor, bool channels_last, const int box[5]) {
    vox_tensor_map_shape shape = {.element_bytes = (int)vox_dtype_size(tensor->dtype)};
    for (int i = 0; i < 5; i++) {
        const int axis = AXES[channels_last][i];
        vox_tma_add_axis(&shape, tensor->size[axis], tensor->stride[axis], box[axis]);
    }
    return shape;
}

static int type_of(int element_bytes) {
    switch (element_bytes) {
    case 1: return VOX_CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2: return VOX_CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4: return VOX_CU_TENSOR_MAP_DATA_TYPE_UINT32;
    default: return VOX_CU_TENSOR_MAP_DATA_TYPE_UINT64;
    }
}

static int swizzle_of(int bytes) {
    switch (bytes) {
    case 32: return VOX_CU_TENSOR_MAP_SWIZZLE_32B;
    case 64: return VOX_CU_TENSOR_MAP_SWIZZLE_64B;
    case 128: return VOX_CU_TENSOR_MAP_SWIZZLE_128B;
    default: return VOX_CU_TENSOR_MAP_SWIZZLE_NONE;
    }
}

/* The driver's message does not say which rule was broken, so ours shows the whole shape. */
static vox_status fail_to_encode(int result, const vox_tensor_map_shape *shape, const void *data) {
    vox_text action = {0};
    vox_append(&action, "make a tensor map at %p of %d-byte elements, swizzle %d, pixels %u", data,
               shape->element_bytes, shape->swizzle_bytes, shape->pixels);
    for (int axis = 0; axis < shape->rank && axis < 5; axis++)
        vox_append(&action, ", [size %llu stride %llu box %u step %u]",
                   (unsigned long long)shape->size[axis],
                   (unsigned long long)shape->stride_bytes[axis], shape->box[axis],
                   shape->step[axis]);
    const vox_status status =
        vox_cu_check(result, action.failed ? "make a tensor map" : action.data);
    vox_text_free(&action);
    return status;
}

/* For Blackwell, drivers set a bit that lets TMA read past a small tensor with gaps, which then
 * faults at random. NVIDIA's release notes for driver 595.71.05 give this remedy. */
static void mend_small_map(int sm, const vox_tensor_map_shape *shape, uint64_t *encoded) {
    enum { SMALL_BYTES = 128 << 10, LARGE_TENSOR_BIT = 21 };
    if (sm < 100 || sm >= 130) return;
    double last_byte = (double)(shape->size[0] - 1) * shape->element_bytes;
    for (int axis = 1; axis < shape->rank; axis++)
        last_byte += (double)(shape->size[axis] - 1) * (double)shape->stride_bytes[axis];
    if (last_byte < SMALL_BYTES) encoded[1] &= ~(UINT64_C(1) << LARGE_TENSOR_BIT);
}

vox_status vox_cuda_tensor_map(const vox_plan *plan, const vox_tensor_map_shape *shape,
                               const void *data, void *map) {
    if (vox_plan_device(plan)->info.described)
        return vox_fail(VOX_DEVICE_ERROR, "a described device cannot run");
    _Alignas(MAP_BYTES) uint64_t encoded[MAP_BYTES / 8];
    uint32_t step[5];
    for (int axis = 0; axis < 5; axis++) step[axis] = shape->step[axis] ? shape->step[axis] : 1;
    const int type = type_of(shape->element_bytes), swizzle = swizzle_of(shape->swizzle_bytes);
    const int result =
        shape->pixels
            ? vox_cu.cuTensorMapEncodeIm2col(
                  encoded, type, (uint32_t)shape->rank, (void *)data, shape->size,
                  shape->stride_bytes + 1, shape->lower_corner, shape->upper_corner, shape->box[0],
                  shape->pixels, step, VOX_CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                  VOX_CU_TENSOR_MAP_L2_PROMOTION_L2_128B, VOX_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
            : vox_cu.cuTensorMapEncodeTiled(encoded, type, (uint32_t)shape->rank, (void *)data,
                                            shape->size, shape->stride_bytes + 1, shape->box, step,
                                            VOX_CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                            VOX_CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                            VOX_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (result != 0) return fail_to_encode(result, shape, data);
    mend_small_map(vox_plan_device(plan)->info.sm, shape, encoded);
    memcpy(map, encoded, MAP_BYTES);
    return VOX_OK;
}
