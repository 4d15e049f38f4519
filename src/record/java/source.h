/* Unwinds and names the Java frames of HotSpot JVMs that are running. */
#pragma once

#include "record/sampling/resolver.h"

/* `tell` is given each failure for the user, and may be NULL. */
struct nsp_code_source nsp_java_source_create(const struct nsp_resolver_options *options,
                                              void (*tell)(const char *message));
