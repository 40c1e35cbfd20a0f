/* The CPU as a device. */
#ifndef VOX_CPU_DEVICE_H
#define VOX_CPU_DEVICE_H

#include "common/device.h"

vox_status vox_cpu_open(vox_device **device);

#endif
