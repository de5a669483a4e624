/// For libFuzzer; scripts/fuzz.sh runs it. PARSER names what is fed. A refusal is fine, and all else is a
/// find.
#include "base/files.hpp"
#include "base/hash.hpp"
#include "device/selector.hpp"
#include "footprint/analysis.hpp"
#include "footprint/wording.hpp"
#include "icd/binary.hpp"
#include "job/checkpoint.hpp"
#include "support/y4m.hpp"
#include "trace/advice.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <map>

namespace chorus::test {
namespace {

std::string as_file(std::string_view bytes) {
    static const int file = ::memfd_create("input", 0);
    if (::ftruncate(file, 0) != 0 || ::pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
        std::abort();
    return "/proc/self/fd/" + std::to_string(file);
}

void feed_selector(std::string_view bytes) {
    std::vector<DeviceInfo> devices(3);
    for (unsigned index = 0; index < 3; ++index)
        devices[index] = {index,
                          "Card " + std::to_string(index),
                          index == 2 ? "cpu" : "gpu",
                          "V",
                          "P",
                          "1",
                          "0000:0" + std::to_string(index) + ":00.0",
                          "12345678-0000",
                          8};
    if (select_devices(bytes, devices).empty()) std::abort();
}

/// What is accepted must be safe to evaluate.
void feed_summary(std::string_view bytes) {
    const std::array<std::uint32_t, 4> numbers{40, 0, 3, 7};
    for (const KernelSummary& kernel : decode_analysis(bytes).kernels) {
        Call call{&kernel.accesses, {}, {}};
        for (const Parameter& parameter : kernel.parameters) {
            if (parameter.is_buffer())
                call.buffers.push_back({call.values.size(), call.buffers.size(), {0, mebibyte}, mebibyte});
            call.values.push_back(std::as_bytes(std::span(numbers)));
        }
        for (const Shape& shape : {Shape{1, {1000, 1, 1}, {8, 1, 1}}, Shape{2, {40, 64, 1}, {8, 4, 1}}})
            reason_for(infer_best_cut(call, shape), kernel);
    }
}

/// It is given the right checksum, so that what lies behind that is tried too.
void feed_binary(std::string_view bytes) {
    icd::decode_binary(bytes);
    icd::decode_binary("Chorus program 1\n" + digest({bytes}) + '\n' + std::string(bytes));
}

void feed_trace(std::string_view bytes) {
    const trace::Trace trace = trace::read_trace(as_file(bytes));
    for (const trace::Run& run : trace.runs) {
        if (const trace::Diagnosis diagnosis = trace::diagnose(run); diagnosis.elapsed > 0)
            trace::describe(trace, run, diagnosis);
    }
}

void feed_y4m(std::string_view bytes) {
    try {
        example::Y4mReader reader(as_file(bytes));
        std::vector<std::uint8_t> plane(16);
        while (reader.next_frame()) reader.read(plane);
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
    }
}

}  // namespace
}  // namespace chorus::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    using namespace chorus;
    static const auto feed = std::map<std::string, void (*)(std::string_view)>{
        {"selector", test::feed_selector},
        {"summary", test::feed_summary},
        {"binary", test::feed_binary},
        {"checkpoint",
         [](std::string_view bytes) { detail::Checkpoint(test::as_file(bytes), "job", 0, 100, 8).load(); }},
        {"trace", test::feed_trace},
        {"y4m", test::feed_y4m}}.at(environment("PARSER").value_or(""));
    try {
        feed({data, size});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
    return 0;
}
