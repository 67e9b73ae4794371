/* Notes that say which names filled a table. Each goes once into the file of each running tool, at
 * the moment of the overflow. Any thread may call these, with no lock held; a repeat is cheap. */
#ifndef PYROCTX_OVERFLOW_H
#define PYROCTX_OVERFLOW_H

#include "bus.h"

void overflow_of_paths(void);
/* `deepest` is the last path that fitted. */
void overflow_of_depth(uint32_t deepest);
void overflow_of_labels(const pyroctx_label *refused);
/* Says that there are tools, or files, that have not had the notes. */
void overflow_forget(void);

#endif
