/* What the parts of the OTF2 export share. The library is loaded only for it, so that other
 * commands start no slower. A thread is the location with its number, and a function likewise a
 * region. */
#pragma once

#if __has_include(<otf2/otf2.h>)
#include <otf2/otf2.h>
#endif

#if OTF2_VERSION_MAJOR == 3
#define NSP_HAS_OTF2

#include "base/library.h"
#include "export/export.h"
#include "query/parallel/span_kinds.h"

/* clang-format off */
#define NSP_OTF2_FUNCTIONS(each)                                                                   \
    each(OTF2_, Error_RegisterCallback) each(OTF2_, Error_GetDescription)                          \
    each(OTF2_, Archive_Open) each(OTF2_, Archive_Close) each(OTF2_, Archive_SetFlushCallbacks)    \
    each(OTF2_, Archive_SetSerialCollectiveCallbacks) each(OTF2_, Archive_SetCreator)              \
    each(OTF2_, Archive_SetDescription) each(OTF2_, Archive_SetMemoryCallbacks)                    \
    each(OTF2_, Archive_OpenEvtFiles) each(OTF2_, Archive_CloseEvtFiles)                           \
    each(OTF2_, Archive_GetEvtWriter) each(OTF2_, Archive_CloseEvtWriter)                          \
    each(OTF2_, Archive_OpenDefFiles) each(OTF2_, Archive_CloseDefFiles)                           \
    each(OTF2_, Archive_GetDefWriter) each(OTF2_, Archive_CloseDefWriter)                          \
    each(OTF2_, Archive_GetGlobalDefWriter)                                                        \
    each(OTF2_, EvtWriter_GetNumberOfEvents) each(OTF2_, EvtWriter_Enter)                          \
    each(OTF2_, EvtWriter_Leave) each(OTF2_, EvtWriter_MpiSend) each(OTF2_, EvtWriter_MpiIsend)    \
    each(OTF2_, EvtWriter_MpiIsendComplete) each(OTF2_, EvtWriter_MpiIrecvRequest)                 \
    each(OTF2_, EvtWriter_MpiRecv) each(OTF2_, EvtWriter_MpiIrecv)                                 \
    each(OTF2_, EvtWriter_MpiRequestCancelled) each(OTF2_, EvtWriter_MpiCollectiveBegin)           \
    each(OTF2_, EvtWriter_MpiCollectiveEnd) each(OTF2_, EvtWriter_NonBlockingCollectiveRequest)    \
    each(OTF2_, EvtWriter_NonBlockingCollectiveComplete)                                           \
    each(OTF2_, GlobalDefWriter_WriteClockProperties) each(OTF2_, GlobalDefWriter_WriteString)     \
    each(OTF2_, GlobalDefWriter_WriteSystemTreeNode)                                               \
    each(OTF2_, GlobalDefWriter_WriteLocationGroup) each(OTF2_, GlobalDefWriter_WriteLocation)     \
    each(OTF2_, GlobalDefWriter_WriteRegion) each(OTF2_, GlobalDefWriter_WriteGroup)               \
    each(OTF2_, GlobalDefWriter_WriteComm) each(OTF2_, GlobalDefWriter_WriteInterComm)
/* clang-format on */

struct nsp_otf2_library {
    NSP_OTF2_FUNCTIONS(NSP_LIBRARY_POINTER)
};

struct nsp_otf2 {
    struct nsp_otf2_library call;
    OTF2_Archive *archive;
    struct nsp_error *failure; /* The first that the library reported. */
    const struct nsp_export *export;
    struct nsp_span_kind *kinds;   /* By function. */
    OTF2_CollectiveOp *operations; /* Likewise. */
    /* By location. After the threads come stand-ins for the ranks that have none. */
    struct NSP_VECTOR(uint64_t) event_counts;
    struct NSP_VECTOR(uint64_t) rank_locations;
    struct nsp_map communicators; /* From an id to its number plus 1. */
};

/* Fills in all but the counts of events. The caller releases that, even after an error. */
struct nsp_error *nsp_otf2_plan(struct nsp_otf2 *otf2);

struct nsp_error *nsp_otf2_write_events(struct nsp_otf2 *otf2);
void nsp_otf2_write_definitions(struct nsp_otf2 *otf2);

#define NSP_OTF2_FILE_ACCESS UINT8_MAX /* OTF2 counts it among no collective operations. */

OTF2_CollectiveOp nsp_otf2_operation_of(const char *symbol);

#endif
