/// Wraps `cl_program` and `cl_kernel`: building, linking, the binary cache, and setting a chunk's arguments.
#pragma once

#include "analysis/analysis.hpp"
#include "base/disk_cache.hpp"
#include "base/exit_guard.hpp"
#include "providers/command.hpp"
#include "providers/opencl/context.hpp"

#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace chorus::opencl {

class LateProgram;

/// Source that is compiled by itself, to be linked.
struct Unit {
    std::string text;
    std::string options;
    std::map<std::string, std::string> headers;  ///< By the name that includes them.
};

Unit unprocessed_unit(const Source& source);

std::string log_of(const Context& context, cl_program program);

/// Throws BuildError with the log.
Handle<cl_program> compile_unit(const Context& context, const Unit& unit);

/// The driver would not start a kernel, for want of resources such as registers. Nothing has run.
class GroupTooLarge : public Error {
public:
    using Error::Error;
};

/// Setting arguments is not thread-safe, so only the device's `submit` may launch a kernel.
class Kernel final : public DeviceKernel {
public:
    /// `base_offset_count` is 0 for an original kernel, which has no chunk parameter.
    Kernel(std::shared_ptr<const Context> context, Handle<cl_kernel> kernel, std::size_t base_offset_count);

    std::optional<std::string> ask_about_sub_groups(std::uint32_t query, std::span<const std::byte> input,
                                                    Bytes room) const override;

    /// A rewritten kernel is a few percent slower on a card. So once this kernel has often run as a single
    /// chunk, `original` is built, and `fastest_for` returns its kernel of this name for such launches.
    void set_original(std::shared_ptr<LateProgram> original, std::string name);
    Kernel& fastest_for(const command::Run& run);
    /// A driver that `understates_groups` tells only at a launch whether a large group has enough registers.
    /// If it has not, `rebuild` makes a kernel with fewer, and `fastest_for` returns that from then on.
    void set_rebuild(std::function<std::unique_ptr<Kernel>()> rebuild) { rebuild_ = std::move(rebuild); }
    /// False if there is no further build to try.
    bool rebuild_for_groups();

    bool takes_base_offsets() const { return !chunk_.empty(); }
    cl_kernel handle() const { return kernel_.get(); }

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
    std::vector<std::uint64_t> chunk_;

    std::shared_ptr<LateProgram> original_;
    std::string name_;
    unsigned whole_runs_ = 0;
    std::unique_ptr<Kernel> original_kernel_;
    std::function<std::unique_ptr<Kernel>()> rebuild_;
    std::unique_ptr<Kernel> rebuilt_;
};

/// A text, built for one device.
class Program {
public:
    /// Throws BuildError with the compiler's log. With a cache, the text must include nothing.
    Program(std::shared_ptr<const Context> context, const std::string& text, std::string options,
            const DiskCache* cache);
    Program(std::shared_ptr<const Context> context, std::span<const Unit> units);
    /// None if the driver does not take what `saved` gave.
    static std::optional<Program> restore(std::shared_ptr<const Context> context, std::string_view saved,
                                          const std::string& options);

    std::unique_ptr<Kernel> kernel(const std::string& name, std::size_t base_offset_count) const;

    /// The summaries that the driver can give, for a program that the analyzer could not read. The program
    /// must have been built with -cl-kernel-arg-info, and not from the cache.
    std::vector<KernelSummary> summarize() const;

    cl_program handle() const { return program_.get(); }
    const std::string& log() const { return log_; }
    Bytes variable_bytes() const;
    std::string binary() const;
    /// An encoded SavedBuild.
    std::string saved(std::vector<KernelSummary> kernels = {}, std::string preprocessed = {}) const;

private:
    explicit Program(std::shared_ptr<const Context> context) : context_(std::move(context)) {}
    bool load(std::string_view saved, const std::string& options);
    void compile(const std::string& text, const std::string& options);
    Handle<cl_kernel> create_kernel(const std::string& name) const;

    std::shared_ptr<const Context> context_;
    Handle<cl_program> program_;
    std::string log_;
};

/// A program that is built in the background, from when it is first asked for.
class LateProgram {
public:
    using Build = std::function<std::shared_ptr<const Program>()>;
    explicit LateProgram(Build build) : build_(std::move(build)) {}
    explicit LateProgram(std::shared_ptr<const Program> built);

    /// Whether the program was there from the start, so that asking for it costs nothing.
    bool is_built() const { return is_built_; }

    /// Null until the build has finished. Throws if the build failed.
    const Program* if_ready();
    /// Waits for the build.
    const Program& get();

private:
    void settle();

    Build build_;
    const bool is_built_ = false;
    std::mutex mutex_;
    std::shared_future<std::shared_ptr<const Program>> program_;
    ExitGuard exit_guard_{[this] { settle(); }};
};

}  // namespace chorus::opencl
