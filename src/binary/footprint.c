#include "binary/footprint.h"

#include "base/map.h"

struct nsp_footprint nsp_footprint_of(const struct nsp_functions *functions,
                                      const struct nsp_flow_map *flow, uint32_t index)
{
    struct nsp_footprint footprint = {0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map seen = {0};
    struct NSP_VECTOR(uint32_t) waiting NSP_AUTO_VECTOR = {0};
    NSP_AUTO_VECTOR struct nsp_listing listing = {0};
    NSP_PUSH(&waiting, index);
    nsp_map_put(&seen, index, 1);
    while (waiting.count && !footprint.calls_unknown) {
        const struct nsp_function *function = &functions->items[waiting.items[--waiting.count]];
        listing.count = 0;
        footprint.calls_unknown = nsp_listing_append(&listing, function->code, function->start,
                                                     function->end) != function->end;
        NSP_EACH (line, &listing) {
            nsp_register_use_add(&footprint.use, line);
            footprint.calls_unknown |= line->insn.flow == NSP_FLOW_CALL_INDIRECT;
            footprint.may_jump_away |= line->insn.flow == NSP_FLOW_JUMP_INDIRECT &&
                                       (!flow || nsp_flow_departure(flow, line->address));
            if (!nsp_insn_is_relative(&line->insn))
                continue;
            uint32_t callee = nsp_functions_find(functions, nsp_line_target(line));
            if (callee == NSP_NO_FUNCTION) {
                footprint.calls_unknown = true;
            } else if (!nsp_map_get(&seen, callee)) {
                nsp_map_put(&seen, callee, 1);
                NSP_PUSH(&waiting, callee);
            }
        }
    }
    return footprint;
}
