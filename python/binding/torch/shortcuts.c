#include "shortcuts.h"

typedef struct geometry {
    vox_numbers stride, padding, dilation;
    int32_t transposed;
    vox_numbers extra;
    int64_t groups;
} geometry;

#define ITEMS(numbers) (numbers).item, (numbers).count
#define FIELDS(g)                                                                                  \
    ITEMS((g).stride), ITEMS((g).padding), ITEMS((g).dilation), (g).transposed, ITEMS((g).extra),  \
        (g).groups

/* Returns false if a list is too long to have been read whole. */
static bool read_geometry(const vox_call *call, int first, geometry *g) {
    *g = (geometry){vox_call_numbers(call, first),     vox_call_numbers(call, first + 1),
                    vox_call_numbers(call, first + 2), call->stack[first + 3] != 0,
                    vox_call_numbers(call, first + 4), (int64_t)call->stack[first + 5]};
    return g->stride.count <= VOX_RANK && g->padding.count <= VOX_RANK &&
           g->dilation.count <= VOX_RANK && g->extra.count <= VOX_RANK;
}

bool vox_pytorchs_convolution(const vox_call *call, vox_aten *results) {
    geometry g;
    vox_aten x = call->tensor[0], w = call->tensor[1], bias = call->tensor[2];
    return read_geometry(call, 3, &g) && x && w &&
           !vox_torch.convolution(x, w, bias ? &bias : NULL, FIELDS(g), results);
}

/* PyTorch 2.11 garbles the bias's sizes on this route. Only an empty input needs them. */
bool vox_pytorchs_convolution_backward(const vox_call *call, vox_aten *results) {
    geometry g;
    const vox_aten *t = call->tensor;
    int64_t elements = 0;
    if (t[0] && t[1] && t[2]) vox_torch.get_elements(t[1], &elements);
    if (!elements || !read_geometry(call, 4, &g)) return false;
    const vox_numbers mask = vox_call_numbers(call, 10);
    const int32_t wanted[3] = {mask.item[0] != 0, mask.item[1] != 0, mask.item[2] != 0};
    const vox_convolution_backward kernel = call->device_type == vox_torch.cpu()
                                                ? vox_torch.cpu_convolution_backward
                                                : vox_torch.cuda_convolution_backward;
    return !kernel(t[0], t[1], t[2], NULL, 0, FIELDS(g), wanted, 3, &results[0], &results[1],
                   &results[2]);
}

/* With running statistics, another operator has the same kernel. */
bool vox_pytorchs_batch_norm(const vox_call *call, vox_aten *results) {
    if (!call->tensor[3] || !call->tensor[4]) return false;
    vox_ivalue stack[VOX_ARGUMENTS];
    vox_call_copy(call, "TttTTnnn", stack);
    if (vox_torch.call("aten::_native_batch_norm_legit", "", stack, VOX_SHIM_VERSION)) return false;
    for (int i = 0; i < 3; i++) results[i] = (vox_aten)stack[i];
    return true;
}
