#include "jvm/layout.h"

struct finder {
    const struct nsp_jvm_tables *tables;
    const char *missing;
};

static bool has(const struct finder *finder, const char *name)
{
    uint64_t value = 0;
    return nsp_jvm_tables_find(finder->tables, name, &value);
}

static uint64_t address(struct finder *finder, const char *name)
{
    uint64_t value = 0;
    if (!nsp_jvm_tables_find(finder->tables, name, &value))
        finder->missing = name;
    return value;
}

static uint16_t offset(struct finder *finder, const char *name)
{
    uint64_t value = address(finder, name);
    if (value >= NSP_JVM_LARGEST_STRUCTURE)
        finder->missing = name;
    return (uint16_t)value;
}

static uint16_t either(struct finder *finder, const char *name, const char *other)
{
    return offset(finder, has(finder, name) ? name : other);
}

static void find_blobs(struct nsp_jvm_layout *layout, struct finder *in)
{
    layout->heaps = address(in, "CodeCache::_heaps");
    layout->call_stub = address(in, "StubRoutines::_call_stub_return_address");
    layout->list.length = either(in, "GenericGrowableArray::_len", "GrowableArrayBase::_len");
    layout->list.items = offset(in, "GrowableArray<int>::_data");
    layout->heap.memory = offset(in, "CodeHeap::_memory");
    layout->heap.map = offset(in, "CodeHeap::_segmap");
    layout->heap.segment_shift = offset(in, "CodeHeap::_log2_segment_size");
    layout->heap.low = offset(in, "VirtualSpace::_low_boundary");
    layout->heap.high = offset(in, "VirtualSpace::_high_boundary");
    layout->block.size = offset(in, "HeapBlock");
    layout->block.used = offset(in, "HeapBlock::Header::_used");
    layout->has_offsets = !has(in, "CodeBlob::_code_begin");
    layout->blob.name = offset(in, "CodeBlob::_name");
    layout->blob.code = either(in, "CodeBlob::_code_begin", "CodeBlob::_code_offset");
    layout->blob.code_end = offset(in, "CodeBlob::_data_offset");
    layout->blob.frame_size = offset(in, "CodeBlob::_frame_size");
    layout->blob.frame_complete = offset(in, "CodeBlob::_frame_complete_offset");
}

static void find_compiled(struct nsp_jvm_layout *layout, struct finder *in)
{
    layout->compiled.size = offset(in, "nmethod");
    layout->compiled.method = either(in, "CompiledMethod::_method", "nmethod::_method");
    layout->compiled.id = offset(in, "nmethod::_compile_id");
    layout->compiled.original_pc = offset(in, "nmethod::_orig_pc_offset");
    layout->compiled.records = offset(in, "nmethod::_scopes_pcs_offset");
    if (layout->has_offsets) {
        layout->compiled.deopt =
            either(in, "nmethod::_deopt_handler_entry_offset", "nmethod::_deopt_handler_offset");
        if (has(in, "nmethod::_deopt_mh_handler_offset"))
            layout->compiled.deopt_handle = offset(in, "nmethod::_deopt_mh_handler_offset");
        layout->compiled.scopes = offset(in, "nmethod::_scopes_data_offset");
        layout->compiled.immutable_data = offset(in, "nmethod::_immutable_data");
        layout->compiled.immutable_size = offset(in, "nmethod::_immutable_data_size");
    } else {
        layout->compiled.deopt = offset(in, "CompiledMethod::_deopt_handler_begin");
        layout->compiled.deopt_handle = offset(in, "CompiledMethod::_deopt_mh_handler_begin");
        layout->compiled.scopes = offset(in, "CompiledMethod::_scopes_data_begin");
        layout->compiled.records_end = offset(in, "nmethod::_dependencies_offset");
    }
    if (has(in, "CodeBlob::_mutable_data")) {
        layout->blob.mutable_data = offset(in, "CodeBlob::_mutable_data");
        layout->blob.relocation_size = offset(in, "CodeBlob::_relocation_size");
    } else {
        layout->compiled.metadata = offset(in, "nmethod::_metadata_offset");
    }
    layout->record.size = offset(in, "PcDesc");
    layout->record.pc = offset(in, "PcDesc::_pc_offset");
    layout->record.scope = offset(in, "PcDesc::_scope_decode_offset");
}

static void find_methods(struct nsp_jvm_layout *layout, struct finder *in)
{
    layout->method.constant_part = offset(in, "Method::_constMethod");
    layout->constant_part.size = offset(in, "ConstMethod");
    layout->constant_part.pool = offset(in, "ConstMethod::_constants");
    layout->constant_part.flags = either(in, "ConstMethod::_flags", "ConstMethod::_flags._flags");
    layout->constant_part.code_size = offset(in, "ConstMethod::_code_size");
    layout->constant_part.name = offset(in, "ConstMethod::_name_index");
    layout->constant_part.words = offset(in, "ConstMethod::_constMethod_size");
    layout->pool.size = offset(in, "ConstantPool");
    layout->pool.holder = offset(in, "ConstantPool::_pool_holder");
    if (has(in, "InstanceKlass::_source_file_name_index"))
        layout->klass.source = offset(in, "InstanceKlass::_source_file_name_index");
    else
        layout->pool.source = offset(in, "ConstantPool::_source_file_name_index");
    layout->klass.name = offset(in, "Klass::_name");
    layout->symbol.length = offset(in, "Symbol::_length");
    layout->symbol.text = offset(in, "Symbol::_body");
}

struct nsp_error *nsp_jvm_layout_init(struct nsp_jvm_layout *layout,
                                      const struct nsp_jvm_tables *tables)
{
    unsigned version =
        (unsigned)nsp_jvm_static(tables, "Abstract_VM_Version::_vm_major_version", 4);
    *layout = (struct nsp_jvm_layout){
        .memory = tables->memory,
        .numbers_avoid_zero = version >= 20,
        .code = {nsp_jvm_static(tables, "CodeCache::_low_bound", 8),
                 nsp_jvm_static(tables, "CodeCache::_high_bound", 8)},
    };
    struct finder finder = {.tables = tables};
    /* Java 8 calls itself version 25. */
    if (version < NSP_JVM_OLDEST || !has(&finder, "CodeCache::_heaps"))
        return nsp_error_create("it is older than Java %d", NSP_JVM_OLDEST);
    find_blobs(layout, &finder);
    find_compiled(layout, &finder);
    find_methods(layout, &finder);
    if (finder.missing)
        return nsp_error_create("this version, %u, has no %s", version, finder.missing);
    return NULL;
}
