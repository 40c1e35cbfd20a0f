#include "cuda/device/constants.h"

void vox_define_problem(vox_text *constants, const vox_problem *problem) {
    const vox_tensor *operand = problem->operand;
    vox_define(constants, "PASS", problem->pass);
    vox_define(constants, "IN_DTYPE", vox_input_dtype(problem));
    vox_define(constants, "OUT_DTYPE", operand[vox_problem_output(problem)].dtype);
    vox_define(constants, "SCALE_DTYPE", operand[VOX_SCALE].dtype);
    vox_define(constants, "BIAS_DTYPE", operand[VOX_BIAS].dtype);
    vox_define(constants, "HAS_RESIDUAL", operand[VOX_RESIDUAL].dtype != VOX_ABSENT);
    vox_define(constants, "HAS_FRAMES", operand[VOX_FRAMES].dtype != VOX_ABSENT);
    vox_define(constants, "ACTIVATION", problem->activation);
    vox_define(constants, "PADDING_D", problem->padding[0]);
    vox_define(constants, "PADDING_H", problem->padding[1]);
    vox_define(constants, "PADDING_W", problem->padding[2]);
}
