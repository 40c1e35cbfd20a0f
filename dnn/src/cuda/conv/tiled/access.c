#include "cuda/conv/tiled/family.h"

/* TMA's limits, for 16-bit elements and five axes. */
enum { TMA_VECTOR = 8, LEAST_CORNER = -16, MOST_CORNER = 15, MOST_OFFSET = 31, MOST_STEP = 8 };

enum { SECTOR_ELEMENTS = 16, LEAST_PLANE = 64 };

/* A stride that matters only if its axis has more than one place. */
static int64_t used(int64_t stride, int64_t size) { return size > 1 ? stride : 0; }

/* How many channels lie side by side, and the bits of every other step between channels. */
static int64_t channel_run(const tiled_tensor *tensor, int64_t *other_bits) {
    int64_t run = 1;
    bool unbroken = true;
    for (int place = 0; place < TILED_DIGITS && tensor->radix[place] > 1; place++) {
        unbroken = unbroken && tensor->matrix.digit_stride[place] == run;
        if (unbroken) run *= tensor->radix[place];
        if (!unbroken) *other_bits |= tensor->matrix.digit_stride[place];
    }
    return run;
}

static int channel_vector(const tiled_tensor *tensor) {
    int64_t bits = tensor->widest | used(tensor->matrix.group_stride, tensor->groups);
    for (int i = 0; i < 4; i++) bits |= used(tensor->matrix.pixel_stride[i], tensor->pixels[i]);
    const int64_t run = channel_run(tensor, &bits);
    return vox_lowest_bit(bits | run);
}

static int64_t finest_pixel_stride(const tiled_tensor *tensor) {
    for (int i = 3; i >= 0; i--)
        if (tensor->pixels[i] > 1) return tensor->matrix.pixel_stride[i];
    return tensor->channels * TMA_VECTOR;
}

/* How many pixels are evenly spaced, on axes from `first` on, and the bits of the other steps. */
static int64_t pixel_run(const tiled_tensor *tensor, int first, int64_t *other_bits) {
    const int64_t step = finest_pixel_stride(tensor);
    int64_t run = 1;
    bool unbroken = true;
    for (int i = 3; i >= 0; i--) {
        if (tensor->pixels[i] == 1) continue;
        unbroken = unbroken && i >= first && tensor->matrix.pixel_stride[i] == run * step;
        if (unbroken) run *= tensor->pixels[i];
        if (!unbroken) *other_bits |= tensor->matrix.pixel_stride[i];
    }
    return run;
}

static int64_t plane_of(const tiled_tensor *tensor) {
    return tensor->pixels[1] * tensor->pixels[2] * tensor->pixels[3];
}

static bool suits_tma(int64_t stride, int64_t size) { return vox_tma_can_step(2, stride, size); }

static bool has_tma_channels(const tiled_tensor *tensor) {
    return tensor->widest == TMA_VECTOR && tensor->linear &&
           (tensor->channels == 1 || tensor->matrix.digit_stride[0] == 1);
}

static bool is_flat(const tiled_tensor *tensor) {
    int64_t bits = 0;
    const int64_t run = pixel_run(tensor, 0, &bits);
    return has_tma_channels(tensor) && run == tensor->pixels[0] * plane_of(tensor) &&
           suits_tma(finest_pixel_stride(tensor), run) &&
           suits_tma(tensor->matrix.group_stride, tensor->groups);
}

static bool is_planar(const tiled_tensor *tensor) {
    int64_t bits = 0;
    return tensor->widest == TMA_VECTOR && tensor->linear && finest_pixel_stride(tensor) == 1 &&
           pixel_run(tensor, 1, &bits) == plane_of(tensor) && plane_of(tensor) >= LEAST_PLANE &&
           suits_tma(tensor->matrix.digit_stride[0], tensor->channels) &&
           suits_tma(tensor->matrix.group_stride, tensor->groups) &&
           suits_tma(tensor->matrix.pixel_stride[0], tensor->pixels[0]);
}

static int pixel_step(const tiled_job *job, bool b, int i) {
    return b || job->conv.pass == VOX_BACKWARD_DATA ? 1 : job->shape.stride[i];
}

/* Where the last pixel's lowest tap lies, counted from the tensor's last place. */
static int64_t upper_corner(const tiled_job *job, const tiled_shape *shape, int i) {
    const int64_t count = job->grid[1 + i] + (i == 2 ? TILED_HALO(*shape) : 0);
    return job->lower[i] + (count - 1) * pixel_step(job, false, i) + 1 - job->a.pixels[1 + i];
}

/* True if each pixel along the axis reads just the place of its own number in A. */
static bool is_plain(const tiled_job *job, int i) {
    return job->shape.taps[i] == 1 && job->shape.stride[i] == 1 && job->lower[i] == 0 &&
           job->grid[1 + i] == job->a.pixels[1 + i];
}

