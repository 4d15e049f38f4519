/* What libFuzzer calls. NSP_FUZZ_TARGET names the target. */
#include "commands.h"
#include "targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static const struct fuzz_target *target(void)
{
    static const struct fuzz_target *chosen;
    chosen = chosen ? chosen : fuzz_target_find(getenv("NSP_FUZZ_TARGET"));
    if (!chosen)
        fuzz_fail("NSP_FUZZ_TARGET names a target");
    return chosen;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_target_run(target(), data, size);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    if (!target()->mutate)
        return LLVMFuzzerMutate(data, size, room);
    NSP_AUTO_VECTOR struct nsp_bytes input = {0};
    NSP_RESERVE(&input, 1);
    nsp_put_bytes(&input, data, size);
    target()->mutate(&input, &(struct fuzz_dice){seed, LLVMFuzzerMutate});
    if (input.count > room)
        return NSP_MIN(size, room);
    memcpy(data, input.items, input.count);
    return input.count;
}
