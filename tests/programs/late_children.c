/* Forked children that need no new code until their parent has long moved on, and then generate
 * their own in a page that they inherited. */
#include "program.h"

#include <sys/mman.h>
#include <sys/syscall.h>

enum {
    CHILDREN = 20,
    SLOT = 128
};

BUSY_FUNCTION(child_work)

static uint8_t *page;

TRACED void run_nops(size_t slot, size_t count)
{
    uint8_t *code = page + SLOT * slot;
    memset(code, 0x90, count);
    code[count] = 0xc3;
    ((void (*)(void))code)();
}

int main(void)
{
    int gate[2];
    char byte = 0;
    page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(page != MAP_FAILED && !pipe(gate));
    REQUIRE(!syscall(SYS_read, gate[0], &byte, 0));
    pid_t children[CHILDREN];
    for (size_t i = 0; i < CHILDREN; i++) {
        run_nops(i, 1);
        children[i] = (pid_t)syscall(SYS_fork);
        if (children[i])
            continue;
        syscall(SYS_read, gate[0], &byte, 1);
        child_work();
        run_nops(0, i + 2);
        run_nops(CHILDREN, i + 2);
        _exit(0);
    }
    run_nops(CHILDREN, 1);
    REQUIRE(write(gate[1], (char[CHILDREN]){0}, CHILDREN) == CHILDREN);
    for (size_t i = 0; i < CHILDREN; i++)
        REQUIRE(!reap(children[i]));
    return 0;
}
