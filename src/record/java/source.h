/* Unwinds and names the Java frames of HotSpot JVMs that are running. */
#pragma once

#include "record/sampling/resolver.h"

struct nsp_code_source nsp_java_source_create(const struct nsp_resolver_options *options);
