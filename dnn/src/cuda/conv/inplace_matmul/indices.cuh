/* Turns the numbers of rows and terms into places in the tensors. The divisions happen here, once
 * for each row and term, and leave an addition and a range check for each element. */
#ifndef VOX_CUDA_CONV_INPLACE_MATMUL_INDICES_CUH
#define VOX_CUDA_CONV_INPLACE_MATMUL_INDICES_CUH

#include "cuda/conv/inplace_matmul/argument.cuh"
#include "cuda/device/epilogue.cuh"

/* Offsets are unsigned while they are added up, since a part may overflow where the sum does not.
 */
#if WIDE
typedef u64 index_t;
typedef i64 signed_index_t;
#else
typedef u32 index_t;
typedef int signed_index_t;
#endif

enum {
    IS_DATA_GRADIENT = PASS == VOX_BACKWARD_DATA,
    IS_FILTER_GRADIENT = PASS == VOX_BACKWARD_FILTER
};

/* A coordinate that stays outside the image whatever is added to it. A row that takes no part has
 * it in at[0], and a term in at[1]. */
enum : int { OUTSIDE = -0x7fffffff - 1 };

/* A pixel's or a tap's share of an image element's offset and coordinates. */
struct __align__(16) share {
    index_t offset;
    int at[3];
#if HAS_FRAMES
    index_t frames_offset; /* of its sample or channel */
#endif
};

/* A pixel is a sample and a position, and a tap is a channel and a position. */
struct place {
    int which, at[3];
};

/* Along one axis, pixel j and tap u meet the image at j * pixel_step + origin + u * tap_step. Tap
 * u is the filter's tap first + u * skip. */
struct walk {
    int pixel_step, origin, tap_step;
    int first, skip, count;
};

VOX_INLINE constexpr int padding_of(int axis) {
    return axis == 0 ? PADDING_D : axis == 1 ? PADDING_H : PADDING_W;
}

VOX_INLINE const vox_view &image_of(const vox_conv &conv) { return source_of(conv); }
VOX_INLINE const vox_view &factor_of(const vox_conv &conv) {
    return IS_FILTER_GRADIENT ? conv.y : conv.w;
}
VOX_INLINE int image_channels(const vox_conv &conv) { return IS_DATA_GRADIENT ? conv.k : conv.c; }

VOX_INLINE index_t offset_in(const vox_view &view, int which_axis, const place &p) {
    index_t offset = (index_t)p.which * (index_t)view.stride[which_axis];
#pragma unroll
    for (int axis = 0; axis < 3; axis++)
        offset += (index_t)p.at[axis] * (index_t)view.stride[2 + axis];
    return offset;
}

VOX_INLINE int take_digit(index_t &number, int base) {
    if (base == 1) return 0;
    const index_t rest = number / (u32)base;
    const int digit = (int)(number - rest * (u32)base);
    number = rest;
    return digit;
}

VOX_INLINE place pixel_at(const matmul_argument &arg, index_t number) {
    place p;
#pragma unroll
    for (int axis = 2; axis >= 0; axis--) p.at[axis] = take_digit(number, arg.pixels[axis]);
    p.which = (int)number;
    return p;
}

VOX_INLINE place tap_at(const vox_conv &conv, const walk *walks, index_t number) {
    place p;
    if (CHANNELS_INNERMOST) p.which = take_digit(number, image_channels(conv));
#pragma unroll
    for (int axis = 2; axis >= 0; axis--)
        p.at[axis] =
            CHANNELS_INNERMOST && axis == 0 ? (int)number : take_digit(number, walks[axis].count);
    if (!CHANNELS_INNERMOST) p.which = (int)number;
    return p;
}

template <bool IS_TAP> VOX_INLINE share share_of(const vox_conv &conv, const walk *walks, place p) {
    share s;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        const walk &w = walks[axis];
        s.at[axis] = p.at[axis] =
            IS_TAP ? p.at[axis] * w.tap_step : p.at[axis] * w.pixel_step + w.origin;
    }
    s.offset = offset_in(image_of(conv), IS_TAP, p);