/* The first of a side's pixel axes from which on all are plain; the batch is number 0. */
static int first_plain_axis(const tiled_job *job, bool b) {
    int first = 4;
    while (first > 1 && (b || is_plain(job, first - 2))) first--;
    return first;
}

/* The most pixels that one access can take, if they run along the axes from `first` on. */
static int pixel_vector(const tiled_tensor *tensor, int first) {
    if (finest_pixel_stride(tensor) != 1) return 1;
    int64_t bits = tensor->widest | used(tensor->matrix.group_stride, tensor->groups);
    for (int place = 0; place < TILED_DIGITS; place++)
        bits |= used(tensor->matrix.digit_stride[place], tensor->radix[place]);
    const int64_t run = pixel_run(tensor, first, &bits);
    return vox_lowest_bit(bits | run);
}

static bool windows_suit_tma(const tiled_job *job, const tiled_shape *shape) {
    for (int i = 0; i < 3; i++) {
        const int64_t upper = upper_corner(job, shape, i);
        if (job->conv.padding[i] != VOX_PAD_ZEROS || job->reach[i] > MOST_OFFSET ||
            pixel_step(job, false, i) > MOST_STEP || vox_min(job->lower[i], upper) < LEAST_CORNER ||
            vox_max(job->lower[i], upper) > MOST_CORNER)
            return false;
    }
    return job->conv.frame_count == 0;
}

/* A box that ran into the next group would bring in data that no weight may meet. */
static bool suits_im2col(const tiled_tensor *tensor, int width) {
    for (int i = 0; i < 4; i++)
        if (!suits_tma(tensor->matrix.pixel_stride[i], tensor->pixels[i])) return false;
    return has_tma_channels(tensor) &&
           (tensor->groups == 1 ||
            (tensor->channels % width == 0 && tensor->matrix.group_stride == tensor->channels));
}

static bool is_f32(const tiled_shape *shape) { return shape->pieces > 1 || shape->tf32; }

static tiled_access by_threads(const tiled_job *job, const tiled_shape *shape, bool b, int width) {
    const tiled_tensor *tensor = b ? &job->b : &job->a;
    int64_t bits = 0;
    tiled_access access = {
        .vector = channel_vector(tensor), .linear = tensor->linear, .width = width};
    access.across = channel_run(tensor, &bits) >= TMA_VECTOR;
    if (!b && job->conv.frame_count > 0) {
        const vox_tensor *frames = &job->problem->operand[VOX_FRAMES];
        access.vector = (int)vox_min(access.vector, vox_tensor_vector(frames, 1));
        access.across = access.across && frames->stride[1] == 1;
    }
    access.mode = !is_f32(shape) && access.vector > 1 ? TILED_COPY : TILED_GATHER;
    return access;
}

tiled_access tiled_reading(const tiled_job *job, const tiled_shape *shape, bool b, int width) {
    const tiled_tensor *tensor = b ? &job->b : &job->a;
    const int first = first_plain_axis(job, b), pixels = pixel_vector(tensor, first);
    const bool plain = first == 1, has_frames = !b && job->conv.frame_count > 0;
    const bool has_planar_lines = !job->gradient || shape->tile_k == 64;
    tiled_access access = {.vector = TMA_VECTOR, .linear = 1, .width = width};
    if (is_f32(shape)) return by_threads(job, shape, b, width);
    if (plain && is_flat(tensor))
        access.mode = TILED_FLAT;
    else if (plain && is_planar(tensor) && has_planar_lines)
        access.mode = TILED_PLANAR;
    else if (suits_im2col(tensor, width) && (plain || windows_suit_tma(job, shape)))
        access.mode = TILED_IM2COL;
    else if (pixels > 1 && tensor->linear && has_planar_lines && !has_frames)
        access.mode = TILED_STREAM, access.vector = pixels;
    else
        return by_threads(job, shape, b, width);
    return access;
}

static tiled_access direct_access(const tiled_job *job, const tiled_tensor *tensor) {
    int64_t bits = 0;
    return (tiled_access){
        .mode = TILED_DIRECT,
        .vector = job->gradient ? 1 : (int)vox_min(channel_vector(tensor), 2),
        .across = !job->gradient && channel_run(tensor, &bits) > 1,
        .linear = tensor->linear,
    };
}

/* The most rows of a tile that lie side by side in the output. */
static int row_vector(const tiled_job *job, const tiled_shape *shape, const tiled_tensor *out) {
    if (job->phases > 1 && shape->stride[2] > 1) return 1;
    const int first = shape->box_taps > 1 || job->phases > 1 ? 3 : 1;
    return vox_lowest_bit(pixel_vector(out, first) | TILED_HALO(*shape));
}

