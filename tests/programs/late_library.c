/* Waits for the recorder inside a traced call, while a library is patched. */
#include <dlfcn.h>

int main(void)
{
    return !dlopen("libm.so.6", RTLD_NOW);
}
