/* Calls the function of tight_spots.S that its argument names, with 0 to 11. Link with -rdynamic.
 */
#include "program.h"

#include <dlfcn.h>

BUSY_FUNCTION(afterwards)

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        int (*function)(int) = (int (*)(int))dlsym(RTLD_DEFAULT, argv[i]);
        REQUIRE(function);
        REPEAT (12) {
            printf("%d\n", function((int)repeat));
            afterwards();
        }
    }
    return 0;
}
