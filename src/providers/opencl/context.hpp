/// An open OpenCL device. Each device has a `cl_context` of its own, from which its queues, buffers
/// and builds come.
#pragma once

#include "base/memory.hpp"
#include "providers/opencl/selection.hpp"

#include <memory>

namespace chorus::opencl {

class Context final : public DeviceContext, public std::enable_shared_from_this<Context> {
public:
    explicit Context(SelectedDevice device);
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context() override;

    Link measure_link() const override;
    std::unique_ptr<Device> make_device(const DeviceTraits& traits, bool traced) const override;
    std::vector<ImageFormat> image_formats(ImageLayout::Kind kind, ImageAccess access) const override;
    std::unique_ptr<DeviceBuild> build(const Source& source,
                                       const std::shared_ptr<const AnalysisResult>& analyzed,
                                       const DiskCache& cache, bool reproducible) const override;
    MacroAnswers ask_macros(const std::vector<std::string>& names, const std::string& options,
                            const DiskCache& cache) const override;
    void check_source(const Source& source, bool links) const override;

    const SelectedDevice& device() const { return device_; }
    const Api& api() const { return device_.listed->platform.api; }
    cl_context handle() const { return context_.get(); }

    /// The least number that no other open context of this process has.
    unsigned ordinal() const { return ordinal_; }

    /// For short, blocking housekeeping that must not wait behind kernels.
    cl_command_queue service_queue() const { return service_queue_.get(); }

    /// On NVIDIA, an event costs four times as much in a queue that can time it.
    Handle<cl_command_queue> create_queue(bool timed = false) const;
    Handle<cl_mem> create_buffer(Bytes size, cl_mem_flags flags = 0, void* host = nullptr) const;

    /// Null if the driver will not pin so much.
    HostMemory allocate_pinned(Bytes size) const;

private:
    SelectedDevice device_;
    Handle<cl_context> context_;
    Handle<cl_command_queue> service_queue_;
    unsigned ordinal_;
};

}  // namespace chorus::opencl
