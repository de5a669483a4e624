#pragma once

#include "runtime/opencl_build.hpp"
#include "runtime/runtime_state.hpp"
#include "runtime/source.hpp"

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace chorus::detail {

class KernelState;

/// A program on all of a runtime's devices. Whoever holds it must keep the runtime alive.
class ProgramState {
public:
    /// Builds on all devices at once. Throws BuildError if none accepts the source.
    ProgramState(RuntimeState& owner, Source source);
    /// For builds that have no source.
    ProgramState(RuntimeState& owner, std::vector<std::unique_ptr<DeviceBuild>> made,
                 std::vector<std::string> why_not);
    ProgramState(const ProgramState&) = delete;
    ProgramState& operator=(const ProgramState&) = delete;
    ~ProgramState();

    /// Throws, listing the kernels that there are, if none has this name.
    KernelState& kernel(std::string_view name) const;
    /// In the order of the source.
    std::vector<std::string> kernel_names() const;

    /// Of the text, its headers and its options, but not of where they are or how their lines end.
    std::string source_digest() const;

    RuntimeState& runtime;
    std::vector<std::unique_ptr<DeviceBuild>> builds;  ///< By device. Null where it is left out,
    std::vector<std::string> failures;                 ///< and here is why.

private:
    std::vector<std::shared_ptr<const Reading>> read_for_each_device();
    void list_kernels();
    [[noreturn]] void fail_everywhere(const std::vector<std::string>& logs) const;

    const Source source_;
    std::set<std::string> headers_;  ///< The digests of their contents.
    std::map<std::string, std::unique_ptr<KernelState>, std::less<>> kernels_;
};

}  // namespace chorus::detail
