/// For libFuzzer; scripts/fuzz.sh runs it. PARSER names what is fed. A refusal is fine, and all else is a
/// find.
#include "base/files.hpp"
#include "base/hash.hpp"
#include "device/selector.hpp"
#include "footprint/analysis.hpp"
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
        {"summary", [](std::string_view bytes) { decode_analysis(bytes); }},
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
