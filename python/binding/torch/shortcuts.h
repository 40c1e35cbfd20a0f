/* Ways to PyTorch's own kernels that need no Python, for the calls that we often leave to it. They
 * cannot tell what went wrong, so they are for calls that PyTorch has accepted before. Each returns
 * whether it made the results. */
#ifndef VOX_PYTHON_TORCH_SHORTCUTS_H
#define VOX_PYTHON_TORCH_SHORTCUTS_H

#include "stack.h"

bool vox_pytorchs_convolution(const vox_call *call, vox_aten *results);
bool vox_pytorchs_convolution_backward(const vox_call *call, vox_aten *results);
bool vox_pytorchs_batch_norm(const vox_call *call, vox_aten *results);

#endif
