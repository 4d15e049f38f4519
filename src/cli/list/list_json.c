#include "cli/list/list_functions.h"
#include "text/json.h"

static void write_source(struct nsp_json *json, const char *file, uint32_t line)
{
    nsp_json_string(json, "file", file);
    nsp_json_optional(json, "line", file, line);
}

static void write_reason(struct nsp_json *json, const char *reason)
{
    nsp_json_bool(json, "instrumentable", !reason);
    nsp_json_string(json, "reason", reason);
}

static const char *loop_name(const struct nsp_anatomy *anatomy, uint32_t loop)
{
    return loop == NSP_NO_LOOP ? NULL : anatomy->loops.items[loop].name;
}

static void write_calls(struct nsp_json *json, const struct nsp_anatomy *anatomy)
{
    nsp_json_begin_array(json, "calls");
    NSP_EACH (call, &anatomy->calls) {
        nsp_json_begin_object(json, NULL);
        nsp_json_integer(json, "address", call->address);
        nsp_json_string(json, "target", call->name);
        nsp_json_string(json, "mangled_target", call->mangled_name);
        nsp_json_optional(json, "target_address", call->target, call->target);
        nsp_json_string(json, "via", nsp_route_name(call->route));
        nsp_json_bool(json, "tail", call->is_jump);
        write_source(json, call->source.file, call->source.first);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_loops(struct nsp_json *json, const struct nsp_anatomy *anatomy)
{
    nsp_json_begin_array(json, "loops");
    NSP_EACH (loop, &anatomy->loops) {
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "name", loop->name);
        nsp_json_string(json, "parent", loop_name(anatomy, loop->parent));
        nsp_json_integer(json, "address", loop->address);
        nsp_json_integer(json, "depth", loop->depth);
        nsp_json_integer(json, "blocks", loop->blocks);
        nsp_json_integer(json, "entries", loop->entries);
        write_reason(json, loop->reason);
        write_source(json, loop->source.file, loop->source.first);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_blocks(struct nsp_json *json, const struct nsp_anatomy *anatomy)
{
    nsp_json_begin_array(json, "basic_blocks");
    NSP_EACH (block, &anatomy->blocks) {
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "name", block->name);
        nsp_json_integer(json, "address", block->address);
        nsp_json_integer(json, "size", block->size);
        nsp_json_integer(json, "instructions", block->instructions);
        nsp_json_string(json, "loop", loop_name(anatomy, block->loop));
        nsp_json_bool(json, "header", block->is_header);
        write_reason(json, block->reason);
        write_source(json, block->source.file, block->source.first);
        nsp_json_optional(json, "last_line", block->source.file, block->source.last);
        nsp_json_begin_array(json, "successors");
        for (uint32_t i = 0; i < block->successor_count; i++)
            nsp_json_string(json, NULL, anatomy->blocks.items[block->successors[i]].name);
        nsp_json_end_array(json);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_facts(struct nsp_json *json, const struct nsp_inspected_module *module,
                        const struct nsp_inspected_function *function)
{
    nsp_json_string(json, "name", function->name);
    nsp_json_string(json, "mangled_name", function->mangled_name);
    nsp_json_string(json, "typed_name", function->typed_name);
    nsp_json_string(json, "module", basename(module->path));
    write_source(json, function->file, function->line);
    nsp_json_integer(json, "address", function->address);
    nsp_json_optional(json, "loaded_address", module->is_loaded, module->bias + function->address);
    nsp_json_integer(json, "size", function->size);
    nsp_json_bool(json, "shared", module->shared);
    nsp_json_integer(json, "blocks", function->blocks);
    write_reason(json, function->reason);
    nsp_json_bool(json, "counted", function->counted);
}

static void write_modules(struct nsp_json *json, const struct nsp_inspection *inspection)
{
    nsp_json_begin_array(json, "modules");
    NSP_EACH (module, &inspection->modules) {
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "path", module->path);
        nsp_json_string(json, "build_id", module->build_id);
        nsp_json_bool(json, "shared", module->shared);
        nsp_json_optional(json, "bias", module->is_loaded, module->bias);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

void nsp_list_print_json(const struct nsp_inspection *inspection, unsigned parts)
{
    struct nsp_json json = {.output.stream = stdout};
    NSP_CLEANUP(nsp_anatomy_deinit) struct nsp_anatomy anatomy = {0};
    nsp_json_begin_object(&json, NULL);
    write_modules(&json, inspection);
    nsp_json_begin_array(&json, "functions");
    NSP_EACH (module, &inspection->modules)
        NSP_EACH (function, &module->functions) {
            nsp_json_begin_object(&json, NULL);
            write_facts(&json, module, function);
            nsp_anatomy_load(&anatomy, module, function, parts);
            if (parts & NSP_ANATOMY_CALLS)
                write_calls(&json, &anatomy);
            if (parts & NSP_ANATOMY_LOOPS)
                write_loops(&json, &anatomy);
            if (parts & NSP_ANATOMY_BLOCKS)
                write_blocks(&json, &anatomy);
            nsp_json_end_object(&json);
        }
    nsp_json_end_array(&json);
    nsp_json_begin_array(&json, "notes");
    NSP_EACH (note, inspection->notes)
        nsp_json_string(&json, NULL, *note);
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
}
