/* Where the CUDA backend finds NVIDIA's libraries. It opens each on first use and keeps it for the
 * life of the process. It looks, in order, for a copy that the process has loaded already, in the
 * colon-separated folders of VOXDNN_LIBRARY_PATH, in the folders added here, and where the dynamic
 * linker does. */
#ifndef VOXDNN_CUDA_H
#define VOXDNN_CUDA_H

#include "voxdnn/status.h"

/* Adds a folder to look in for NVRTC, cuBLASLt and cuDNN, such as one of NVIDIA's Python wheels.
 * Call it before creating a handle. */
VOX_API vox_status vox_cuda_add_library_folder(const char *folder);

#endif
