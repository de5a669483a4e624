/// It fails unless the launch is right and is split, which takes the analyzer.
#include <chorus/chorus.hpp>

#include <iostream>

int main() {
    try {
        const chorus::Runtime runtime({.devices = "cpu", .clone = 2, .shares = {1, 1}, .cache = false});
        const chorus::Buffer<int> squares(runtime, 4096);
        const auto square =
            runtime.build("kernel void k(global int* s) { int i = get_global_id(0); s[i] = i * i; }")
                .kernel("k");
        const chorus::LaunchReport report = square(squares.size(), squares).wait();
        for (const std::string& note : report.notes) std::cerr << note << '\n';
        return squares.read()[4000] == 16'000'000 && report.devices[1].work_items == 2048 ? 0 : 1;
    } catch (const chorus::Error& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
