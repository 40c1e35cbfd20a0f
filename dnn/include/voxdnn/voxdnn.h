/* voxdnn: operators for 3D networks. This header brings in their API. */
#ifndef VOXDNN_VOXDNN_H
#define VOXDNN_VOXDNN_H

#include "voxdnn/cpu.h"
#include "voxdnn/handle.h"
#include "voxdnn/measure.h"
#include "voxdnn/multiplier.h"
#include "voxdnn/norm.h"
#include "voxdnn/operator.h"
#include "voxdnn/plan.h"
#include "voxdnn/problem.h"
#include "voxdnn/signal.h"
#include "voxdnn/status.h"
#include "voxdnn/tuning.h"

#endif
