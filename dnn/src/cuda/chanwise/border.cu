/* The border of a data gradient whose padding is not zeros: the outputs outside [begin, end), which
 * also collect the gradient of the padding that copies them. Grid row y takes the two slabs at the
 * ends of axis y, without what earlier axes took. */
#include "cuda/chanwise/arguments.cuh"
#include "cuda/kernel/epilogue.cuh"
#include "cuda/kernel/exact.cuh"

extern "C" __global__ void chanwise_border(const __grid_constant__ chanwise_arguments a) {
    const int cut = blockIdx.y;
    int size[3];
    i64 count = (i64)a.conv.batch * a.conv.groups;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        const int inner = a.end[axis] - a.begin[axis], whole = a.conv.in[axis];
        size[axis] = axis < cut ? inner : axis == cut ? whole - inner : whole;
        count *= size[axis];
    }
    for (i64 number = (i64)blockIdx.x * blockDim.x + threadIdx.x; number < count;
         number += (i64)gridDim.x * blockDim.x) {
        i64 rest = number / a.conv.groups;
        int at[3];
#pragma unroll
        for (int axis = 2; axis >= 0; axis--) {
            at[axis] = (int)(rest % size[axis]);
            rest /= size[axis];
            if (axis < cut) at[axis] += a.begin[axis];
            if (axis == cut && at[axis] >= a.begin[axis]) at[axis] += a.end[axis] - a.begin[axis];
        }
        const int n = (int)rest, channel = (int)(number % a.conv.groups);
        store_output(a.conv, exact_sum(a.conv, n, channel, at[0], at[1], at[2]), n, channel, at[0],
                     at[1], at[2]);
    }
}
