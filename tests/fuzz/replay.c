/* fuzz_replay TARGET FILE...: runs a target on each file, with no fuzzer. */
#include <stdio.h>

#include "commands.h"
#include "machine/input.h"
#include "targets.h"

int main(int argc, char **argv)
{
    const struct fuzz_target *target = argc > 2 ? fuzz_target_find(argv[1]) : NULL;
    if (!target) {
        fputs("usage: fuzz_replay TARGET FILE...\n", stderr);
        return 2;
    }
    NSP_CLEANUP(nsp_inputs_deinit) struct nsp_inputs inputs = {0};
    for (int i = 2; i < argc; i++) {
        fprintf(stderr, "%s\n", argv[i]);
        struct nsp_reader input;
        FUZZ_CHECK(fuzz_passes(nsp_inputs_map(&inputs, argv[i], &input)));
        /* A sanitizer sees the end of a block on the heap, but not that of a file in its page. */
        NSP_AUTO_FREE uint8_t *copy = nsp_duplicate(input.data, input.size);
        fuzz_target_run(target, copy, input.size);
    }
    return 0;
}
