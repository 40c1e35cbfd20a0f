/* A problem's operands and workspace in one image, with NaN bytes round and between them, kept on
 * the host and mirrored on a device. After a run, any changed byte that is not a result shows. */
#ifndef VOX_TEST_SUPPORT_ARENA_H
#define VOX_TEST_SUPPORT_ARENA_H

#include "ops/conv/conv.h"
#include "support/draw.h"

enum { ARENA_PACKED = VOX_ROLES, ARENA_WORKSPACE, ARENA_PARTS };

typedef enum vox_data {
    VOX_DATA_INTEGERS, /* small enough for every sum to be exact in f32 */
    VOX_DATA_RANDOM,
    VOX_DATA_PLANTED, /* random, with a NaN and an Inf */
} vox_data;

typedef struct vox_arena {
    vox_handle *handle;
    vox_problem problem;
    struct {
        size_t start, bytes, origin; /* in the image */
        char *allocation;            /* if this part has one */
        char *device;
    } part[ARENA_PARTS];
    size_t bytes;
    char *before, *after;     /* the image as a run finds it and leaves it */
    void *operand[VOX_ROLES]; /* in `before` */
    vox_conv conv;            /* the same */
    int64_t count;            /* of results, numbered as in naive/conv.cuh */
    size_t *result_offsets;   /* in the image */
    bool is_tight;
} vox_arena;

/* With VOXDNN_TEST_TIGHT=1, and under AddressSanitizer, each part has a device allocation that ends
 * where it does, so that a sanitizer sees stray reads too. */
vox_arena vox_arena_create(vox_handle *handle, const vox_problem *problem, size_t workspace,
                           size_t packed);
void vox_arena_destroy(vox_arena *arena);

void vox_arena_fill(vox_arena *arena, vox_data data, uint64_t seed);

/* The address in `before` of an operand's element, numbered in row-major order. */
char *vox_arena_element(const vox_arena *arena, vox_role role, int64_t number);

/* Copies `before` to the device, and returns the device's buffers for the plan. */
vox_buffers vox_arena_upload(vox_arena *arena, const vox_plan *plan);

/* Reads `count` results back. Returns NULL, or the name of a part that was damaged. */
const char *vox_arena_download(vox_arena *arena, const vox_plan *plan, double *results);

/* calloc that fails the test if memory runs out. */
void *vox_test_array(size_t count, size_t size);

#endif
