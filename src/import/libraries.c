#include "import/libraries.h"

struct nsp_error *nsp_ipt_load(struct nsp_ipt *functions)
{
    void *library = dlopen("libipt.so.2", RTLD_NOW);
    if (library NSP_IPT_FUNCTIONS(NSP_LIBRARY_FIND))
        return NULL;
    return nsp_error_create("libipt is needed to decode Intel PT (%s)", dlerror());
}

struct nsp_error *nsp_jansson_load(struct nsp_jansson *functions)
{
    void *library = dlopen("libjansson.so.4", RTLD_NOW);
    if (library NSP_JANSSON_FUNCTIONS(NSP_LIBRARY_FIND))
        return NULL;
    return nsp_error_create("Jansson is needed to read a trace bundle (%s)", dlerror());
}
