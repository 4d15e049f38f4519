/* Tries addresses as HotSpot does, with a handler that knows the load by its place. Also calls
 * assembly that has no unwind entry, both directly and through a pointer. */
#include "program.h"

#include <signal.h>

int try_load(const int *address, int otherwise);
int load_failed(const int *address, int otherwise);
int add_one(int number);

__asm__(".text\n"
        ".type try_load, @function\n"
        "try_load: mov (%rdi), %eax; ret\n"
        ".type load_failed, @function\n"
        "load_failed: mov %esi, %eax; ret\n"
        ".p2align 4\n"
        ".type add_one, @function\n"
        "add_one: lea 1(%rdi), %eax; ret\n"
        ".p2align 4\n");

TRACED void on_fault(int number, siginfo_t *info, void *context)
{
    greg_t *place = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    REQUIRE(number == info->si_signo && *place == (greg_t)try_load);
    *place = (greg_t)load_failed;
}

int main(void)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    REQUIRE(sigaction(SIGSEGV, &action, NULL) == 0);
    int (*volatile pointer)(int) = add_one;
    printf("%d %d\n", try_load(&(int){1}, 0), try_load(NULL, pointer(add_one(0))));
    return 0;
}
