/* Calls a plug-in, then empties its file, as copying a new build over it begins by doing. */
#include "program.h"

#ifdef PLUGIN

int plugin_step(int value);
int plugin_step(int value)
{
    return value + 1;
}

#else

#include <dlfcn.h>

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    void *plugin = dlopen(argv[1], RTLD_NOW);
    REQUIRE(plugin);
    int (*step)(int) = (int (*)(int))dlsym(plugin, "plugin_step");
    REQUIRE(step(1) == 2);
    dlclose(plugin);
    REQUIRE(!truncate(argv[1], 0));
    return 0;
}

#endif