tiled_access tiled_writing(const tiled_job *job, const tiled_shape *shape,
                           const tiled_tensor *out) {
    const vox_dtype dtype = job->problem->operand[vox_problem_output(job->problem)].dtype;
    tiled_access access = direct_access(job, out);
    int64_t bits = 0;
    if (shape->partial || dtype == VOX_F32) return access;
    if (!access.across) {
        access.mode = TILED_BY_COLUMNS;
        access.vector = job->gradient ? channel_vector(out) : row_vector(job, shape, out);
    } else if (access.vector > 1 && channel_run(out, &bits) >= SECTOR_ELEMENTS) {
        access.mode = TILED_BY_ROWS;
        access.vector = channel_vector(out);
    }
    return access;
}

tiled_access tiled_adding(const tiled_job *job, const tiled_shape *shape) {
    tiled_access access = tiled_writing(job, shape, &job->residual);
    const int vector = shape->out.vector;
    if (access.mode != shape->out.mode || access.vector < vector || vector == 1 ||
        access.mode == TILED_DIRECT)
        return direct_access(job, &job->residual);
    access.vector = vector;
    return access;
}

int64_t tiled_tap_stride(const tiled_tensor *filter) {
    return plane_of(filter) > 1 ? finest_pixel_stride(filter) : TMA_VECTOR;
}

bool tiled_filter_is_readable(const tiled_tensor *filter) {
    int64_t bits = 0;
    return has_tma_channels(filter) && pixel_run(filter, 1, &bits) == plane_of(filter) &&
           suits_tma(llabs(tiled_tap_stride(filter)), plane_of(filter)) &&
           suits_tma(filter->matrix.pixel_stride[0], filter->pixels[0]) &&
           suits_tma(filter->matrix.group_stride, filter->groups);
}

static void map_filter(vox_tensor_map_shape *map, const tiled_job *job, const tiled_shape *shape,
                       const tiled_tensor *filter) {
    const bool turned = job->conv.pass == VOX_BACKWARD_DATA && !shape->tf32;
    vox_tma_add_axis(map, filter->channels, 1, turned ? shape->b.width : shape->tile_k);
    vox_tma_add_axis(map, plane_of(filter), llabs(tiled_tap_stride(filter)), 1);
    vox_tma_add_axis(map, filter->pixels[0], filter->matrix.pixel_stride[0],
                     (turned ? shape->tile_k : shape->tile_columns) / shape->cluster);
    vox_tma_add_axis(map, filter->groups, filter->matrix.group_stride, 1);
    vox_tma_add_axis(map, shape->pieces, filter->groups * filter->matrix.group_stride, 1);
}

vox_tensor_map_shape tiled_map_of(const tiled_job *job, const tiled_shape *shape, bool b,
                                  const tiled_tensor *tensor) {
    const tiled_access *access = b ? &shape->b : &shape->a;
    const tiled_matrix *matrix = &tensor->matrix;
    const int pixels = job->gradient ? shape->tile_k : TILED_ROWS(*shape);
    const int box_pixels = TILED_BOX_PIXELS(access->mode, pixels), sharers = b ? shape->cluster : 1;
    vox_tensor_map_shape map = {.element_bytes = TILED_TERM_BYTES(*shape)};
    switch (access->mode) {
    case TILED_FILTER: map_filter(&map, job, shape, tensor); break;
    case TILED_FLAT:
        vox_tma_add_axis(&map, tensor->channels, 1, access->width);
        vox_tma_add_axis(&map, tensor->pixels[0] * plane_of(tensor), finest_pixel_stride(tensor),
                         box_pixels / sharers);
        vox_tma_add_axis(&map, tensor->groups, matrix->group_stride, 1);
        while (map.rank < 5) vox_tma_add_axis(&map, 1, 0, 1);
        break;
    case TILED_PLANAR:
        vox_tma_add_axis(&map, plane_of(tensor), 1, box_pixels);
        vox_tma_add_axis(&map, tensor->channels, matrix->digit_stride[0], access->width / sharers);
        vox_tma_add_axis(&map, tensor->groups, matrix->group_stride, 1);
        vox_tma_add_axis(&map, tensor->pixels[0], matrix->pixel_stride[0], 1);
        vox_tma_add_axis(&map, 1, 0, 1);
        break;
    case TILED_IM2COL:
        vox_tma_add_axis(&map, tensor->channels * tensor->groups, 1, access->width);
        for (int i = 3; i >= 0; i--)
            vox_tma_add_axis(&map, tensor->pixels[i], matrix->pixel_stride[i], 1);
        map.pixels = (uint32_t)pixels;
        for (int i = 0; i < 3 && !b; i++) {
            map.step[3 - i] = (uint32_t)pixel_step(job, b, i);
            map.lower_corner[2 - i] = job->lower[i];
            map.upper_corner[2 - i] = (int)upper_corner(job, shape, i);
        }
        break;
    default: break; /* threads load it */
    }
    map.swizzle_bytes = map.element_bytes * (int)map.box[0];
    return map;
}
