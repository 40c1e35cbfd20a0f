/* Reading a DLPack capsule. It is not consumed, so its memory lives for as long as it does. */
#include "binding.h"

/* DLTensor and DLManagedTensorVersioned of DLPack 1. The older DLManagedTensor starts with its
 * DLTensor. */
typedef struct dl_tensor {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *context, (*deleter)(void *);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

static const dl_tensor *tensor_in(PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
        return PyCapsule_GetPointer(capsule, "dltensor");
    const dl_versioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (managed->major == 1) return &managed->tensor;
    PyErr_Format(PyExc_TypeError, "DLPack %u is not supported", managed->major);
    return NULL;
}

static vox_dtype dtype_of(const dl_tensor *tensor) {
    enum { DL_FLOAT = 2, DL_BFLOAT = 4 };
    if (tensor->lanes != 1) return VOX_ABSENT;
    if (tensor->code == DL_BFLOAT && tensor->bits == 16) return VOX_BF16;
    if (tensor->code != DL_FLOAT) return VOX_ABSENT;
    switch (tensor->bits) {
    case 16: return VOX_F16;
    case 32: return VOX_F32;
    case 64: return VOX_F64;
    default: return VOX_ABSENT;
    }
}

/* CuPy divides a negative stride in bytes by the element's size as an unsigned number. Taking each
 * stride back through bytes, modulo 2^64, mends those and changes no other. */
static PyObject *strides_of(const dl_tensor *tensor) {
    if (!tensor->strides) return Py_NewRef(Py_None);
    const int bytes = tensor->bits > 8 ? tensor->bits / 8 : 1;
    int64_t *strides = PyMem_Calloc((size_t)tensor->rank, sizeof *strides);
    if (!strides) return PyErr_NoMemory();
    for (int axis = 0; axis < tensor->rank; axis++)
        strides[axis] = (int64_t)((uint64_t)tensor->strides[axis] * bytes) / bytes;
    PyObject *tuple = vox_py_tuple(strides, tensor->rank);
    PyMem_Free(strides);
    return tuple;
}

static PyObject *read_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const dl_tensor *tensor = tensor_in(capsule);
    if (!tensor) return NULL;
    return Py_BuildValue("KiNN", (unsigned long long)(uintptr_t)tensor->data + tensor->byte_offset,
                         dtype_of(tensor), vox_py_tuple(tensor->shape, tensor->rank),
                         strides_of(tensor));
}

PyMethodDef vox_py_dlpack_functions[] = {{"read_dlpack", read_dlpack, METH_O}, {NULL}};
