/* Every process below `pyroctx run` loads this, shells and launchers too. */
#include <dlfcn.h>

#include "pyroctx.h"

/* A Python process starts the tools by itself, once it is ready. */
__attribute__((constructor)) static void start_if_mpi_program(void) {
    if (dlsym(RTLD_DEFAULT, "PMPI_Init") && !dlsym(RTLD_DEFAULT, "Py_IsInitialized"))
        pyroctx_initialize();
    dlerror(); /* clear our error, or the program's dlerror would return it */
}
