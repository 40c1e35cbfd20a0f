/* The emulator reports each kind of mistake. That it computes what a GPU does is shown by the
 * harness, which passes on both. */
#include "cuda/runtime/device.h"
#include "cuda/runtime/kernel.h"
#include "support/test.h"

enum { WORDS = 128, NAN_BITS = -1 };

typedef struct sample {
    const char *body;
    const char *fault; /* NULL: it runs, and leaves `first` in data[0] */
    int first;
} sample;

/* Each body has 128 threads, `data[i] == i`, and 4096 bytes of shared memory at `s` or `shared`. */
static const sample samples[] = {
    {"shared[t] = t; __syncthreads(); data[t] = shared[127 - t];", NULL, 127},
    {"data[t] = shared[t];", NULL, NAN_BITS},
    {"__shared__ int fixed[256]; fixed[t] = 0; data[t] = fixed[t + 128];", NULL, NAN_BITS},
    {"data[t] = __shfl_xor_sync(~0u, t, 5) + __syncthreads_count(t < 9);", NULL, 14},
    {"copy_async<4>(s + 4 * t, data + 7, 4); copy_commit(); copy_wait<0>(); *data = *shared;", NULL,
     7},
    {"copy_async<4>(s + 4 * t, data + 7, 4); copy_commit(); copy_wait<1>(); *data = *shared;", NULL,
     NAN_BITS},
    {"if (t) return; mbarrier_init(s + 16, 1); copy_async<4>(s, data + 4, 4);"
     "mbarrier_arrive_after_copies(s + 16); mbarrier_wait(s + 16, 0); *data = *shared;",
     NULL, 4},
    {"ONES; fence_async_proxy(); PRODUCT; wgmma_wait<0>(); data[t] = d[0];", NULL, 16},
    {"ONES; fence_async_proxy(); PRODUCT; data[t] = d[0];", NULL, 0},
    {"ONES; PRODUCT; wgmma_wait<0>(); data[t] = isnan(d[0]);", NULL, 1},
    {"data[t + 1] = 0;", "outside every allocation"},
    {"shared[1024] = 0;", "outside the 4096 of shared memory"},
    {"*data = ((uint4 *)(data + 1))->x;", "misaligned"},
    {"u32 r[4]; load_matrices<false>(r, s + 8);", "not a multiple of 16"},
    {"barrier_sync(1 + t / 64, 128);", "deadlock"},
    {"if (t) return; mbarrier_init(s, 2); mbarrier_arrive(s); mbarrier_wait(s, 0);", "deadlock"},
};

static const char frame[] =
    "#define IN_DTYPE 2\n#include \"cuda/device/ptx.cuh\"\n"
    "#define ONES for (int i = t; i < 1024; i += 128) shared[i] = 0x3f803f80; __syncthreads()\n"
    "#define PRODUCT float d[4] = {}; const u64 m = matrix_descriptor(s, 128, 256, 0);"
    " wgmma_fence(); wgmma<8>(d, m, m); wgmma_commit()\n"
    "extern \"C\" __global__ void sample(int *data) {"
    " const u32 s = dynamic_shared(), t = threadIdx.x; int *shared = (int *)shared_pointer(s);";

static vox_status run_sample(vox_device *device, const char *body, int *words) {
    vox_text source = {0};
    vox_kernel *kernel;
    void *data;
    vox_append(&source, "%s\n%s\n}", frame, body);
    ASSERT_OK(device->backend->enter(device));
    ASSERT_OK(vox_kernel_create(device, "ops/conv/conv.cuh", "sample", source.data, &kernel));
    ASSERT_OK(device->backend->allocate(device, sizeof(int[WORDS]), &data));
    ASSERT_OK(device->backend->copy(device, data, words, sizeof(int[WORDS])));
    const vox_launch launch = {.threads = WORDS, .shared_bytes = 4096};
    const vox_status status = vox_cuda_launch(kernel, &launch, &data, NULL);
    ASSERT_OK(device->backend->copy(device, words, data, sizeof(int[WORDS])));
    device->backend->free(device, data);
    vox_kernel_destroy(kernel);
    device->backend->leave(device);
    vox_text_free(&source);
    return status;
}

START_TEST(shows_the_mistake) {
    const sample *given = &samples[_i];
    vox_device *device;
    int words[WORDS];
    for (int i = 0; i < WORDS; i++) words[i] = i;
    ASSERT_OK(vox_cuda_open("cuda", &device));
    ck_assert_str_eq(device->info.name, "emulated sm_90");
    if (given->fault) {
        ASSERT_FAILS(run_sample(device, given->body, words), VOX_DEVICE_ERROR, given->fault);
    } else {
        ASSERT_OK(run_sample(device, given->body, words));
        ck_assert_int_eq(words[0], given->first);
    }
    device->backend->close(device);
}
END_TEST

Suite *vox_test_suite(void) {
    Suite *suite = suite_create("emulator");
    tcase_add_loop_test(vox_test_case(suite, "samples"), shows_the_mistake, 0, COUNT(samples));
    return suite;
}
