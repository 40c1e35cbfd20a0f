#include "stack.h"

static bool is_optional(char letter) { return letter == 't' || letter == 'l'; }
static bool is_tensor(char letter) { return letter == 'T' || letter == 't'; }
static bool is_list(char letter) { return letter == 'L' || letter == 'l'; }

/* The argument, or what it holds if it is optional. An absent one is 0. */
static vox_ivalue value_of(const vox_call *call, int argument) {
    const vox_ivalue value = call->stack[argument];
    return value && is_optional(call->signature[argument]) ? *(vox_ivalue *)value : value;
}

vox_ivalue vox_some(vox_ivalue value) {
    vox_ivalue *box = vox_torch.allocate(sizeof *box);
    *box = value;
    return (vox_ivalue)box;
}

vox_numbers vox_call_numbers(const vox_call *call, int argument) {
    vox_list list = (vox_list)value_of(call, argument);
    size_t count = 0;
    if (list) vox_torch.list_size(list, &count);
    vox_numbers numbers = {.count = (int64_t)count};
    for (size_t i = 0; i < count && i < VOX_RANK; i++)
        vox_torch.list_item(list, i, (vox_ivalue *)&numbers.item[i]);
    return numbers;
}

static void add_words(vox_call *call, const int64_t *words, int64_t count) {
    for (int i = 0; i < count && i < VOX_RANK; i++) call->key[call->words++] = words[i];
}

static void read_tensor(vox_call *call, int argument) {
    vox_aten tensor = (vox_aten)value_of(call, argument);
    bool is_defined = false;
    if (tensor) vox_torch.is_defined(tensor, &is_defined);
    if (!is_defined) {
        call->key[call->words++] = -1;
        return;
    }
    int32_t dtype, type, index;
    int64_t rank, *sizes, *strides;
    vox_torch.get_dtype(tensor, &dtype);
    vox_torch.get_device_type(tensor, &type);
    vox_torch.get_device_index(tensor, &index);
    vox_torch.get_rank(tensor, &rank);
    vox_torch.get_sizes(tensor, &sizes);
    vox_torch.get_strides(tensor, &strides);
    vox_torch.readable(tensor, &call->address[argument]);
    call->tensor[argument] = tensor;
    if (argument == 0) {
        call->device_type = type;
        call->device_index = index;
    }
    const int misalignment = (int)((uintptr_t)call->address[argument] % 16);
    call->key[call->words++] = rank;
    call->key[call->words++] = dtype << 24 | type << 16 | (uint8_t)index << 8 | misalignment;
    add_words(call, sizes, rank);
    add_words(call, strides, rank);
}

void vox_call_read(vox_call *call, const char *signature, vox_ivalue *stack) {
    *call = (vox_call){stack, signature, .words = 2};
    for (int i = 0; signature[i]; i++) {
        if (is_tensor(signature[i])) {
            read_tensor(call, i);
        } else if (is_list(signature[i])) {
            const vox_numbers numbers = vox_call_numbers(call, i);
            call->key[call->words++] = numbers.count;
            add_words(call, numbers.item, numbers.count);
        } else {
            call->key[call->words++] = (int64_t)stack[i];
        }
    }
}

static vox_ivalue copy_of(char letter, vox_ivalue value) {
    if (is_tensor(letter)) {
        vox_aten tensor;
        vox_torch.share((vox_aten)value, &tensor);
        return (vox_ivalue)tensor;
    }
    size_t count;
    vox_list list;
    vox_torch.list_size((vox_list)value, &count);
    vox_torch.new_list(count, &list);
    for (size_t i = 0; i < count; i++) {
        vox_ivalue item;
        vox_torch.list_item((vox_list)value, i, &item);
        vox_torch.list_append(list, item);
    }
    return (vox_ivalue)list;
}

void vox_call_copy(const vox_call *call, const char *signature, vox_ivalue *stack) {
    for (int i = 0; signature[i]; i++) {
        stack[i] = value_of(call, i);
        if (!stack[i] || signature[i] == 'n') continue;
        stack[i] = copy_of(signature[i], stack[i]);
        if (is_optional(signature[i])) stack[i] = vox_some(stack[i]);
    }
}

void vox_call_return(vox_call *call, const vox_aten *results, int count) {
    for (int i = 0; call->signature[i]; i++) {
        const char letter = call->signature[i];
        if (!call->stack[i]) continue;
        if (is_tensor(letter)) vox_torch.release((vox_aten)value_of(call, i));
        if (is_list(letter)) vox_torch.delete_list((vox_list)value_of(call, i));
        if (is_optional(letter)) vox_torch.deallocate((void *)call->stack[i]);
    }
    for (int i = 0; i < count; i++) {
        vox_aten result = results[i];
        if (!result) vox_torch.undefined(&result);
        call->stack[i] = (vox_ivalue)result;
    }
}
