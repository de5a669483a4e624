/// For libFuzzer; scripts/fuzz.sh runs it. PARSER names what is fed. A refusal is fine, and all else is a
/// find.
#include "analysis/analysis.hpp"
#include "analysis/invariant_terms.hpp"
#include "analysis/wording.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/nesting.hpp"
#include "frontends/icd/binary.hpp"
#include "frontends/job/checkpoint.hpp"
#include "providers/cuda/ptx_coarsening.hpp"
#include "providers/selector.hpp"
#include "support/y4m.hpp"
#include "trace/advice.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <map>
#include <random>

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
        InvariantTerms(kernel.accesses).inspector_inputs(call.values);
    }
}

void feed_ptx(std::string_view bytes) {
    const cuda::Translation translation =
        cuda::translate(bytes, bytes.size() % 2 == 0 ? cuda::ChannelOrders::plain : cuda::ChannelOrders::any);
    if (!translation.kernels.empty()) cuda::coarsened(translation, translation.kernels.begin()->first);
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

using Json = nlohmann::json;

void list_values(Json& value, std::vector<Json*>& all) {
    all.push_back(&value);
    if (!value.is_structured()) return;
    for (Json& part : value) list_values(part, all);
}

/// Changes one value and leaves the syntax whole, which changed bytes seldom do.
void mutate_tree(Json& tree, std::mt19937& random) {
    std::vector<Json*> all;
    list_values(tree, all);
    Json& value = *all[random() % all.size()];
    const Json& other = *all[random() % all.size()];
    if (value.is_number() && !std::isnan(value.get<double>())) {
        const auto near = static_cast<std::int64_t>(std::clamp(value.get<double>(), -1e18, 1e18));
        const std::array<Json, 7> numbers{near + 1,
                                          near - 1,
                                          random() % 70,
                                          0,
                                          -1,
                                          std::uint64_t{1} << random() % 64,
                                          UINT64_MAX >> random() % 64};
        value = numbers[random() % numbers.size()];
    } else if (value.is_boolean()) {
        value = !value.get<bool>();
    } else if (value.is_array() && !value.empty()) {
        const std::size_t index = random() % value.size();
        random() % 2 == 0 ? value.erase(index) : value.push_back(Json(value[index]));
    } else {
        value = Json(other);
    }
}

/// Empty if the bytes are no tree of this parser's.
std::string mutated_tree(std::string_view bytes, std::string_view parser, std::mt19937& random) {
    using Format = Json::input_format_t;
    try {
        Json tree;
        if (parser == "summary" && is_shallow(bytes, Format::msgpack)) tree = Json::from_msgpack(bytes);
        if (parser == "binary" && is_shallow(bytes, Format::cbor)) tree = Json::from_cbor(bytes);
        if (parser == "trace" && std::ranges::count(bytes, '[') < 1000) tree = Json::parse(bytes);
        if (tree.is_null()) return {};
        mutate_tree(tree, random);
        std::string result;
        if (parser == "summary") Json::to_msgpack(tree, result);
        if (parser == "binary") Json::to_cbor(tree, result);
        return parser == "trace" ? tree.dump() : result;
    } catch (const Json::exception&) {
        return {};
    }
}

}  // namespace
}  // namespace chorus::test

// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t room);

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t room,
                                               unsigned seed) {
    static const std::string parser = chorus::environment("PARSER").value_or("");
    std::mt19937 random(seed);
    const std::string tree =
        random() % 4 == 0 ? "" : chorus::test::mutated_tree({data, size}, parser, random);
    return tree.empty() || tree.size() > room ? LLVMFuzzerMutate(data, size, room) : tree.copy(data, room);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    using namespace chorus;
    static const auto feed = std::map<std::string, void (*)(std::string_view)>{
        {"selector", test::feed_selector},
        {"summary", test::feed_summary},
        {"ptx", test::feed_ptx},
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
// NOLINTEND(readability-identifier-naming)
