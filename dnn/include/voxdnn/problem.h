/* A problem is a plain value that describes one pass of an operator. norm.h has normalisation.
 * All passes of a convolution share one geometry:
 *
 *   y[n,k,o] = sum over c in k's group and taps t of w[k,c,t] x[n,c, o*stride + t*dilation - pad]
 *
 * The pass says which of x, w and y is computed from the other two. Each sum then goes through the
 * epilogue, and is rounded once:
 *
 *   output = activation(sum * scale[channel] + bias[channel] + residual)
 *
 * 1D and 2D problems have leading spatial axes of size 1. */
#ifndef VOXDNN_PROBLEM_H
#define VOXDNN_PROBLEM_H

#include "voxdnn/status.h"

typedef enum vox_pass {
    VOX_FORWARD,         /* y from x and w */
    VOX_BACKWARD_DATA,   /* x from y and w; also the transposed convolution */
    VOX_BACKWARD_FILTER, /* w from x and y */
    VOX_NORM_FORWARD,
    VOX_NORM_BACKWARD,
} vox_pass;

typedef enum vox_dtype { VOX_ABSENT, VOX_F16, VOX_BF16, VOX_F32, VOX_F64 } vox_dtype;
typedef enum vox_layout { VOX_NCDHW, VOX_NDHWC } vox_layout;
typedef enum vox_mode { VOX_CORRELATE, VOX_CONVOLVE /* the filter flipped */ } vox_mode;

typedef enum vox_padding {
    VOX_PAD_ZEROS,
    VOX_PAD_REPLICATE, /* a a | a b c | c c */
    VOX_PAD_REFLECT,   /* c b | a b c | b a */
    VOX_PAD_CIRCULAR,  /* b c | a b c | a b */
} vox_padding;

typedef enum vox_activation {
    VOX_IDENTITY,
    VOX_RELU, /* NaN stays NaN */
    VOX_LEAKY_RELU,
    VOX_SILU,
    VOX_GELU, /* the erf form */
} vox_activation;

/* The two inputs of a pass have one type. The output has that type too, or f32 if they have 16
 * bits. */
typedef enum vox_role {
    VOX_X, /* [n, c, depth, height, width] */
    VOX_W, /* [k, c / groups, filter depth, height, width] */
    VOX_Y, /* [n, k, output depth, height, width] */
    /* [1, the output's channels, 1, 1, 1], in the inputs' type or, if that has 16 bits, f32. The
     * filter gradient takes no scale and no activation, and its VOX_BIAS is a second output: the
     * bias gradient [1, k, 1, 1, 1], which is overwritten. */
    VOX_SCALE,
    VOX_BIAS,
    /* The output's type and sizes. It may be the output itself, which adds to what is there. */
    VOX_RESIDUAL,
    /* [n, c, f, height, width] with f <= pad_before[0]: the frames that precede x. They take the
     * place of the last f planes of that padding, and the rest pads frames and x as one volume.
     * Not for the data gradient. */
    VOX_FRAMES,
    /* A normalisation's, beside x, y, scale, bias and residual. See norm.h. */
    VOX_MEAN = 1,
    VOX_RSTD = 6,
    VOX_VARIANCE = 6,
    VOX_RUNNING_MEAN = 7,
    VOX_RUNNING_VARIANCE = 8,
    VOX_DX = 7,
    VOX_DPARAMETERS = 8,
    VOX_DRESIDUAL = 9,
    VOX_ROLES = 10
} vox_role;

/* Axes are always in the order batch, channel, depth, height, width; the strides carry the layout.
 * An input's strides may be anything, zero and negative included. An output's elements may not
 * overlap. The pointer given at run time addresses element [0, 0, 0, 0, 0]. */
typedef struct vox_tensor {
    vox_dtype dtype;   /* VOX_ABSENT: the problem has no such operand */
    int32_t alignment; /* bytes, a power of two, that the pointer is promised to be a multiple of */
    int64_t size[5];   /* each below 2^31 */
    int64_t stride[5]; /* in elements */
} vox_tensor;

typedef struct vox_multiplier vox_multiplier; /* see multiplier.h */

