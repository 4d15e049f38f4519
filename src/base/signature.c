#include "base/signature.h"

static void release(struct nsp_parameters *parameters)
{
    NSP_EACH (parameter, parameters) {
        NSP_EACH (enumerator, &parameter->enumerators)
            free(enumerator->name);
        NSP_RELEASE(&parameter->enumerators);
        free(parameter->name);
    }
    NSP_RELEASE(parameters);
}

void nsp_signature_deinit(struct nsp_signature *signature)
{
    release(&signature->parameters);
    release(&signature->results);
}
