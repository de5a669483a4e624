#include "runtime/checked_launch.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "footprint/wording.hpp"
#include "runtime/comparison.hpp"

#include <algorithm>

namespace chorus::detail {
namespace {

constexpr std::uint64_t most_checked_parts = 256;

std::span<std::byte> on_host(const BufferState& buffer, Access access) {
    return buffer.on_host({0, buffer.bytes()}, access);
}

void copy_buffer(const BufferState& from, const BufferState& to) {
    if (from.bytes() > 0) from.runtime->engine().copy(from.id, {0, from.bytes()}, to.id, 0);
}

bool hides_its_padding(const Parameter& parameter) {
    return parameter.fields.size() == 1 && parameter.fields.front().scalar == Parameter::Scalar::unknown;
}

/// A byte that neither the whole run nor the trial has changed may be padding, so it loses its poison.
void excuse_unwritten(const BufferState& before, const BufferState& reference, const BufferState& poisoned,
                      const BufferState& trial) {
    const std::span old = on_host(before, Access::read);
    const std::span right = on_host(reference, Access::read);
    const std::span spoilt = on_host(poisoned, Access::read);
    const std::span found = on_host(trial, Access::update);
    for (std::size_t at = 0; at < found.size(); ++at) {
        if (right[at] == old[at] && found[at] == spoilt[at]) found[at] = right[at];
    }
}

class CheckedLaunch {
public:
    CheckedLaunch(ProgramState& program, const KernelSummary& kernel, std::span<const Operand> operands,
                  const LaunchRequest& request)
        : program_(program),
          engine_(program.runtime.engine()),
          kernel_(kernel),
          operands_(operands),
          request_(request),
          footprint_(*request.spec->footprint),
          slots_(request.first_arguments()) {}

    std::shared_ptr<LaunchOperation> run() {
        const bool verifies = program_.runtime.options.verify;
        const Copies before = copies([&](Slot slot) { return verifies || writes(slot); });
        std::shared_ptr<LaunchOperation> launch = finish(request_);
        if (launch->blended()) {
            restore(before);
            std::shared_ptr<const LaunchSpec> whole = whole_spec(false);
            if (!whole)
                fail("two groups of {} race to write the same bytes, and no device can run it whole",
                     kernel_.name);
            return finish(with(std::move(whole), {}));
        }
        split_work_ = launch->report().devices;
        if (verifies) verify(before);
        return launch;
    }

private:
    using Copies =
        std::vector<std::unique_ptr<BufferState>>;  ///< By slot. Null stands for the buffer itself.

    const BufferState& buffer(Slot slot) const { return *operands_[slots_[slot]].buffer; }
    bool writes(Slot slot) const { return !footprint_.written_hull(slot).empty(); }
    ByteSet everything(Slot slot) const { return ByteRange{0, buffer(slot).bytes()}; }

    template <class Wanted>
    Copies copies(Wanted wanted, const Copies& of = {}) const {
        Copies result(slots_.size());
        for (Slot slot = 0; slot < slots_.size(); ++slot) {
            if (!wanted(slot)) continue;
            const BufferState& source = of.empty() ? buffer(slot) : *of[slot];
            result[slot] = std::make_unique<BufferState>(source.runtime, source.type, source.count, nullptr);
            copy_buffer(source, *result[slot]);
        }
        return result;
    }

    Copies copies(const Copies& of) const {
        return copies([](Slot) { return true; }, of);
    }

    void restore(const Copies& from) const {
        for (Slot slot = 0; slot < slots_.size(); ++slot) {
            if (from[slot] && !buffer(slot).read_only) copy_buffer(*from[slot], buffer(slot));
        }
    }

    /// The launch in one piece on one device, trusting no footprint. Null if it fits none.
    std::shared_ptr<const LaunchSpec> whole_spec(bool rewritten) const {
        auto footprint = std::make_shared<LaunchFootprint>(LaunchFootprint{footprint_.shape, {}});
        for (Slot slot = 0; slot < slots_.size(); ++slot)
            footprint->uses.push_back(
                {slot, Access::update,
                 Extent({Sweep::still(footprint_.shape.whole(), everything(slot).hull())}), slots_[slot]});
        LaunchSpec spec = *request_.spec;
        spec.footprint = footprint;
        spec.whole = true;
        spec.site = program_.runtime.sites.site(digest({"checking", spec.name}), 0);
        for (const DeviceIndex device : request_.spec->eligible) {
            if (!engine_.excess_demand(device, {footprint.get(), request_.buffers, spec.alignment, true})
                     .empty())
                continue;
            spec.eligible = {device};
            spec.kernels[device] = program_.builds[device]->kernel(
                spec.name, rewritten || !footprint_.shape.uniform() || !footprint_.shape.suits_drivers(),
                footprint_.shape.group_items());
            return std::make_shared<const LaunchSpec>(std::move(spec));
        }
        return nullptr;
    }

    LaunchRequest with(std::shared_ptr<const LaunchSpec> spec, const Copies& buffers) const {
        LaunchRequest request = request_;
        request.spec = std::move(spec);
        for (Slot slot = 0; slot < buffers.size(); ++slot) request.buffers[slot] = buffers[slot]->id;
        return request;
    }

    std::shared_ptr<LaunchOperation> finish(LaunchRequest request) const {
        auto launch = engine_.launch(std::move(request));
        engine_.wait(*launch);
        return launch;
    }

