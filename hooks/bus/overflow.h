/* Notes that tell the user which names filled a table. Each note is written once to each running
 * tool's file, at the moment of the overflow. Any thread may call these functions, with no lock
 * held. A repeated call is cheap. */
#ifndef PYROCTX_OVERFLOW_H
#define PYROCTX_OVERFLOW_H

#include "bus.h"

void overflow_of_paths(void);
/* `deepest` is the last path that fitted. */
void overflow_of_depth(uint32_t deepest);
void overflow_of_labels(const pyroctx_label *refused);
/* Lets the notes be written again. Call it when there are new tools or new files. */
void overflow_forget(void);

#endif
