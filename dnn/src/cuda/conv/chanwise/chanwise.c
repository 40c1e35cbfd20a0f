/* Convolutions with one input channel per group, in all three passes.
 *
 * Blocks walk along depth and stage each plane once. "direct" variants multiply and add in
 * registers, for any type and geometry. "banded" variants put 16-bit data through tensor cores,
 * which pays for large filters. A variant's name gives a worker's tile: channels, rows, columns. */
#include <stdio.h>
#include <string.h>

#include "cuda/conv/chanwise/tiling.h"
#include "cuda/device/stage.h"

/* A row of the filter is unrolled whole, and compiling it takes time by its square. */
enum { MOST_ROW_TAPS = 512, MOST_SPAN = 4096, MOST_STRIDE = 16, MOST_TAPS = 1 << 15 };

_Static_assert(sizeof(chanwise_tiling) <= sizeof((vox_variant *)0)->choice, "a tiling is a choice");

typedef struct state {
    chanwise_arguments arguments;
    vox_problem problem;
    vox_role source;
    vox_tensor_map_shape source_map, gradient_map; /* of rank 0 if not used */
    const vox_kernel *kernel;
    vox_launch launch;
    vox_reduce reduce;
} state;

static bool refuses_geometry(vox_query *query, const vox_problem *problem) {
    const int64_t *w = problem->operand[VOX_W].size;
    if (w[1] != 1) {
        vox_refuse(query, "needs one input channel per group");
        return true;
    }
    if (problem->pass == VOX_BACKWARD_DATA &&
        vox_problem_features(problem) & VOX_FEATURE_PADDING_MODES) {
        vox_refuse(query, "needs zero padding in a data gradient; fold/chanwise takes the rest");
        return true;
    }
    for (int axis = 0; axis < 3; axis++)
        if ((w[2 + axis] - 1) * problem->dilation[axis] >= MOST_SPAN ||
            problem->pad_before[axis] >= MOST_SPAN || problem->stride[axis] > MOST_STRIDE) {
            vox_refuse(query, "needs strides up to %d, and a dilated filter and padding below %d",
                       MOST_STRIDE, MOST_SPAN);
            return true;
        }
    if (w[4] <= MOST_ROW_TAPS && w[2] * w[3] * w[4] <= MOST_TAPS &&
        w[0] / problem->groups <= MOST_TAPS)
        return false;
    vox_refuse(query,
               "needs at most %d taps along the width, %d in all, and as many filters per group",
               MOST_ROW_TAPS, MOST_TAPS);
    return true;
}

static void offer_tiling(vox_query *query, const chanwise_job *job, const chanwise_tiling *tiling) {
    chanwise_layout layout;
    vox_chanwise_lay_out(job, tiling, &layout);
    vox_variant variant = {.attributes = VOX_REPRODUCIBLE,
                           .seconds = vox_chanwise_seconds(job, tiling, &layout)};
    snprintf(variant.name, sizeof variant.name, "%s_%dx%dx%d", tiling->banded ? "banded" : "direct",
             tiling->channels, tiling->height, tiling->width);
    memcpy(variant.choice, tiling, sizeof *tiling);
    /* A band's margin follows the alignment of all samples, and orders its sums. */
    if (tiling->banded && !layout.source.pixel) variant.attributes |= VOX_ACCURACY_DEPEND_ON_BATCH;
    if (job->is_gradient) {
        const vox_partials partials = vox_chanwise_partials(job, &layout);
        variant.workspace = vox_partials_bytes(&job->problem, &partials);
        variant.attributes |= VOX_ACCURACY_DEPEND_ON_BATCH;
    }
    vox_offer(query, &variant);
}

static void offer(vox_query *query, const vox_problem *problem) {
    if (refuses_geometry(query, problem) || vox_cuda_refuses(query, 80)) return;
    chanwise_job job;
    vox_chanwise_job(vox_query_device(query), problem, &job);
    chanwise_tiling tilings[CHANWISE_MOST_TILINGS];
    const int count = vox_chanwise_search(&job, tilings);
    if (count == 0)
        vox_refuse(query, "the dilated filter does not fit registers and shared memory");
    for (int i = 0; i < count; i++) offer_tiling(query, &job, &tilings[i]);
}

static void define_job(vox_text *constants, const chanwise_job *job) {
    static const char *const names[] = {"AXIS_D", "AXIS_H", "AXIS_W"};
    for (int axis = 0; axis < 3; axis++)
        vox_define_ints(constants, names[axis], &job->axis[axis], sizeof job->axis[axis]);
    vox_define(constants, "SPACING", job->spacing);
    vox_define(constants, "MULTIPLIER", job->multiplier);
    vox_define(constants, "CHANNELS_FIRST", job->channels_first);
}

static bool has_even_taps(const vox_tensor *w) {
    for (int axis = 4, inner = 0; axis >= 2; axis--) {
        if (w->size[axis] == 1) continue;
        if (inner && w->stride[axis] != w->stride[inner] * w->size[inner]) return false;
        inner = axis;
    }
    return true;
}

