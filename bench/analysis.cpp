#include "analysis.hpp"

#include "analysis/inference.hpp"
#include "base/clock.hpp"
#include "base/files.hpp"
#include "runtime/analyzer_client.hpp"

namespace chorus::bench {
namespace {

template <class Action>
Seconds median_time(int runs, Action action) {
    std::vector<Seconds> times;
    for (int run = 0; run < runs; ++run) {
        const Seconds start = steady_now();
        action(run);
        times.push_back(steady_now() - start);
    }
    return Contest::median(std::move(times));
}

/// Each run has another size, which is also the value of every integer argument.
Seconds time_evaluation(const KernelSummary& kernel) {
    std::array<std::uint64_t, 4> value{};
    Call call{&kernel.accesses, {}, {}};
    for (const Parameter& parameter : kernel.parameters) {
        if (parameter.is_buffer())
            call.buffers.push_back({call.values.size(), call.buffers.size(), {0, gibibyte}, gibibyte});
        call.values.push_back(std::as_bytes(std::span(value)));
    }
    const bool flat = kernel.accesses.dimensions == 1;
    return median_time(2000, [&](int run) {
        const std::uint64_t side = value[0] = 1024 + 64 * static_cast<std::uint64_t>(run % 50);
        const Shape shape =
            flat ? Shape{1, {side, 1, 1}, {64, 1, 1}} : Shape{2, {side, side, 1}, {16, 16, 1}};
        const Strategy strategy = infer_best_cut(call, shape).strategy();
        if (strategy != (kernel.name == "histogram" ? Strategy::reduce : Strategy::disjoint))
            fail("{} came out as {}", kernel.name, name_of(strategy));
    });
}

}  // namespace

Json measure_analysis(const Request& request) {
    const PhysicalDevice device = enumerate_devices(request.options).front();
    const auto context = device.open();
    const DiskCache no_cache(Options{.cache = false});

    Json figures{
        {"job", "analysis"}, {"analysis_seconds", Json::object()}, {"evaluation_seconds", Json::object()}};
    for (const std::string name :
         {"vadd.cl", "blur.cl", "mandelbrot.cl", "genetic.cl", "nbody.cl", "heat.cl", "histogram.cl"}) {
        const Source source = make_source(read_file(example::kernel_file(name), largest_source), name, {});
        Analysis analysis;
        figures["analysis_seconds"][name] =
            median_time(3, [&](int) { analysis = analyze(source, device, no_cache, context); });
        for (const KernelSummary& kernel : analysis.kernels)
            figures["evaluation_seconds"][kernel.name] = time_evaluation(kernel);
    }
    return figures;
}

std::string describe_analysis(const Json& figures) {
    std::string text = "analysis, strategies checked\n";
    for (const auto& [name, seconds] : figures.at("analysis_seconds").items())
        text += fmt::format("  {:5.1f} ms to analyse {}\n", seconds.get<double>() / millisecond, name);
    for (const auto& [name, seconds] : figures.at("evaluation_seconds").items())
        text += fmt::format("  {:5.1f} us to evaluate {}\n", seconds.get<double>() / microsecond, name);
    return text;
}

}  // namespace chorus::bench
