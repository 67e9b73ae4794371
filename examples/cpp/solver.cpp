// A C++ library with marks. It loads and runs where pyroctx is not installed.
//
//     cmake -B build -Dpyroctx_DIR="$(pyroctx c-flags cmake-dir)" && cmake --build build
//     PYROCTX_TOOLS_LIBS=timer python main.py
#include <cmath>
#include <pyroctx_marks.h>
#include <stdexcept>
#include <string>

static double newton(double square) {
    pyroctx::region guard("newton");
    if (square <= 0)
        throw std::domain_error("not positive"); // the guard still ends the region
    double root = square;
    while (std::abs(root * root - square) > 1e-12 * square) {
        root = (root + square / root) / 2;
        pyroctx_count("iterations", 1);
    }
    return root;
}

extern "C" double sum_of_roots(int first, int last) {
    pyroctx::region guard("roots to " + std::to_string(last));
    double sum = 0;
    for (int number = first; number <= last; number++) {
        try {
            sum += newton(number);
        } catch (const std::domain_error &) {
            pyroctx_count("skipped", 1);
        }
    }
    return sum;
}
