/* A convolution as kernels and loops see it: geometry and pointers in one flat value. */
#ifndef VOX_OPS_CONV_CONV_CUH
#define VOX_OPS_CONV_CONV_CUH

#include "tensor/view.cuh"

#ifdef __CUDACC__ /* as in view.cuh; conv.c asserts their values */
enum { VOX_FORWARD, VOX_BACKWARD_DATA, VOX_BACKWARD_FILTER };
enum { VOX_PAD_ZEROS, VOX_PAD_REPLICATE, VOX_PAD_REFLECT, VOX_PAD_CIRCULAR };
#endif

typedef struct vox_conv {
    /* A flipped filter is folded into w's pointer and strides, so this is always a correlation.
     * w's first stride steps through the filters of one group. */
    vox_view x, w, y, scale, bias, residual, frames;
    long long w_group_stride;
    /* The filter gradient's residual is indexed as w is: flipped, with this group stride. */
    long long residual_group_stride;
    int pass, batch, groups;
    int c, k; /* per group */
    int in[3], out[3], taps[3], stride[3], dilation[3], pad[3], padding[3];
    int frame_count, activation;
    double slope;
    /* The multiplier's table, or NULL. vox_conv_of gives the host's; a kernel needs a copy. */
    const unsigned char *table;
} vox_conv;

/* What is left to do of a data gradient once it is known for the padded volume (wrappers/fold.h).
 */
typedef struct vox_fold {
    vox_conv conv;
    vox_view padded; /* its element 0 is the one at x's index 0 */
    int channels_last;
} vox_fold;

enum { VOX_ZERO_SOURCE = -0x7fffffff };

/* Where position `i` of a padded axis reads from. The data lies in [first, end): `first` is 0, or
 * minus the frame count along depth. Gives VOX_ZERO_SOURCE in zero padding. Any `i` is safe. */
VOX_INLINE int vox_padded_source(int i, int first, int end, int padding) {
    if (i >= first && i < end) return i;
    if (padding == VOX_PAD_ZEROS) return VOX_ZERO_SOURCE;
    if (padding == VOX_PAD_REPLICATE || end - first == 1) return i < first ? first : end - 1;
    const unsigned size = (unsigned)end - (unsigned)first;
    const unsigned period = padding == VOX_PAD_CIRCULAR ? size : 2 * size - 2;
    const unsigned at = i < first ? period - 1 - ((unsigned)first - (unsigned)i - 1) % period
                                  : ((unsigned)i - (unsigned)first) % period;
    return first + (int)(at < size ? at : period - at);
}

#endif
