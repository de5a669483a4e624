#include "providers/cuda/program.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "providers/cuda/image.hpp"
#include "providers/cuda/ptx_coarsening.hpp"
#include "providers/cuda/self_test.hpp"

namespace chorus::cuda {
namespace {

std::string_view ptx_of(const OpenclOutput& output) {
    const std::string_view binary = output.build.binary;
    return binary.substr(0, binary.find('\0'));
}

}  // namespace

Program::Program(std::shared_ptr<const Card> card, std::shared_ptr<SelfTest> self_test, OpenclOutput output,
                 std::string options)
    : card_(std::move(card)),
      self_test_(std::move(self_test)),
      output_(std::move(output)),
      options_(std::move(options)) {
    try {
        Translation translation = translate(ptx_of(output_), ChannelOrders::plain);
        interfaces_ = translation.kernels;
        has_variables_ = translation.has_variables;
        module_ = std::async(std::launch::async, [this, translation = std::move(translation)] {
            return Module(card_->context(), translation, options_);
        });
    } catch (const Error& error) {
        refusal_ = fmt::format("its program's PTX is refused: {}", error.what());
    }
}

std::string Program::key_of_binary(const Card& card, const std::string& binary) {
    return digest({"binary", card.opencl()->device().identity, binary});
}

void Program::await() const {
    if (module_.valid()) module_.wait();
}

std::unique_ptr<CompiledKernel> Program::kernel(const std::string& name,
                                                std::size_t base_offset_count) const {
    const auto found = output_.kernels.find(name);
    if (found == output_.kernels.end()) fail("the program has no kernel named {}", name);
    const PhysicalDevice& device = card_->opencl()->device();
    auto kernel = std::make_unique<Kernel>(shared_from_this(), name, base_offset_count);
    kernel->limits = {found->second.group_items, device.capabilities.largest_group_sizes};
    kernel->utmost_limits = {device.info.largest_group, device.capabilities.largest_group_sizes};
    kernel->local_memory = found->second.local_memory;
    kernel->private_memory = found->second.private_memory;
    kernel->preferred_multiple = found->second.preferred_multiple;
    return kernel;
}

bool Program::accepts_value(const std::string& name, std::size_t index,
                            std::span<const std::byte> value) const {
    const auto found = interfaces_.find(name);
    if (found == interfaces_.end() || !found->second.refusal.empty())
        return in_opencl().accepts_value(name, index, value);
    return found->second.parameters.at(index).size == value.size();
}

/// Whoever asks for the binary will restore it in a later run.
std::string Program::binary() const {
    output_.store(card_->cache(), key_of_binary(*card_, output_.build.binary));
    return output_.build.binary;
}

const Module& Program::module(ChannelOrders orders) const {
    if (orders == ChannelOrders::plain || has_variables_) return module_.get();
    const std::lock_guard lock(mutex_);
    if (!for_any_order_)
        for_any_order_.emplace(card_->context(), translate(ptx_of(output_), orders), options_);
    return *for_any_order_;
}

Function Program::function(const std::string& name, ChannelOrders orders) const {
    if (!refusal_.empty()) throw Error(refusal_);
    const auto found = interfaces_.find(name);
    if (found == interfaces_.end()) fail("its program's PTX does not have it");
    if (!found->second.refusal.empty()) throw Error(found->second.refusal);
    // Kernels that share variables must all run in the same driver.
    for (const auto& [other, interface] : interfaces_) {
        if (self_test_ && (has_variables_ || other == name)) self_test_->require(interface);
    }
    return module(orders).function(name);
}

Function Program::coarse_function(const std::string& name) const {
    const std::lock_guard lock(mutex_);
    if (!coarse_.contains(name))
        coarse_.try_emplace(name, card_->context(),
                            coarsened(translate(ptx_of(output_), ChannelOrders::plain), name), options_);
    return coarse_.at(name).function(name);
}

const opencl::Program& Program::in_opencl() const {
    const std::lock_guard lock(mutex_);
    if (!in_opencl_) in_opencl_ = opencl::Program::restore(card_->opencl(), output_.build, options_);
    if (!in_opencl_) fail("OpenCL does not take its own binary back");
    return *in_opencl_;
}

const std::string& Kernel::refusal() const {
    std::call_once(loaded_, [this] {
        try {
            function_ = program_->function(name_, ChannelOrders::plain);
        } catch (const Error& error) {
            refusal_ = error.what();
        }
    });
    return refusal_;
}

std::string Kernel::why_slow() const {
    return refusal().empty()
               ? ""
               : "it runs through OpenCL, and its data travels through the host each time, because " +
                     refusal_;
}

/// A kernel that runs through OpenCL gets that driver's whole images, and normalized coordinates are
/// fractions of the array's size.
bool Kernel::needs_whole_image(std::span<const Operand> operands, std::size_t index) const {
    const auto is_normalized = [&](const KernelInterface::Sampler& sampler) {
        return state_of(sampler, operands).normalized != 0;
    };
    return !refusal().empty() || !orders_needed(operands) ||
           std::ranges::any_of(function_.interface->parameters.at(index).samplers, is_normalized);
}

const Function* Kernel::function(ChannelOrders orders) {
    if (!refusal().empty()) return nullptr;
    if (orders == ChannelOrders::plain) return &function_;
    if (for_any_order_.handle == nullptr) for_any_order_ = program_->function(name_, orders);
    return &for_any_order_;
}

const Function* Kernel::coarse_function() try {
    if (!coarse_) coarse_ = program_->coarse_function(name_);
    return coarse_->handle != nullptr ? &*coarse_ : nullptr;
} catch (const Error&) {
    coarse_.emplace();
    return nullptr;
}

CompiledKernel& Kernel::in_opencl() {
    if (!in_opencl_) in_opencl_ = program_->in_opencl().kernel(name_, base_offset_count_);
    return *in_opencl_;
}

}  // namespace chorus::cuda
