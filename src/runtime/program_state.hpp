/// The state behind a `Program`: its builds on all devices, and its kernels. Its holder keeps
/// the runtime alive.
#pragma once

#include "runtime/runtime_state.hpp"

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace chorus::detail {

class KernelState;

/// By device. Null for one that is not open, or has failed.
using AnalysisResults = std::vector<std::shared_ptr<const AnalysisResult>>;
AnalysisResults analyze_for_each_device(RuntimeState& runtime, const Source& source);

/// The digest of each included file's contents, by its path.
using HeaderDigests = std::map<std::string, std::string>;
HeaderDigests headers_in(const AnalysisResults& results);

class ProgramState {
public:
    /// Builds on all devices at once. Throws BuildError if none accepts the source.
    ProgramState(RuntimeState& owner, Source source);
    /// The same for a C++ function object, which is a program of one kernel.
    ProgramState(RuntimeState& owner, const BackendKernel& kernel, std::span<const Parameter> parameters);
    ProgramState(const ProgramState&) = delete;
    ProgramState& operator=(const ProgramState&) = delete;
    ~ProgramState();

    /// Throws, listing the kernels that there are, if none has this name.
    KernelState& kernel(std::string_view name) const;
    /// In the order of the source.
    const std::vector<std::string>& kernel_names() const { return kernel_names_; }

    /// A digest of the text, headers and options, but not of their paths or the text's line endings.
    std::string source_digest() const;

    /// Program-scope variables live on one device: where a kernel first used them, or else `candidate`.
    DeviceId home_of_variables(DeviceId candidate);

    RuntimeState& runtime;
    std::vector<std::unique_ptr<DeviceBuild>> builds;  ///< By device. Null if the device is left out.
    std::vector<std::string> failures;                 ///< By device: why it is left out.
    HeaderDigests headers;

private:
    void list_kernels();
    [[noreturn]] void fail_everywhere(const std::vector<std::string>& logs) const;

    const Source source_;
    std::atomic<DeviceId> home_ = the_host;
    std::map<std::string, std::unique_ptr<KernelState>, std::less<>> kernels_;
    std::vector<std::string> kernel_names_;
};

}  // namespace chorus::detail
