/// One OpenCL device's builds of a program: the rewritten text where possible, and the original text once a
/// launch stays whole.
#pragma once

#include "base/disk_cache.hpp"
#include "providers/device_build.hpp"
#include "providers/opencl/program.hpp"
#include "providers/source.hpp"

#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace chorus::opencl {

class OpenclBuild final : public DeviceBuild {
public:
    /// Throws BuildError if the user's own text does not build.
    OpenclBuild(std::shared_ptr<const Context> context, const Source& source,
                std::shared_ptr<const AnalysisResult> analyzed, const DiskCache& cache, bool reproducible);
    /// Builds only the source as written, for this `reason`.
    OpenclBuild(std::shared_ptr<const Context> context, const Source& source, const std::string& reason,
                const DiskCache& cache, std::string_view saved);

    const std::string& text() const override;
    Bytes variable_bytes() const override;
    std::string saved() const override;
    void keep_preprocessed(const std::string& text) override { preprocessed_ = text; }
    void take_original_from(DeviceBuild& as_written) override;
    bool has_original() override;
    std::shared_ptr<DeviceKernel> kernel(const std::string& name, bool rewritten,
                                         std::uint64_t group_items) override;

    Declaration declaration(const std::string& name) override;
    bool accepts_value(const std::string& name, std::size_t index, std::span<const std::byte> value) override;

private:
    void build_unanalyzed();
    /// The text without includes, or else empty.
    const std::string& self_contained_text(bool rewritten) const;
    std::string options() const;
    /// The kernel as it was written, from a build that can describe its parameters.
    Kernel& kernel_to_query(const std::string& name);
    Program with_argument_info() const;
    std::shared_ptr<DeviceKernel> usual_kernel(const std::string& name, bool rewritten);
    const Program& original();
    /// A build with few enough registers for groups of `items`.
    std::shared_ptr<LateProgram> for_groups(std::uint64_t items, bool rewritten);

    const std::shared_ptr<const Context> context_;
    const Source& source_;
    const std::shared_ptr<const AnalysisResult> analyzed_;
    const DiskCache& cache_;
    std::string preprocessed_;  ///< Of a build as written that includes headers.
    std::optional<Program> rewritten_;
    std::shared_ptr<LateProgram> late_original_;

    mutable std::mutex mutex_;
    std::shared_ptr<const Program> original_;
    bool describes_itself_ = false;  ///< The original was built with its argument info.
    std::optional<Program> to_query_;
    std::map<std::string, std::unique_ptr<Kernel>> queried_;
    std::map<std::string, std::unique_ptr<Kernel>> for_trying_values_;
    std::map<std::tuple<std::string, bool, std::uint64_t>, std::shared_ptr<DeviceKernel>> created_;
    std::map<std::pair<bool, std::uint64_t>, std::shared_ptr<LateProgram>> for_large_groups_;
};

}  // namespace chorus::opencl
