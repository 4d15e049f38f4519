#include "query/trace.h"
