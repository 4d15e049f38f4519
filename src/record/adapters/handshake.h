/* The values of an adapter's byte nsp_adapter_state. */
#pragma once

enum nsp_adapter_state {
    NSP_ADAPTER_MAPPED,
    NSP_ADAPTER_READY, /* Set by its first constructor, when all files have been relocated. */
    NSP_ADAPTER_BOUND, /* Set by the recorder. */
};
