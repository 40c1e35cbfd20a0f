/* A tiny inference runtime. It plans a few layers, allocates one workspace that suits them all, and
 * runs them in turn between two activation buffers. It uses the GPU if there is one. */
#include <stdio.h>
#include <stdlib.h>

#include <voxdnn/voxdnn.h>

static const char *const network[] = {
    "c=1,k=16,in=16x32x32,filter=3x3x3,activation=relu",
    "c=16,k=16,in=14x30x30,filter=3x3x3,groups=16,activation=relu",
    "c=16,k=32,in=12x28x28,filter=2x2x2,stride=2,activation=relu",
    "c=32,k=2,in=6x14x14,filter=1x1x1",
};
enum { LAYERS = sizeof network / sizeof *network };

typedef struct layer {
    vox_plan *plan;
    void *filter;
} layer;

static void check(vox_status status) {
    if (status == VOX_OK) return;
    fprintf(stderr, "voxdnn: %s\n", vox_last_error());
    exit(1);
}

static size_t larger(size_t a, size_t b) { return a > b ? a : b; }

static void *constant_array(vox_handle *handle, size_t bytes, float value) {
    float *host = malloc(bytes);
    if (!host) exit(1);
    for (size_t i = 0; i < bytes / sizeof(float); i++) host[i] = value;
    void *memory;
    check(vox_allocate(handle, bytes, &memory));
    check(vox_copy(handle, memory, host, bytes));
    free(host);
    return memory;
}

/* Each filter takes a mean, in place of trained weights. */
static layer load_layer(vox_handle *handle, const char *text) {
    vox_problem problem;
    check(vox_problem_parse(text, "layout=ndhwc", &problem));
    vox_options options = vox_options_default();
    options.workspace_limit = 64 << 20;
    layer loaded;
    check(vox_plan_create(handle, &problem, &options, &loaded.plan));
    const vox_tensor *w = &problem.operand[VOX_W];
    loaded.filter = constant_array(handle, vox_operand_span(&problem, VOX_W, NULL),
                                   (float)w->size[0] / (float)vox_tensor_elements(w));
    printf("%-64s %s\n", text, vox_plan_info(loaded.plan)->policy);
    return loaded;
}

int main(void) {
    vox_handle *handle;
    check(vox_handle_create(NULL, &handle));

    layer layers[LAYERS];
    vox_buffers buffers = {.struct_size = sizeof buffers};
    size_t activation_bytes = 0;
    for (int i = 0; i < LAYERS; i++) {
        layers[i] = load_layer(handle, network[i]);
        const vox_problem *problem = vox_plan_problem(layers[i].plan);
        activation_bytes = larger(activation_bytes, vox_operand_span(problem, VOX_X, NULL));
        activation_bytes = larger(activation_bytes, vox_operand_span(problem, VOX_Y, NULL));
        buffers.workspace_size =
            larger(buffers.workspace_size, vox_plan_info(layers[i].plan)->workspace);
    }
    check(vox_allocate(handle, buffers.workspace_size, &buffers.workspace));
    void *activations[2] = {constant_array(handle, activation_bytes, 3),
                            constant_array(handle, activation_bytes, 0)};

    /* This loop allocates nothing and never waits, so a CUDA graph could capture it. */
    for (int i = 0; i < LAYERS; i++) {
        buffers.operand[VOX_X] = activations[i % 2];
        buffers.operand[VOX_W] = layers[i].filter;
        buffers.operand[VOX_Y] = activations[(i + 1) % 2];
        check(vox_plan_run(layers[i].plan, &buffers, NULL));
    }

    float first;
    check(vox_copy(handle, &first, buffers.operand[VOX_Y], sizeof first));
    printf("On %s, with %zu bytes of workspace, means of threes give %g\n",
           vox_handle_device(handle)->name, buffers.workspace_size, first);

    for (int i = 0; i < LAYERS; i++) {
        vox_plan_destroy(layers[i].plan);
        vox_free(handle, layers[i].filter);
    }
    vox_free(handle, activations[0]);
    vox_free(handle, activations[1]);
    vox_free(handle, buffers.workspace);
    vox_handle_destroy(handle);
    return first > 2.999F && first < 3.001F ? 0 : 1;
}
