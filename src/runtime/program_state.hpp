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

/// A program on all of a runtime's devices. Whoever holds it must keep the runtime alive.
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
    std::vector<std::string> kernel_names() const;

    /// Of the text, its headers and its options, but not of where they are or how their lines end.
    std::string source_digest() const;

    /// Variables at program scope live in one device's memory. This is the device where a kernel first used
    /// them, and `candidate` if none has.
    DeviceId home_of_variables(DeviceId candidate);

    RuntimeState& runtime;
    std::vector<std::unique_ptr<DeviceBuild>> builds;  ///< By device. Null where it is left out,
    std::vector<std::string> failures;                 ///< and here is why.
    HeaderDigests headers;

private:
    void list_kernels();
    [[noreturn]] void fail_everywhere(const std::vector<std::string>& logs) const;

    const Source source_;
    std::atomic<DeviceId> home_ = the_host;
    std::map<std::string, std::unique_ptr<KernelState>, std::less<>> kernels_;
};

}  // namespace chorus::detail
