#include "runtime/program_state.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "runtime/analyzer_client.hpp"
#include "runtime/kernel_state.hpp"

#include <set>

namespace chorus::detail {

/// Devices with the same driver and model define the same macros, so they share one analysis.
AnalysisResults analyze_for_each_device(RuntimeState& runtime, const Source& source) {
    const std::span<const OpenDevice> opened = runtime.opened();
    std::vector<std::optional<std::size_t>> first_alike(opened.size());
    std::map<std::string_view, std::size_t> first_by_identity;
    for (DeviceId device = 0; device < opened.size(); ++device) {
        if (opened[device].context && runtime.devices()[device].capabilities.runs_opencl_c &&
            !runtime.engine().has_failed(device))
            first_alike[device] =
                first_by_identity.emplace(runtime.devices()[device].identity, device).first->second;
    }

    AnalysisResults results(opened.size());
    in_parallel(opened.size(), [&](std::size_t device) {
        if (first_alike[device] != device) return;
        AnalysisResult analyzed;
        try {
            if (!source.linked.empty()) fail("it is linked from several units");
            analyzed.analysis =
                analyze(source, runtime.devices()[device], runtime.cache(), opened[device].context);
        } catch (const Error& error) {
            analyzed.failure = error.what();
        }
        results[device] = std::make_shared<const AnalysisResult>(std::move(analyzed));
    });
    for (std::size_t device = 0; device < opened.size(); ++device)
        results[device] = results[first_alike[device].value_or(device)];
    return results;
}

HeaderDigests headers_in(const AnalysisResults& results) {
    HeaderDigests headers;
    for (const auto& analyzed : results) {
        if (!analyzed || !analyzed->analysis) continue;
        for (const auto& [path, contents] : analyzed->analysis->files) {
            if (!contents.empty()) headers.emplace(path, contents);
        }
    }
    return headers;
}

ProgramState::ProgramState(RuntimeState& owner, Source source)
    : runtime(owner), builds(owner.devices().size()), source_(std::move(source)) {
    const auto runs_source = [](const PhysicalDevice& device) { return device.capabilities.runs_opencl_c; };
    if (std::ranges::none_of(runtime.devices(), runs_source))
        fail("a SyclRuntime runs no OpenCL C. Use its own parallel_for and reduce");
    for (DeviceId device = 0; device < builds.size(); ++device) {
        const std::string& name = runtime.infos()[device].name;
        failures.push_back(runtime.opened()[device].failure);
        if (runtime.engine().has_failed(device)) failures.back() = name + " is left out: it has failed";
        if (!runs_source(runtime.devices()[device]))
            failures.back() = name + " is left out: it runs no OpenCL C";
    }
    if (std::ranges::none_of(failures, &std::string::empty))
        fail("cannot build {}: no device is left\n  {}", source_.file_name, join(failures, "\n  "));
    const trace::Scope scope(runtime.engine().recorder(), trace::Activity::build, source_.file_name);
    const AnalysisResults results = analyze_for_each_device(runtime, source_);
    headers = headers_in(results);
    std::vector<std::string> logs(builds.size());
    in_parallel(builds.size(), [&](std::size_t device) {
        if (!results[device]) return;
        try {
            builds[device] = runtime.opened()[device].context->build(
                source_, results[device], runtime.cache(), runtime.options().reproducible);
        } catch (const Error& error) {
            logs[device] = error.what();
            failures[device] = fmt::format("{} is left out: it cannot build {}:\n{}",
                                           runtime.infos()[device].name, source_.file_name, error.what());
        }
    });
    if (std::ranges::none_of(builds, [](const auto& build) { return build != nullptr; }))
        fail_everywhere(logs);
    list_kernels();
}

ProgramState::ProgramState(RuntimeState& owner, const BackendKernel& kernel,
                           std::span<const Parameter> parameters)
    : runtime(owner), builds(owner.devices().size()), failures(builds.size()), source_{} {
    const trace::Scope scope(runtime.engine().recorder(), trace::Activity::build, kernel.name);
    in_parallel(builds.size(), [&](std::size_t device) {
        const OpenDevice& open = runtime.opened()[device];
        failures[device] = open.failure;
        try {
            if (open.context) builds[device] = open.context->build_function(kernel, parameters);
        } catch (const Error& error) {
            failures[device] = fmt::format("{} is left out: {}", runtime.infos()[device].name, error.what());
        }
    });
    if (std::ranges::none_of(failures, &std::string::empty))
        throw BuildError(fmt::format("no device can run {}\n  {}", kernel.name, join(failures, "\n  ")));
    list_kernels();
}

void ProgramState::list_kernels() {
    for (const auto& build : builds) {
        if (!build) continue;
        for (const KernelSummary& summary : build->kernels()) {
            if (kernels_.contains(summary.name)) continue;
            kernels_[summary.name] = std::make_unique<KernelState>(*this, summary);
            kernel_names_.push_back(summary.name);
        }
    }
}

ProgramState::~ProgramState() = default;

DeviceId ProgramState::home_of_variables(DeviceId candidate) {
    DeviceId home = the_host;
    return home_.compare_exchange_strong(home, candidate) ? candidate : home;
}

void ProgramState::fail_everywhere(const std::vector<std::string>& logs) const {
    std::string message = fmt::format("cannot build {}", source_.file_name);
    std::string_view last_identity;
    for (std::size_t device = 0; device < logs.size(); ++device) {
        const PhysicalDevice& listed = runtime.devices()[device];
        if (logs[device].empty() || listed.identity == last_identity) continue;
        last_identity = listed.identity;
        message += fmt::format("\non {}:\n{}", listed.model, logs[device]);
    }
    if (source_.text.ends_with(".cl") && source_.text.find('\n') == std::string::npos)
        message += "\nThat source looks like the name of a file, which is for build_file.";
    if (source_.directives.find(" -D") != std::string::npos)
        message += "\nA macro's value holds ' -D'. Give each build option as a string of its own.";
    throw BuildError(message);
}

std::string ProgramState::source_digest() const {
    std::string text(without_byte_order_mark(source_.text));
    std::erase(text, '\r');
    std::set<std::string> contents;
    for (const auto& header : headers) contents.insert(header.second);
    return digest({text, source_.directives, join(source_.compiler_options, " "),
                   join(std::vector(contents.begin(), contents.end()), " ")});
}

KernelState& ProgramState::kernel(std::string_view name) const {
    if (const auto found = kernels_.find(name); found != kernels_.end()) return *found->second;
    std::vector<std::string> names = kernel_names();
    std::ranges::sort(names);
    fail("{} has no kernel named '{}'. {}", source_.file_name, name,
         names.empty() ? "It has none at all" : "It has: " + join(names, ", "));
}

}  // namespace chorus::detail
