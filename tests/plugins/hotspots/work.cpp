// Native work with planted shares: a library for ctypes, or with -DHOST, a program with no Python.
#include <chrono>
#include <cstdio>
#include <thread>

#include <pyroctx.h>

#define BURN(count)                                   \
    for (volatile long i = 0; i < count; i = i + 1) { \
    }

namespace solver {
template <class Real> __attribute__((noinline, noipa)) void smooth(long count) {
    BURN(count)
}
} // namespace solver

// Not exported, so a stripped library has no name for it.
static __attribute__((noinline, noipa)) void restrict_grid(long count) {
    BURN(count)
}

extern "C" {
void call_smooth(long count) {
    solver::smooth<double>(count);
}

void call_restrict(long count) {
    restrict_grid(count);
}

// The caller only waits, as some pools make it.
void on_workers(long count) {
    std::thread one(restrict_grid, count), other(restrict_grid, count);
    one.join();
    other.join();
}
}

#ifdef HOST
static double timed(void (*work)(long), long count) {
    auto began = std::chrono::steady_clock::now();
    work(count);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

int main() {
    double smooth = 0, restrict = 0;
    pyroctx_initialize();
    std::this_thread::sleep_for(std::chrono::milliseconds(200)); // the kernel starts its samples
    pyroctx_push("cycle");
    while (smooth + restrict < 1.5) {
        smooth += timed(call_smooth, 300000000);
        restrict += timed(call_restrict, 100000000);
    }
    pyroctx_pop();
    printf("{\"void solver::smooth<double>(long)\": %f, \"restrict_grid(long)\": %f}\n", smooth,
           restrict);
}
#endif