#if HAS_FRAMES
    s.frames_offset = (index_t)p.which * (index_t)conv.frames.stride[IS_TAP];
#endif
    return s;
}

/* A term's offset in the factor. */
VOX_INLINE index_t factor_offset(const vox_conv &conv, const walk *walks, place p) {
#pragma unroll
    for (int axis = 0; axis < 3 && IS_DATA_GRADIENT; axis++)
        p.at[axis] = walks[axis].first + p.at[axis] * walks[axis].skip;
    return offset_in(factor_of(conv), PASS == VOX_FORWARD, p);
}

VOX_INLINE walk forward_walk(const vox_conv &conv, int axis) {
    return {conv.stride[axis], -conv.pad[axis], conv.dilation[axis], 0, 1, conv.taps[axis]};
}

/* The taps that reach x's padded positions `position + j * stride`, for pixels j. */
VOX_INLINE walk backward_walk(const vox_conv &conv, int axis, int position) {
    const int stride = conv.stride[axis], dilation = conv.dilation[axis], taps = conv.taps[axis];
    const int reach = position + conv.pad[axis];
    if (stride == 1) return {1, reach, -dilation, 0, 1, taps};
    int common = stride, first = 0;
    for (int other = dilation; other != 0;) {
        const int rest = other == 1 ? 0 : common % other;
        common = other, other = rest;
    }
    const int skip = stride / common, tries = min(skip, taps);
    if (dilation == 1) first = reach % stride;
#pragma unroll 1
    while (first < tries && (reach - first * dilation) % stride != 0) first++;
    if (first >= tries) return {};
    return {1,    (reach - first * dilation) / stride, -dilation / common, first,
            skip, (taps - 1 - first) / skip + 1};
}

/* The same for one position in the padding, which every row that copies into it shares. */
VOX_INLINE walk padding_walk(const vox_conv &conv, int axis, int position) {
    walk w = backward_walk(conv, axis, position);
    w.pixel_step = 0;
#pragma unroll 1
    for (; w.count > 0 && w.origin >= conv.out[axis]; w.count--)
        w.origin += w.tap_step, w.first += w.skip;
#pragma unroll 1
    while (w.count > 0 && w.origin + (w.count - 1) * w.tap_step < 0) w.count--;
    return w;
}

/* Where an element is. One that is not `present` is zero, and its address may be anything. */
struct element {
    const char *address;
    bool present;
};

/* `image` and `frames` start at the group. */
VOX_INLINE element locate(const vox_conv &conv, const char *image, const char *frames,
                          const share &row, const share &term) {
    enum { MAPS = !IS_DATA_GRADIENT && (HAS_FRAMES || PADDING_D || PADDING_H || PADDING_W) };
    index_t offset = row.offset + term.offset;
    bool inside = !MAPS || term.at[1] != OUTSIDE;
    place source = {};
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        const int at = source.at[axis] = (int)((u32)row.at[axis] + (u32)term.at[axis]);
        const int size = IS_DATA_GRADIENT ? conv.out[axis] : conv.in[axis];
        if (MAPS && (padding_of(axis) || (axis == 0 && HAS_FRAMES))) {
            const int first = axis == 0 && HAS_FRAMES ? -conv.frame_count : 0;
            source.at[axis] = vox_padded_source(at, first, size, padding_of(axis));
            offset += ((index_t)source.at[axis] - (index_t)at) * (index_t)conv.x.stride[2 + axis];
            inside &= source.at[axis] != VOX_ZERO_SOURCE;
        } else {
            inside &= (u32)at < (u32)size;
        }
    }
#if HAS_FRAMES
    if (source.at[0] < 0) {
        source.at[0] += conv.frame_count;
        offset = row.frames_offset + term.frames_offset + offset_in(conv.frames, 0, source);
        image = frames;
    }
#endif
    return {image + (i64)(signed_index_t)offset * IN_BYTES, inside};
}

#endif
