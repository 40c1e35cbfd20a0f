/* The data that a trial makes and scans on its device. Both C11 and CUDA C. */
#ifndef VOX_MEASURE_DATA_CUH
#define VOX_MEASURE_DATA_CUH

#include "naive/sampling.cuh"

/* Elements of one type, side by side. */
typedef struct vox_array {
    char *data;
    long long count;
    int dtype;
} vox_array;

typedef struct vox_scan_arguments {
    vox_array array;
    unsigned long long *total;
} vox_scan_arguments;

typedef struct vox_fill {
    vox_array array;
    unsigned long long seed;
    double deviation;
    unsigned positive;
} vox_fill;

/* A normal value, by the Box-Muller transform. */
VOX_INLINE void vox_fill_element(const vox_fill *fill, long long index) {
    const unsigned long long bits = vox_random_bits(fill->seed, (unsigned long long)index);
    const float uniform = (float)((bits >> 40) + 1) / (1 << 24);
    const float angle = (float)(bits & 0xffffff) * (6.2831853f / (1 << 24));
    const double value = fill->deviation * sqrtf(-2 * logf(uniform)) * cosf(angle);
    vox_store(fill->array.data, fill->array.dtype, index,
              fill->positive ? 0.5 + fabs(value) : value);
}

VOX_INLINE int vox_is_finite_element(const vox_array *array, long long index) {
    const double value = vox_load(array->data, array->dtype, index);
    return value - value == 0;
}

#endif
