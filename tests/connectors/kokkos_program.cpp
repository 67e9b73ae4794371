// A Kokkos program that knows nothing of pyroctx. As a library, it is a Python extension.
#include <Kokkos_Core.hpp>
#include <cstdio>

struct Smooth {
    struct Odd {};
    void operator()(Odd, int) const {
    }
};

extern "C" void start() {
    Kokkos::initialize();
}

extern "C" void stop() {
    Kokkos::finalize();
}

extern "C" double solve(int steps) {
    const int n = 1000;
    double sum = 0;
    uint32_t section;
    Kokkos::Profiling::createProfileSection("section", &section);
    Kokkos::Profiling::pushRegion("solve");
    Kokkos::View<double *> x("x", n), y("y", n);
    for (int step = 0; step < steps; step++) {
        Kokkos::Profiling::startSection(section);
        Kokkos::View<char *> scratch(Kokkos::ViewAllocateWithoutInitializing("scratch"), 3 << 20);
        Kokkos::parallel_for("axpy", n, [=](int i) { x(i) += 2; });
        Kokkos::parallel_reduce("dot", n, [=](int i, double &part) { part += x(i); }, sum);
        Kokkos::Profiling::stopSection(section);
    }
    Kokkos::parallel_scan("prefix", n, [=](int i, double &part, bool) { part += x(i); });
    Kokkos::parallel_for(n, [](int) {});
    Kokkos::parallel_for(Kokkos::RangePolicy<Smooth::Odd>(0, n), Smooth());
    Kokkos::deep_copy(y, x);
    uint64_t fence;
    Kokkos::Tools::beginFence("wait", 0, &fence); // 3.4's Kokkos::fence reports nothing
    Kokkos::Tools::endFence(fence);
    Kokkos::Profiling::markEvent("converged");
    Kokkos::Tools::declareMetadata("mesh", "fine");
    Kokkos::Tools::modifyDualView("field", x.data(), false);
    Kokkos::Tools::syncDualView("field", x.data(), true);
    Kokkos::Profiling::popRegion();
    Kokkos::Profiling::destroyProfileSection(section);
    return sum;
}

int main(int count, char **arguments) {
    Kokkos::initialize(count, arguments);
    std::printf("%g\n", solve(5));
    stop();
}
