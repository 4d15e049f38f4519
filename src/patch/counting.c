#include "patch/counting.h"

void nsp_code_read_counters(struct nsp_code *code)
{
    uint8_t *runtime = code->bytes.items;
    const struct nsp_rt_header *header = (const struct nsp_rt_header *)runtime;
    for (uint32_t row = header->timed_hooks; row < header->timed_hooks_end; row += sizeof row) {
        uint32_t position = 0;
        memcpy(&position, runtime + row, sizeof position);
        uint32_t distance = header->read_counters - (position + NSP_JUMP_SIZE);
        runtime[position] = NSP_OPCODE_CALL;
        memcpy(runtime + position + 1, &distance, sizeof distance);
    }
}
