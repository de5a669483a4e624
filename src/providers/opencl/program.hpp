/// Wraps `cl_program` and `cl_kernel`: building, linking, the binary cache, and setting a chunk's arguments.
#pragma once

#include "base/disk_cache.hpp"
#include "providers/compiler.hpp"
#include "providers/opencl/context.hpp"
#include "providers/source.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace chorus::opencl {

std::string log_of(const Context& context, cl_program program);

/// Compiles one unit of a source, to be linked. Throws BuildError with the log.
Handle<cl_program> compile_unit(const Context& context, const Source& unit,
                                const std::string& more_options = {});

class Kernel final : public CompiledKernel {
public:
    Kernel(std::shared_ptr<const Context> context, Handle<cl_kernel> kernel, std::size_t base_offset_count);

    std::optional<std::string> ask_about_sub_groups(std::uint32_t query, std::span<const std::byte> input,
                                                    Bytes room) const override;

    bool may_share_a_command() const override { return true; }

    void set_argument(std::size_t index, Bytes size, const void* value);

    /// These skip the driver call if the argument is unchanged. A driver may reuse a handle for another
    /// object, so `serial` identifies the object. A serial of 0 always sets the argument.
    void update_value(std::size_t index, std::span<const std::byte> value);
    void update_object(std::size_t index, const void* handle, std::uint64_t serial = 0);

    /// Sets the chunk parameter, if there is one, and enqueues the grid.
    void enqueue(cl_command_queue queue, const command::Run& run, const Grid& grid,
                 std::span<const cl_event> after, cl_event* event);

private:
    /// Remembers the argument's key. False if it had that key already.
    bool update_key(std::size_t index, std::span<const std::byte> key);

    std::shared_ptr<const Context> context_;
    Handle<cl_kernel> kernel_;
    std::vector<std::vector<std::byte>> keys_;  ///< By argument: its value, or its object's serial.
};

class Program final : public CompiledProgram {
public:
    Program(std::shared_ptr<const Context> context, Handle<cl_program> built, std::string log)
        : context_(std::move(context)), program_(std::move(built)), log_(std::move(log)) {}

    // These three do the work of the `Compiler` functions with the same names.
    static std::shared_ptr<Program> compile(const std::shared_ptr<const Context>& context,
                                            const std::string& text, const std::string& options,
                                            const DiskCache* cache);
    static std::shared_ptr<Program> link(const std::shared_ptr<const Context>& context, const Source& source,
                                         const std::string& more_options);
    static std::shared_ptr<Program> restore(const std::shared_ptr<const Context>& context,
                                            const SavedBuild& saved, const std::string& options);

    std::unique_ptr<CompiledKernel> kernel(const std::string& name,
                                           std::size_t base_offset_count) const override {
        return opencl_kernel(name, base_offset_count);
    }
    std::vector<KernelSummary> summarize() const override;
    DeviceBuild::Declaration declaration(const std::string& name) const override;
    bool accepts_value(const std::string& name, std::size_t index,
                       std::span<const std::byte> value) const override;
    const std::string& log() const override { return log_; }
    Bytes variable_bytes() const override;
    std::string binary() const override;

    std::unique_ptr<Kernel> opencl_kernel(const std::string& name, std::size_t base_offset_count) const;
    std::vector<std::string> kernel_names() const;

    /// The binary, however long the driver takes to make it.
    std::string full_binary() const;

private:
    Handle<cl_kernel> create_kernel(const std::string& name) const;

    std::shared_ptr<const Context> context_;
    Handle<cl_program> program_;
    std::string log_;

    mutable std::mutex mutex_;
    mutable std::map<std::string, Handle<cl_kernel>> for_trying_values_;
};

}  // namespace chorus::opencl