static void define_tiling(vox_text *constants, const chanwise_job *job, const chanwise_tiling *t,
                          const chanwise_layout *layout) {
    vox_define(constants, "CHANNELS", t->channels);
    vox_define(constants, "TILE_H", t->height);
    vox_define(constants, "TILE_W", t->width);
    vox_define(constants, "BULK", t->bulk);
    vox_define(constants, "MOST_THREADS", layout->most_threads);
    vox_define_ints(constants, "SOURCE_FORMAT", &layout->source, sizeof layout->source);
    vox_define_ints(constants, "GRADIENT_FORMAT", &layout->gradient, sizeof layout->gradient);
    vox_append(constants, "#define OFFSET_TYPE %s\n", layout->wide_offsets ? "i64" : "int");
    vox_define(constants, "PART_TAPS", layout->part_taps);
    vox_define(constants, "SHORT_CHAINS", job->short_chains);
    if (job->is_gradient) return;
    vox_define(constants, "PART_PITCH", layout->part_pitch);
    vox_define(constants, "FILTER_PITCH", layout->filter_pitch);
    vox_define(constants, "EVEN_TAPS", has_even_taps(&job->problem.operand[VOX_W]));
    vox_define(constants, "OUT_VECTOR", layout->out_vector);
    if (t->banded) {
        vox_define(constants, "LANES", job->channels_first ? t->lanes : 0);
        vox_define(constants, "FOLDED", layout->folded);
        return;
    }
    vox_define(constants, "RESIDENT", layout->resident);

    vox_define(constants, "OUT_STRIDE_W", job->problem.operand[job->output].stride[4]);
    vox_define(constants, "RESIDUAL_STRIDE_W", job->problem.operand[VOX_RESIDUAL].stride[4]);
}

static vox_status compile(vox_plan *plan, const char *name, const vox_text *constants,
                          const vox_kernel **kernel) {
    char file[64], entry[64];
    snprintf(file, sizeof file, "cuda/conv/chanwise/%s.cu", name);
    snprintf(entry, sizeof entry, "chanwise_%s", name);
    return vox_cuda_kernel(plan, file, entry, constants, kernel);
}

static vox_status prepare(vox_plan *plan, const vox_variant *variant, void *memory) {
    static const char *const kernels[2][2] = {{"direct", "direct_gradient"},
                                              {"banded", "banded_gradient"}};
    state *s = memory;
    chanwise_job job;
    chanwise_tiling tiling;
    chanwise_layout layout;
    vox_chanwise_job(vox_plan_device(plan), vox_plan_problem(plan), &job);
    memcpy(&tiling, variant->choice, sizeof tiling);
    vox_chanwise_lay_out(&job, &tiling, &layout);
    s->problem = job.problem;
    s->arguments = layout.arguments;
    s->arguments.conv = vox_conv_of(&job.problem);
    s->source = job.source;
    if (tiling.bulk)
        s->source_map = vox_chanwise_map(&job.problem.operand[job.source], &layout.source,
                                         &layout.arguments.source);
    if (tiling.bulk && job.is_gradient)
        s->gradient_map = vox_chanwise_map(&job.problem.operand[VOX_Y], &layout.gradient,
                                           &layout.arguments.gradient);
    s->launch = (vox_launch){.grid = {(unsigned)layout.blocks},
                             .threads = (unsigned)layout.threads,
                             .shared_bytes = (unsigned)layout.shared_bytes};

    vox_text constants = {0};
    vox_define_problem(&constants, &job.problem);
    define_job(&constants, &job);
    define_tiling(&constants, &job, &tiling, &layout);
    const vox_status status =
        compile(plan, kernels[tiling.banded][job.is_gradient], &constants, &s->kernel);
    vox_text_free(&constants);
    if (status != VOX_OK || !job.is_gradient) return status;
    const vox_partials partials = vox_chanwise_partials(&job, &layout);
    s->arguments.bias_offset = partials.bias_offset;
    return vox_reduce_prepare(plan, &partials, &s->reduce);
}

static vox_status run(const vox_plan *plan, const void *memory, const vox_buffers *buffers,
                      void *stream) {
    const state *s = memory;
    chanwise_arguments arguments = s->arguments;
    vox_conv_bind(&arguments.conv, &s->problem, buffers->operand);
    arguments.sums = buffers->workspace;
    vox_status status = VOX_OK;
    if (s->source_map.rank)
        status = vox_cuda_tensor_map(plan, &s->source_map, buffers->operand[s->source],
                                     &arguments.source_map);
    if (status == VOX_OK && s->gradient_map.rank)
        status = vox_cuda_tensor_map(plan, &s->gradient_map, buffers->operand[VOX_Y],
                                     &arguments.gradient_map);
    if (status == VOX_OK) status = vox_cuda_launch(s->kernel, &s->launch, &arguments, stream);
    if (status != VOX_OK || !s->reduce.kernel) return status;
    return vox_reduce_run(&s->reduce, &arguments.conv, arguments.sums, stream);
}

const vox_algorithm vox_cuda_chanwise = {
    .struct_size = sizeof(vox_algorithm),
    .name = "chanwise",
    .passes = VOX_ALL_PACKS,
    .features = VOX_EXACT_FEATURES,
    .state_size = sizeof(state),
    .offer = offer,
    .prepare = prepare,
    .run = run,
};
