#include "ops/text/words.h"

const char *const vox_pass_words[] = {"fwd", "bwd_data", "bwd_filter", NULL};
const char *const vox_dtype_words[] = {"no", "f16", "bf16", "f32", "f64", NULL};
const char *const vox_layout_words[] = {"ncdhw", "ndhwc", "nchw", "nhwc", NULL};
const char *const vox_mode_words[] = {"correlate", "convolve", NULL};
const char *const vox_padding_words[] = {"zeros", "replicate", "reflect", "circular", NULL};
const char *const vox_activation_words[] = {"identity", "relu", "leaky_relu", "silu", "gelu", NULL};
const char *const vox_norm_words[] = {"batch", "instance", "group", "channel", "rms", NULL};
const char *const vox_norm_pass_words[] = {"fwd", "bwd", NULL};
