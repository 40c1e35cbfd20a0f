/* A classic teaching problem in f64: 3 channels of 1024x1024 through 64 flipped 3x3 filters.
 * Prints the sum of the output, which is 122756344698240, and the time of one run.
 *
 * usage: f64_lab [cpu|cuda] */
#include <stdio.h>
#include <stdlib.h>

#include <voxdnn/voxdnn.h>

enum { C = 3, K = 64, SIDE = 1024, TAPS = 3 };

static void check(vox_status status) {
    if (status == VOX_OK) return;
    fprintf(stderr, "voxdnn: %s\n", vox_last_error());
    exit(1);
}

static double image[C][SIDE][SIDE], filter[K][C][TAPS][TAPS], plane[SIDE * SIDE];

static void fill(void) {
    for (int c = 0; c < C; c++) {
        for (int x = 0; x < SIDE; x++)
            for (int y = 0; y < SIDE; y++) image[c][x][y] = c * (x + y);
        for (int k = 0; k < K; k++)
            for (int i = 0; i < TAPS; i++)
                for (int j = 0; j < TAPS; j++) filter[k][c][i][j] = (c + k) * (i + j);
    }
}

static double checksum(vox_handle *handle, const vox_plan *plan) {
    vox_buffers buffers = {.struct_size = sizeof buffers,
                           .workspace_size = vox_plan_info(plan)->workspace};
    void **operand = buffers.operand;
    check(vox_allocate(handle, sizeof image, &operand[VOX_X]));
    check(vox_allocate(handle, sizeof filter, &operand[VOX_W]));
    check(vox_allocate(handle, K * sizeof plane, &operand[VOX_Y]));
    check(vox_allocate(handle, buffers.workspace_size, &buffers.workspace));
    check(vox_copy(handle, operand[VOX_X], image, sizeof image));
    check(vox_copy(handle, operand[VOX_W], filter, sizeof filter));
    check(vox_plan_run(plan, &buffers, NULL));
    double sum = 0;
    for (int k = 0; k < K; k++) {
        check(vox_copy(handle, plane, (char *)operand[VOX_Y] + k * sizeof plane, sizeof plane));
        for (int i = 0; i < SIDE * SIDE; i++) sum += plane[i];
    }
    for (int role = VOX_X; role <= VOX_Y; role++) vox_free(handle, operand[role]);
    vox_free(handle, buffers.workspace);
    return sum;
}

int main(int argc, char **argv) {
    vox_handle *handle;
    vox_problem problem;
    vox_plan *plan;
    check(vox_handle_create(argc > 1 ? argv[1] : NULL, &handle));
    check(vox_problem_parse("c=3,k=64,in=1024x1024,filter=3x3,pad=1,mode=convolve,dtype=f64", NULL,
                            &problem));
    check(vox_plan_create(handle, &problem, NULL, &plan));
    fill();
    const double sum = checksum(handle, plan);
    printf("%.0f\n", sum);

    vox_trial *trial;
    double seconds;
    check(vox_trial_create(handle, &problem, 1, &trial));
    check(vox_trial_time(trial, plan, 0, &seconds));
    printf("%.0f us with %s on %s\n", seconds * 1e6, vox_plan_info(plan)->policy,
           vox_handle_device(handle)->name);
    vox_trial_destroy(trial);
    vox_plan_destroy(plan);
    vox_handle_destroy(handle);
    return sum != 122756344698240.0;
}
