/* The vocabulary of problem strings. */
#ifndef VOX_OPS_TEXT_WORDS_H
#define VOX_OPS_TEXT_WORDS_H

#include "voxdnn/problem.h"

enum { VOX_DEFAULT_ALIGNMENT = 16 };

/* Each list is indexed by its enum, and ends with NULL. */
extern const char *const vox_pass_words[];
extern const char *const vox_dtype_words[];
extern const char *const vox_layout_words[];
extern const char *const vox_mode_words[];
extern const char *const vox_padding_words[];
extern const char *const vox_activation_words[];
extern const char *const vox_norm_words[];
extern const char *const vox_norm_pass_words[];

#endif
