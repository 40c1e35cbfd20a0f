#include "shim.h"

#include <dlfcn.h>
#include <string.h>

#include "voxdnn/problem.h"

vox_shim vox_torch;

typedef struct symbol {
    void *field;
    const char *name;
} symbol;

static const symbol common_symbols[] = {
    {&vox_torch.open_library, "aoti_torch_library_init_impl"},
    {&vox_torch.close_library, "aoti_torch_delete_library_object"},
    {&vox_torch.implement, "torch_library_impl"},
    {&vox_torch.call, "torch_call_dispatcher"},
    {&vox_torch.check, "aoti_torch_check"},
    {&vox_torch.cpu, "aoti_torch_device_type_cpu"},
    {&vox_torch.dtype[VOX_ABSENT], "aoti_torch_dtype_uint8"},
    {&vox_torch.dtype[VOX_F16], "aoti_torch_dtype_float16"},
    {&vox_torch.dtype[VOX_BF16], "aoti_torch_dtype_bfloat16"},
    {&vox_torch.dtype[VOX_F32], "aoti_torch_dtype_float32"},
    {&vox_torch.dtype[VOX_F64], "aoti_torch_dtype_float64"},
    {&vox_torch.is_defined, "aoti_torch_is_defined"},
    {&vox_torch.get_dtype, "aoti_torch_get_dtype"},
    {&vox_torch.get_device_type, "aoti_torch_get_device_type"},
    {&vox_torch.get_device_index, "aoti_torch_get_device_index"},
    {&vox_torch.get_rank, "aoti_torch_get_dim"},
    {&vox_torch.get_elements, "aoti_torch_get_numel"},
    {&vox_torch.get_sizes, "aoti_torch_get_sizes"},
    {&vox_torch.get_strides, "aoti_torch_get_strides"},
    {&vox_torch.readable, "torch_get_const_data_ptr"},
    {&vox_torch.writable, "torch_get_mutable_data_ptr"},
    {&vox_torch.undefined, "aoti_torch_new_uninitialized_tensor"},
    {&vox_torch.empty, "aoti_torch_empty_strided"},
    {&vox_torch.part, "aoti_torch__reinterpret_tensor"},
    {&vox_torch.share, "aoti_torch_new_tensor_handle"},
    {&vox_torch.release, "aoti_torch_delete_tensor_object"},
    {&vox_torch.new_list, "torch_new_list_reserve_size"},
    {&vox_torch.list_size, "torch_list_size"},
    {&vox_torch.list_item, "torch_list_get_item"},
    {&vox_torch.list_append, "torch_list_push_back"},
    {&vox_torch.delete_list, "torch_delete_list"},
    {&vox_torch.allocate, "_Znwm"},
    {&vox_torch.deallocate, "_ZdlPv"},
    {&vox_torch.convolution, "aoti_torch_cpu_convolution"}, /* It serves every device. */
    {&vox_torch.cpu_convolution_backward, "aoti_torch_cpu_convolution_backward"},
    {NULL},
};

static const symbol cuda_symbols[] = {
    {&vox_torch.cuda_convolution_backward, "aoti_torch_cuda_convolution_backward"},
    {&vox_torch.cuda_stream, "aoti_torch_get_current_cuda_stream"},
    {NULL},
};

/* The process's own definition comes first, as it does for PyTorch: an allocator may replace
 * operator new. */
static const char *look_up(const char *path, const symbol *symbols) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return path;
    for (; symbols->name; symbols++) {
        void *address = dlsym(RTLD_DEFAULT, symbols->name);
        if (!address) address = dlsym(library, symbols->name);
        if (!address) break;
        memcpy(symbols->field, (const void *)&address, sizeof address);
    }
    dlclose(library);
    return symbols->name;
}

const char *vox_shim_load(const char *cpu, const char *cuda) {
    const char *missing = look_up(cpu, common_symbols);
    return missing || !cuda ? missing : look_up(cuda, cuda_symbols);
}
