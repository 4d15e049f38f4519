/* Takes the GS base for memory of its own, between two runs of a loop. */
#include "program.h"

#include <asm/prctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

BUSY_FUNCTION(spin)

int main(void)
{
    char *memory = mmap(NULL, 1UL << 30, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    spin();
    REQUIRE(!syscall(SYS_arch_prctl, ARCH_SET_GS, memory));
    spin();
    return 0;
}
