#include "runtime/analyzer_client.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

#include <algorithm>
#include <mutex>
#include <set>

namespace chorus {
namespace {

constexpr Seconds analysis_time_limit = 30;

/// Each round of answers may open branches that test further macros.
constexpr int most_question_rounds = 16;

bool files_unchanged(const Analysis& analysis) {
    return std::ranges::all_of(analysis.files, [](const auto& entry) {
        if (entry.second.empty()) return file_stamp(entry.first).empty();
        const auto contents = try_read_file(entry.first, largest_source);
        return contents && digest({*contents}) == entry.second;
    });
}

/// A source that has run into the time limit once would do so again, for any device and with any headers.
std::string run_analyzer(const std::filesystem::path& analyzer, const AnalysisRequest& request,
                         const std::stop_token& stop) {
    static constinit std::mutex mutex;
    static auto& timed_out = *new std::map<std::string, std::string>;  // leaked, for use during exit
    const std::string key = digest({file_stamp(analyzer), request.source, request.directives});
    if (const std::lock_guard lock(mutex); timed_out.contains(key)) throw Error(timed_out[key]);
    try {
        return run_filter(analyzer, encode(request), analysis_time_limit, {}, stop);
    } catch (const TimeLimitError& error) {
        const std::lock_guard lock(mutex);
        timed_out[key] = error.what();
        throw;
    }
}

Analysis accepted(Analysis analysis) {
    if (!analysis.declined.empty()) throw Error(analysis.declined);
    return analysis;
}

Analysis ask_analyzer(AnalysisRequest::Task task, const Source& source, const PhysicalDevice& device,
                      const DiskCache& cache, std::shared_ptr<const DeviceContext> context,
                      const std::stop_token& stop) {
    const std::filesystem::path analyzer = find_analyzer();
    AnalysisRequest request{source.text,
                            source.file_name,
                            source.directives,
                            source.include_folders,
                            source.compiler_options,
                            {},
                            source.headers,
                            task};
    // A relative name finds its headers from the working folder.
    const std::string folder = (working_folder() / source.file_name).parent_path().string();
    const std::string key = digest({"analysis", file_stamp(analyzer), device.identity,
                                    source.may_include() ? folder : "", encode(request)});
    if (const auto stored = cache.load(key)) {
        Analysis analysis = decode_analysis(*stored);
        if (files_unchanged(analysis)) return accepted(std::move(analysis));
    }

    for (int round = 0; round < most_question_rounds; ++round) {
        const std::string answer = run_analyzer(analyzer, request, stop);
        Analysis analysis = decode_analysis(answer);
        if (analysis.questions.empty()) {
            cache.store(key, answer);
            return accepted(std::move(analysis));
        }
        if (stop.stop_requested()) fail("the analysis was stopped");
        if (!context) context = device.open();
        request.macros.merge(
            context->ask_macros(analysis.questions, join(source.compiler_options, " "), cache));
    }
    fail("its conditionals on the device's macros are nested more than {} deep", most_question_rounds);
}

/// The options that affect the code.
std::set<std::string> code_options(const Source& unit) {
    std::set options(unit.compiler_options.begin(), unit.compiler_options.end());
    for (const char* name : {"-cl-kernel-arg-info", "-w", "-Werror"}) options.erase(name);
    return options;
}

}  // namespace

std::filesystem::path find_analyzer() {
    if (const auto chosen = environment("CHORUS_ANALYZER")) return *chosen;
    const std::filesystem::path folder = module_containing(&analysis_time_limit).parent_path();
    const std::filesystem::path beside = folder / "chorus-analyze";
    return file_stamp(beside).empty() ? folder.parent_path() / "bin" / "chorus-analyze" : beside;
}

Analysis preprocess(const Source& source, const PhysicalDevice& device, const DiskCache& cache,
                    std::shared_ptr<const DeviceContext> context, const std::stop_token& stop) {
    return ask_analyzer(AnalysisRequest::Task::only_preprocess, source, device, cache, std::move(context),
                        stop);
}

/// Linked units are preprocessed one by one, and then analysed and built as a single text. Wherever that
/// might mean something else than linking them, this throws, and so leaves the linking to the driver.
Analysis analyze(const Source& source, const PhysicalDevice& device, const DiskCache& cache,
                 std::shared_ptr<const DeviceContext> context, const std::stop_token& stop) {
    using Task = AnalysisRequest::Task;
    if (source.linked.empty())
        return ask_analyzer(Task::analyze, source, device, cache, std::move(context), stop);

    Source joined{{}, source.file_name, {}, {}, source.compiler_options};
    for (std::size_t index = 0; index <= source.linked.size(); ++index) {
        const Source& unit = index == 0 ? source : source.linked[index - 1];
        if (code_options(unit) != code_options(source))
            fail("its linked units were compiled with different options");
        const Analysis part = preprocess(unit, device, cache, context, stop);
        if (!part.preprocessor_errors.empty()) throw Error(part.preprocessor_errors);
        joined.text += fmt::format("{}\n{}\n", part.original, unit_separator);
    }
    Analysis analysis = ask_analyzer(Task::join_and_analyze, joined, device, cache, std::move(context), stop);
    const std::string errors = analysis.preprocessor_errors + analysis.parser_errors;
    if (!errors.empty()) fail("its linked units cannot be read as one: {}", errors);
    if (std::ranges::any_of(analysis.kernels, &KernelSummary::uses_program_variables))
        fail("its linked units have variables at program scope");
    return analysis;
}

}  // namespace chorus
