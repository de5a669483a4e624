/// A program that OpenCL has compiled and CUDA runs. Its module loads in the background, while the user's
/// program prepares its first launch. A kernel that CUDA cannot take is rebuilt by OpenCL from the same PTX.
#pragma once

#include "providers/cuda/card.hpp"
#include "providers/cuda/module.hpp"
#include "providers/cuda/opencl_output.hpp"

namespace chorus::cuda {

class SelfTest;

class Program final : public CompiledProgram, public std::enable_shared_from_this<Program> {
public:
    /// Only the self-test's own programs have no `self_test`.
    Program(std::shared_ptr<const Card> card, std::shared_ptr<SelfTest> self_test, OpenclOutput output,
            std::string options);

    ~Program() override { Program::await(); }

    /// The cache's key for the output that belongs to a binary.
    static std::string key_of_binary(const Card& card, const std::string& binary);

    std::unique_ptr<CompiledKernel> kernel(const std::string& name,
                                           std::size_t base_offset_count) const override;
    std::vector<KernelSummary> summarize() const override { return output_.build.kernels; }
    DeviceBuild::Declaration declaration(const std::string& name) const override {
        return output_.kernels.at(name).declaration;
    }
    bool accepts_value(const std::string& name, std::size_t index,
                       std::span<const std::byte> value) const override;
    const std::string& log() const override { return output_.build.log; }
    Bytes variable_bytes() const override { return output_.variable_bytes; }
    std::string binary() const override;

    void await() const override;

    bool has_variables() const { return has_variables_; }

    /// Throws, with the cause, if CUDA cannot run the kernel.
    Function function(const std::string& name, ChannelOrders orders) const;
    /// The same for its coarsened form. That is assembled by the first call.
    Function coarse_function(const std::string& name) const;

    const opencl::Program& in_opencl() const;

private:
    const Module& module(ChannelOrders orders) const;

    const std::shared_ptr<const Card> card_;
    const std::shared_ptr<SelfTest> self_test_;
    const OpenclOutput output_;
    const std::string options_;
    std::map<std::string, KernelInterface, std::less<>> interfaces_;
    std::string refusal_;  ///< Of the whole program.
    bool has_variables_ = true;

    mutable std::mutex mutex_;
    mutable std::optional<Module> for_any_order_;
    mutable std::map<std::string, Module> coarse_;  ///< By kernel.
    mutable std::shared_ptr<const opencl::Program> in_opencl_;
    std::shared_future<Module> module_;
    ExitGuard exit_guard_{[this] { await(); }};
};

class Kernel final : public CompiledKernel {
public:
    Kernel(std::shared_ptr<const Program> program, std::string name, std::size_t base_offset_count)
        : CompiledKernel(base_offset_count),
          program_(std::move(program)),
          name_(std::move(name)),
          base_offset_count_(base_offset_count) {}

    std::string why_slow() const override;
    /// A command has only one buffer for `printf`.
    bool may_share_a_command() const override { return refusal().empty() && !function_.interface->prints; }
    bool needs_whole_image(std::span<const Operand> operands, std::size_t index) const override;

    /// Why the kernel must run through OpenCL. Empty if it need not. The first call waits for the module.
    const std::string& refusal() const;

    /// Null if there is a refusal.
    const Function* function(ChannelOrders orders);
    /// Null if the kernel cannot be coarsened.
    const Function* coarse_function();
    CompiledKernel& in_opencl();
    const std::shared_ptr<const Program>& program() const { return program_; }

private:
    bool runs_chunks_unchanged() const override { return refusal().empty(); }

    const std::shared_ptr<const Program> program_;
    const std::string name_;
    const std::size_t base_offset_count_;
    mutable std::once_flag loaded_;
    mutable Function function_;
    mutable std::string refusal_;
    Function for_any_order_;
    std::optional<Function> coarse_;  ///< Once it has been tried. It has no handle if that failed.
    std::unique_ptr<CompiledKernel> in_opencl_;
};

}  // namespace chorus::cuda