    /// Throws if the two differ in `where`. `what` is a format with the value found, and the one expected.
    void expect_same(Slot slot, std::span<const std::byte> found, const BufferState& expected,
                     const ByteSet& where, std::string_view what) const {
        const Parameter& parameter = kernel_.parameters[slots_[slot]];
        const auto difference = first_difference(parameter, found, on_host(expected, Access::read), where);
        if (!difference) return;
        throw VerificationError(
            fmt::format("verifying {} failed: element {} of {} {}", kernel_.name, difference->element,
                        describe(kernel_, slots_[slot]),
                        fmt::format(fmt::runtime(what), difference->found, difference->expected)),
            split_work_);
    }

    void verify(const Copies& before) const {
        const std::shared_ptr<const LaunchSpec> whole = whole_spec(false);
        if (!whole)
            return Log::write(fmt::format("{} is not verified: no device can hold it whole", kernel_.name));
        const Copies reference = copies(before);
        finish(with(whole, reference));
        try {
            for (Slot slot = 0; slot < slots_.size(); ++slot) {
                expect_same(slot, on_host(*reference[slot], Access::read), *before[slot],
                            everything(slot) - footprint_.touched(slot, footprint_.shape.whole()).written,
                            "changes from {1} to {0}, but lies outside what the kernel is said to write");
            }
            if (std::ranges::any_of(operands_,
                                    [](const Operand& operand) { return operand.declared != nullptr; }))
                verify_declarations(before, reference);
            for (Slot slot = 0; slot < slots_.size(); ++slot) {
                expect_same(slot, on_host(buffer(slot), Access::read), *reference[slot], everything(slot),
                            "is {} after the split run, but {} after a whole one");
            }
        } catch (const Error&) {
            restore(reference);
            throw;
        }
    }

    /// The schedule may have kept a chunk beside all that it wrongly touches. So the launch is cut into
    /// numbered parts, and for each bit of those numbers, the parts that have it run without the others: any
    /// two are once apart.
    void verify_declarations(const Copies& before, const Copies& reference) const {
        const std::shared_ptr<const LaunchSpec> spec = whole_spec(true);
        const SliceRange whole = footprint_.shape.whole();
        for (std::uint64_t width = divide_up(whole.size(), most_checked_parts); width < whole.size();
             width *= 2) {
            for (const std::uint64_t first : {std::uint64_t{0}, width}) {
                std::vector<SliceRange> parts;
                for (std::uint64_t begin = first; begin < whole.end; begin += 2 * width)
                    parts.push_back(SliceRange{begin, begin + width} & whole);
                run_alone(spec, parts, before, reference);
            }
        }
    }

    /// Runs the parts on buffers in which all is poisoned that they are not said to need.
    void run_alone(const std::shared_ptr<const LaunchSpec>& spec, std::span<const SliceRange> parts,
                   const Copies& before, const Copies& reference) const {
        const Copies poisoned = copies(before);
        std::vector<Touched> touched(slots_.size());
        for (Slot slot = 0; slot < slots_.size(); ++slot) {
            for (const SliceRange part : parts) {
                const Touched more = footprint_.touched(slot, part);
                touched[slot].needed.add(more.needed);
                touched[slot].written.add(more.written);
            }
            poison(kernel_.parameters[slots_[slot]], on_host(*poisoned[slot], Access::update),
                   everything(slot) - touched[slot].needed);
        }
        const Copies trial = copies(poisoned);
        for (const SliceRange part : parts) {
            LaunchRequest request = with(spec, trial);
            request.only = part;
            engine_.launch(std::move(request));
        }
        for (Slot slot = 0; slot < slots_.size(); ++slot) {
            expect_same(slot, on_host(*trial[slot], Access::read), *poisoned[slot],
                        everything(slot) - touched[slot].written,
                        "is written by a chunk whose footprint does not hold it");
        }
        for (Slot slot = 0; slot < slots_.size(); ++slot) {
            if (footprint_.has_private_copies(slot)) continue;
            if (hides_its_padding(kernel_.parameters[slots_[slot]]))
                excuse_unwritten(*before[slot], *reference[slot], *poisoned[slot], *trial[slot]);
            expect_same(
                slot, on_host(*trial[slot], Access::read), *reference[slot], touched[slot].written,
                "is {} when its chunk gets only the declared footprints, but {} after a whole run. The "
                "kernel reads more than is declared, or leaves out some of what overwrites() promises");
        }
    }

    ProgramState& program_;
    Engine& engine_;
    const KernelSummary& kernel_;
    std::span<const Operand> operands_;
    const LaunchRequest& request_;
    const LaunchFootprint& footprint_;
    std::vector<DeviceWork> split_work_;
    const SmallVector<std::size_t> slots_;  ///< The first argument of each.
};

}  // namespace

bool needs_checking(const Options& options, const LaunchSpec& spec) {
    if (spec.strategy == Strategy::whole) return false;
    return options.verify || (spec.strategy == Strategy::merge && spec.eligible.size() > 1 &&
                              std::ranges::any_of(spec.footprint->uses, &Use::may_blend));
}

std::shared_ptr<LaunchOperation> launch_checked(ProgramState& program, const KernelSummary& kernel,
                                                std::span<const Operand> operands,
                                                const LaunchRequest& request) {
    return CheckedLaunch(program, kernel, operands, request).run();
}

}  // namespace chorus::detail
