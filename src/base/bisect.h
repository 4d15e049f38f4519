/* Binary search, for what bsearch cannot find: the place of a value that may be absent. */
#pragma once

#include <stddef.h>

/* For how many values of `index`, from 0 and below `count`, the expression `holds` is true. It must
 * be false for all that follow them. */
#define NSP_BISECT(index, count, holds)                                                            \
    __extension__({                                                                                \
        size_t nsp_low = 0;                                                                        \
        for (size_t nsp_high = (count); nsp_low < nsp_high;) {                                     \
            const size_t index = nsp_low + (nsp_high - nsp_low) / 2;                               \
            if (holds)                                                                             \
                nsp_low = (index) + 1;                                                             \
            else                                                                                   \
                nsp_high = (index);                                                                \
        }                                                                                          \
        nsp_low;                                                                                   \
    })
