/* Marks regions from C. With PYROCTX_TOOLS_LIBS unset, the marks do next to nothing.
 *
 *     cc marks.c $(pyroctx c-flags) -o marks
 *     PYROCTX_TOOLS_LIBS=timer ./marks
 */
#include <pyroctx.h>
#include <stdio.h>

int main(void) {
    pyroctx_initialize();
    pyroctx_declare_metadata("series", "harmonic");

    double sum = 0;
    pyroctx_push("solve");
    for (int step = 0; step < 10; step++) {
        pyroctx_push("step");
        for (int i = 1; i <= 100000; i++)
            sum += 1.0 / (step * 100000 + i);
        pyroctx_pop();
    }
    pyroctx_mark("converged");
    pyroctx_pop();

    uint64_t output = pyroctx_start("output"); /* a range may overlap others */
    printf("%.6f\n", sum);
    pyroctx_stop(output);

    pyroctx_finalize();
}