/* Which elements share their statistics. */
typedef enum vox_norm_kind {
    VOX_BATCH_NORM,    /* a channel, in all samples */
    VOX_INSTANCE_NORM, /* a channel of one sample */
    VOX_GROUP_NORM,    /* a group of channels of one sample */
    VOX_CHANNEL_NORM,  /* the channels of one voxel */
    VOX_RMS_NORM,      /* the same, with a mean of zero */
} vox_norm_kind;

typedef struct vox_norm {
    vox_norm_kind kind;
    int32_t frozen; /* nonzero: a batch norm whose mean and variance are given, as in inference */
    double eps;
    double momentum; /* the share of this batch in the new running statistics */
} vox_norm;

typedef struct vox_problem {
    uint32_t struct_size;
    vox_pass pass;
    int64_t groups;
    union {
        int64_t stride[3]; /* depth, height, width */
        vox_norm norm;
    };
    int64_t dilation[3];
    int64_t pad_before[3];
    int64_t pad_after[3]; /* a negative value leaves the end of x out */
    vox_padding padding[3];
    vox_mode mode;
    vox_activation activation;
    /* Nonzero: group g's filters start at g * filter_group_stride, and not where the previous
     * group's would continue. So does the filter gradient's residual. */
    int32_t has_filter_group_stride;
    int64_t filter_group_stride;
    double slope;                     /* of VOX_LEAKY_RELU below zero */
    const vox_multiplier *multiplier; /* NULL: exact products */
    vox_tensor operand[VOX_ROLES];
} vox_problem;

/* A forward pass with one group, stride and dilation 1, no padding and no operands yet. */
VOX_API vox_problem vox_problem_default(void);

/* Bytes in one element; 0 for VOX_ABSENT. */
VOX_API size_t vox_dtype_size(vox_dtype dtype);

/* A tensor with no gaps, whose pointer is promised to be 16-byte aligned. */
VOX_API vox_tensor vox_tensor_dense(vox_dtype dtype, vox_layout layout, const int64_t size[5]);

/* The product of a valid tensor's sizes. */
VOX_API int64_t vox_tensor_elements(const vox_tensor *tensor);

/* The bytes from an operand's lowest address to the end of its highest element, for a valid
 * problem. `origin`, if not NULL, receives the offset in bytes of element [0, 0, 0, 0, 0]. */
VOX_API size_t vox_operand_span(const vox_problem *problem, vox_role role, size_t *origin);

/* Works out y's sizes from a convolution's x, w and geometry. */
VOX_API vox_status vox_problem_y_size(const vox_problem *problem, int64_t size[5]);

/* Makes a transposed convolution of a problem that has its geometry, its input as y, and its filter
 * [input channels, output channels / groups, depth, height, width] as w. Sets the pass, makes x the
 * dense output, and validates. `output_padding`, which may be NULL, lengthens each axis at its end,
 * and must be less than the stride or the dilation. The epilogue applies as in the forward pass. */
VOX_API vox_status vox_problem_transpose(vox_problem *problem, const int64_t output_padding[3],
                                         vox_dtype dtype, vox_layout layout);

/* The role that the problem's pass computes. */
VOX_API vox_role vox_problem_output(const vox_problem *problem);

/* Checks every field. The message names the field and the cause. */
VOX_API vox_status vox_problem_validate(const vox_problem *problem);

/* Operations of the direct method: two for each multiply-add. */
VOX_API double vox_problem_flops(const vox_problem *problem);

/* Reads and validates a problem string, such as "c=32,k=32,in=64x64x64,filter=3x3x3,pad=1".
 * `overrides` is NULL or more keys in the same form, which replace those of `text`. */
VOX_API vox_status vox_problem_parse(const char *text, const char *overrides, vox_problem *problem);

enum { VOX_PROBLEM_TEXT = 2048 }; /* holds any problem string */

/* Writes a valid problem's string, which parses back to the same problem. Returns the full length,
 * as snprintf does. */
VOX_API size_t vox_problem_format(const vox_problem *problem, char *text, size_t capacity);

#endif
