/* What comparing any operator's outputs with its reference needs. Both C11 and CUDA C. */
#ifndef VOX_NAIVE_SAMPLING_CUH
#define VOX_NAIVE_SAMPLING_CUH

#include "tensor/values.cuh"

typedef struct vox_comparison {
    double expected, actual;
    double magnitude; /* of the sum's terms, times the channel's scale */
} vox_comparison;

/* Output number `index` of SplitMix64. */
VOX_INLINE unsigned long long vox_random_bits(unsigned long long seed, unsigned long long index) {
    unsigned long long z = seed + (index + 1) * 0x9e3779b97f4a7c15ULL;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
    return z ^ z >> 31;
}

/* An index that lies within four of either end one time in two. */
VOX_INLINE int vox_edge_heavy_index(unsigned long long bits, int size) {
    const int inward = (int)(bits >> 2 & 3) % size;
    if (bits & 1) return (int)((bits >> 8) % (unsigned)size);
    return bits & 2 ? inward : size - 1 - inward;
}

#endif
