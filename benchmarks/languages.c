/* A library with marks. `measure` gives the ns of a push and a pop, by the header that is chosen.
 */
#include <time.h>

#if defined(NVTX)
#include <nvtx3/nvToolsExt.h>
#define pyroctx_push nvtxRangePushA
#define pyroctx_pop nvtxRangePop
#elif defined(LINKED)
#include <pyroctx.h>
#else
#include <pyroctx_marks.h>
#endif

/* The barriers stand for work, which would keep the compiler from moving a test out of the loop. */
static inline void pair(void) {
    pyroctx_push("sweep");
    __asm__ volatile("" ::: "memory");
    pyroctx_pop();
    __asm__ volatile("" ::: "memory");
}

double measure(void) {
    enum { CALLS = 2000000 };
    pair();
    clock_t began = clock();
#pragma GCC unroll 8
    for (int i = 0; i < CALLS; i++)
        pair();
    return (double)(clock() - began) / CLOCKS_PER_SEC * 1e9 / CALLS;
}
