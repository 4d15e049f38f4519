/* The note in which adapters/extrae gives the names of an event type, for users and for the Paraver
 * export. A quote within a name is doubled, and values that do not fit give way to "...".
 *
 *     Extrae's event type 1000 is 'Phase', with the values 0 'End', 1 'Solve' */
#pragma once

#define NSP_EXTRAE_TYPE "Extrae's event type "
#define NSP_EXTRAE_NAME " is "
#define NSP_EXTRAE_FIRST_VALUE ", with the values "
#define NSP_EXTRAE_NEXT_VALUE ", "
