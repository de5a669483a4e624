#include "runtime/spec_builder.hpp"

#include "analysis/wording.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/option_table.hpp"
#include "base/text.hpp"
#include "runtime/argument_check.hpp"
#include "runtime/footprint_builder.hpp"
#include "runtime/memory_fit.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace chorus::detail {
namespace {

/// What a launch may fall back on, when no device has room for it. Each includes those before it.
enum class Fallback : std::uint8_t { none, host_memory, another_maker };

class SpecBuilder {
public:
    SpecBuilder(ProgramState& program, const std::string& name, const Invocation& call,
                const LaunchRequest& request, const std::optional<NegotiatedLimits>& negotiated,
                std::set<DeviceId>& tried, Fallback fallback)
        : program_(program),
          runtime_(program.runtime),
          call_(call),
          operands_(request.operands),
          request_(request),
          negotiated_(negotiated),
          tried_(tried),
          fallback_(fallback) {
        spec_.name = name;
        spec_.source = program.source();
        spec_.kernels.resize(program.builds.size());
    }

    std::shared_ptr<const LaunchSpec> build() {
        const Range& range = call_.range;
        find_candidates();
        if (call_.typed)
            leave_out([&](const Candidate& candidate) {
                return check_arguments(*candidate.summary, *call_.typed);
            });
        if (std::ranges::count(range.global_size(), 0U) > 0) return nullptr;
        leave_out([&](const Candidate& candidate) {
            return tried_.contains(candidate.device) ? "it cannot run this launch" : unsuitable(candidate);
        });
        keep_devices_that_agree();
        load_kernels(can_be_rewritten());
        for (const Candidate& candidate : candidates_)
            spec_.alignment = std::max(spec_.alignment, candidate.summary->alignment);
        describe_storage();
        settle_footprint(range);
        prefer_a_cut_that_fits();
        const Shape& shape = spec_.footprint->shape;
        if (spec_.whole && shape.uniform() && shape.suits_drivers() && !summary().uses_program_variables)
            load_kernels(false);
        try {
            leave_out([&](const Candidate& candidate) { return over_limits(candidate, shape); });
        } catch (const Error& error) {
            throw BeyondLimits(error.what());
        }
        fit_into_memory();

        spec_.is_provisional = program_.is_as_written;
        spec_.has_one_build = std::ranges::count(program_.builds, nullptr) + 1 == std::ssize(program_.builds);
        // Nothing is known of a kernel that runs as written, and keeping its launches in order costs nothing.
        spec_.stateful = spec_.may_print || summary().uses_program_variables || program_.is_as_written;
        if (summary().uses_program_variables) keep_home_of_variables();
        if (spec_.stateful && spec_.strategy != Strategy::speculate) candidates_.resize(1);
        for (const Candidate& candidate : candidates_) {
            spec_.eligible.push_back(candidate.device);
            const std::string why_slow = spec_.kernels[candidate.device]->why_slow();
            if (!why_slow.empty())
                spec_.notes.push_back(
                    fmt::format("on {}, {}", runtime_.infos()[candidate.device].name, why_slow));
        }
        spec_.is_deterministic = is_inferred_ && !spec_.stateful && !summary().may_rely_on_warps;
        spec_.may_be_replayed = spec_.runs_as_plain_calls();
        offer_other_cuts();
        if (spec_.eligible.size() > 1 && uses_helpers())
            spec_.helpers = runtime_.helper_programs().common(spec_.eligible);
        const std::string identity = digest(
            {candidates_.front().build->identity(), spec_.name,
             spec_.whole ? "whole" : name_of(spec_.strategy),
             std::to_string(shape.axis()) + private_copy_class() + (is_inspected() ? ", inspected" : "")});
        spec_.profile = runtime_.profiles().profile(identity, shape.items());
        for (const std::string& note : spec_.notes) runtime_.log()("{}: {}", spec_.name, note);
        return std::make_shared<const LaunchSpec>(std::move(spec_));
    }

private:
    struct Candidate {
        DeviceId device;
        DeviceBuild* build;
        const KernelSummary* summary;

        bool is_rewritten() const { return build->why_not_rewritten().empty() && summary->is_rewritten; }
    };

    const KernelSummary& summary() const { return *candidates_.front().summary; }

    bool is_inspected() const { return call_.inspected != nullptr && !call_.inspected->by_access.empty(); }

    /// A declaration fixes the cut, and an inspection holds only for the cut that it was made for.
    bool has_a_free_cut() const {
        return call_.is_direct && is_inferred_ && !is_inspected() && spec_.strategy < Strategy::speculate;
    }

    std::vector<LaunchFootprint> other_cuts() const {
        if (!has_a_free_cut()) return {};
        std::uint64_t most_items = summary().required_local == Sizes{} ? UINT64_MAX : 0;
        for (const Candidate& candidate : candidates_) {
            const GroupLimits& limits = spec_.kernels[candidate.device]->limits;
            most_items = std::min({most_items, limits.items, limits.sizes[0]});
        }
        return infer_other_cuts(OperandCall(summary(), operands_).call, *spec_.footprint, most_items);
    }

    void offer_other_cuts() {
        if (spec_.eligible.size() == 1 && devices_to_predict(options_) == 0) return;
        spec_.cuts.may_fold = has_a_free_cut();
        for (LaunchFootprint& cut : other_cuts())
            spec_.cuts.others.push_back(std::make_shared<const LaunchFootprint>(std::move(cut)));
    }

    std::vector<DeviceId> devices() const {
        std::vector<DeviceId> ids;
        std::ranges::transform(candidates_, std::back_inserter(ids), &Candidate::device);
        return ids;
    }

    /// Each slice of a strided cut spans its whole buffer, and so streams through a device badly, if at all.
    void prefer_a_cut_that_fits() {
        if (!has_a_free_cut() || fit_.streams_well(devices())) return;
        if (auto cut = fit_.narrower_cut(devices(), other_cuts()))
            spec_.footprint = std::make_shared<const LaunchFootprint>(std::move(*cut));
    }

    /// Devices that work in place exchange nothing.
    bool uses_helpers() const {
        const auto is_large = [&](const Use& use) {
            const Bytes least = use.access == Access::accumulate ? tuning::least_combined_on_device
                                                                 : tuning::least_compared_on_device;
            return use.is_scattered() || (needs_private_copy(use.access) &&
                                          use.extent.hull(spec_.footprint->shape.whole()).size() >= least);
        };
        return !spec_.whole && std::ranges::any_of(spec_.footprint->uses, is_large) &&
               any_has_own_memory(spec_.eligible);
    }

    bool any_has_own_memory(std::span<const DeviceId> devices) const {
        return std::ranges::any_of(
            devices, [&](DeviceId device) { return !runtime_.devices()[device].traits.zero_copy; });
    }

    /// What a split costs depends on the size of its private copies, so timings hold only for about one size.
    std::string private_copy_class() const {
        Bytes size = 0;
        for (const Use& use : spec_.footprint->uses)
            size += needs_private_copy(use.access) ? use.extent.size(spec_.footprint->shape.whole()) : 0;
        return size < mebibyte ? "" : fmt::format(", 4^{}", std::bit_width(size) / 2);
    }

    void find_candidates() {
        for (DeviceId device = 0; device < program_.builds.size(); ++device) {
            DeviceBuild* const build = program_.builds[device].get();
            if (build == nullptr) {
                spec_.notes.push_back(program_.failures[device]);
                continue;
            }
            candidates_.push_back({device, build, build->summary(spec_.name)});
            if (lead_summary_ == nullptr && runtime_.devices()[device].is_lead)
                lead_summary_ = candidates_.back().summary;
        }
        leave_out([](const Candidate& candidate) {
            return candidate.summary == nullptr ? "the source has no such kernel under its macros"
                                                : std::string();
        });
        const auto kinds = [](const Parameter& parameter) {
            return std::pair(parameter.kind, parameter.kind == Parameter::Kind::value ? parameter.size : 0);
        };
        if (call_.typed) return;
        // Untyped arguments were checked only against one summary, which is a lead device's if any has the
        // kernel.
        leave_out(
            [&, &first = lead_summary_ != nullptr ? *lead_summary_ : summary()](const Candidate& candidate) {
                const bool alike =
                    std::ranges::equal(candidate.summary->parameters, first.parameters, {}, kinds, kinds);
                return alike ? std::string() : "its macros give the kernel other parameters";
            });
    }

    /// Drops each device for which `objection` returns a reason. Throws if no device is left.
    template <class Objection>
    void leave_out(Objection objection) {
        std::vector<std::string> reasons;
        std::erase_if(candidates_, [&](const Candidate& candidate) {
            std::string reason = objection(candidate);
            if (reason.empty()) return false;
            spec_.notes.push_back(
                fmt::format("{} is left out: {}", runtime_.infos()[candidate.device].name, reason));
            reasons.push_back(std::move(reason));
            return true;
        });
        if (!candidates_.empty()) return;
        const auto built = std::ssize(program_.builds) -
                           (program_.is_as_written ? std::ranges::count(program_.builds, nullptr) : 0);
        if (std::ranges::count(reasons, reasons.front()) == built) throw Error(reasons.front());
        fail("no device can run it\n  {}", join(spec_.notes, "\n  "));
    }

    std::string unsuitable(const Candidate& candidate) const {
        const std::vector<double>& shares = runtime_.options().shares;
        if (!shares.empty() && shares[candidate.device] == 0) return "its share is zero";
        if (candidate.summary->uses_fp64 && !runtime_.infos()[candidate.device].fp64)
            return "the device has no double precision";
        if (std::string objection = objection_to_minor_device(candidate); !objection.empty())
            return objection;
        for (std::size_t index = 0; index < operands_.size(); ++index) {
            if (!operands_[index].image) continue;
            std::string objection = objection_to_image(candidate.device, *operands_[index].image,
                                                       candidate.summary->parameters[index].is_const);
            if (!objection.empty()) return objection;
        }
        return {};
    }

    bool any_lead_works() const {
        for (DeviceId device = 0; device < runtime_.devices().size(); ++device) {
            if (runtime_.devices()[device].is_lead && runtime_.opened()[device].context &&
                !runtime_.engine().has_failed(device))
                return true;
        }
        return false;
    }

    /// A program that was told of the lead devices' maker may have prepared its data for their kernel, and
    /// may rely on their warps. But if they refuse the kernel, then it was not written for them.
    std::string objection_to_minor_device(const Candidate& candidate) const {
        const PhysicalDevice& device = runtime_.devices()[candidate.device];
        if (!runtime_.shows_maker() || device.is_lead || (lead_summary_ == nullptr && any_lead_works()))
            return {};
        const bool needs_maker =
            candidate.summary->shares_in_groups &&
            (fallback_ != Fallback::another_maker || candidate.summary->may_rely_on_warps);
        if (needs_maker && !device.is_akin_to(runtime_.lead()))
            return fmt::format(
                "the kernel's work-items may share data in ways that only {} allows. --identity chorus lifts "
                "this rule",
                runtime_.lead().model);
        return lead_summary_ == nullptr || candidate.summary->code_digest == lead_summary_->code_digest
                   ? ""
                   : "its macros give it a different kernel";
    }

    /// Devices that may run parts of one launch have the same text here.
    std::string code_of(const Candidate& candidate) const {
        const PhysicalDevice& device = runtime_.devices()[candidate.device];
        // Only a deferred device's rewritten text has been through a trial of its compiler.
        if (!candidate.is_rewritten())
            return candidate.build->identity() + (device.traits.is_deferred ? device.identity : "");
        const std::string& code = candidate.summary->code_digest;
        return (code.empty() ? candidate.build->identity() : code) +
               (candidate.summary->uses_sub_groups ? device.identity : "");
    }

    /// If the devices' macros give them different kernels, this keeps the strongest group of devices that
    /// agree.
    void keep_devices_that_agree() {
        std::map<std::string, std::pair<bool, double>> strengths;
        for (const Candidate& candidate : candidates_) {
            const PhysicalDevice& device = runtime_.devices()[candidate.device];
            auto& [has_a_lead, speed] = strengths[code_of(candidate)];
            has_a_lead = has_a_lead || device.is_lead;
            speed += device.traits.nominal_speed;
        }
        if (strengths.size() == 1) return;
        const Candidate strongest =
            std::ranges::max(candidates_, {}, [&](const Candidate& c) { return strengths[code_of(c)]; });
        leave_out([&](const Candidate& candidate) -> std::string {
            if (code_of(candidate) == code_of(strongest)) return {};
            if (!candidate.build->why_not_rewritten().empty()) return candidate.build->why_not_rewritten();
            if (!candidate.summary->is_rewritten) return candidate.summary->whole_reason;
            return candidate.summary->code_digest == strongest.summary->code_digest
                       ? "the kernel uses sub-groups, whose size differs between kinds of device"
                       : "its macros give it a different kernel";
        });
        for (const Candidate& candidate : candidates_) tried_.insert(candidate.device);
    }

    std::string objection_to_image(DeviceId device, const ImageLayout& layout, bool read_only) const {
        const Capabilities& capabilities = runtime_.devices()[device].capabilities;
        if (capabilities.has_images == 0) return "the device has no images";
        const Sizes most = capabilities.largest_image(layout.kind);
        if (!std::ranges::equal(layout.size, most, std::less_equal()))
            return fmt::format("an image of {} is beyond the device's {}", spell(layout.size, 3),
                               spell(most, 3));
        if (layout.bytes() > runtime_.infos()[device].largest_allocation)
            return fmt::format("an image of {} is beyond the device's largest allocation",
                               format_bytes(layout.bytes()));
        using enum DeviceContext::ImageAccess;
        const auto formats =
            runtime_.opened()[device].context->image_formats(layout.kind, read_only ? read : write);
        const bool has_format =
            std::ranges::count(formats, std::pair(layout.channel_order, layout.channel_type)) > 0;
        return has_format ? "" : "the device lacks the image's format";
    }

    /// The first launch that uses a program's variables settles where they live. It prefers a device that can
    /// also run the program's other kernels.
    void keep_home_of_variables() {
        const auto runs_all = [&](const Candidate& candidate) {
            return runtime_.infos()[candidate.device].fp64 ||
                   std::ranges::none_of(candidate.build->kernels(), [](const KernelSummary& k) {
                       return k.uses_program_variables && k.uses_fp64;
                   });
        };
        const auto preferred = std::ranges::find_if(candidates_, runs_all);
        const DeviceId home = program_.home_of_variables(
            (preferred == candidates_.end() ? candidates_.front() : *preferred).device);
        leave_out([&](const Candidate& candidate) {
            return candidate.device == home ? std::string()
                                            : "the program's variables are on " + runtime_.infos()[home].name;
        });
    }

    bool can_be_rewritten() const { return std::ranges::all_of(candidates_, &Candidate::is_rewritten); }

    std::string reason_in_program() const {
        if (options_.split == Split::never) return "splitting is turned off";
        if (keeps_whole(options_, spec_.name)) return "--whole names it";
        const Candidate& first = candidates_.front();
        if (!first.build->why_not_rewritten().empty()) return first.build->why_not_rewritten();
        if (!first.summary->whole_reason.empty()) return first.summary->whole_reason;
        return ranks_differ() ? "the ranks' devices do not all read the source alike" : "";
    }

    bool ranks_differ() const { return negotiated_ && !negotiated_->is_alike; }

    /// A deferred device must not keep a launch waiting for a second build, which has had no trial either.
    bool keeps_to_rewritten(const Candidate& candidate) const {
        return runtime_.devices()[candidate.device].traits.is_deferred && candidate.is_rewritten();
    }

    void load_kernels(bool rewritten) {
        const Sizes local = std::max(call_.range.local_size(), summary().required_local);
        const std::uint64_t items = saturating_multiply(local[0], saturating_multiply(local[1], local[2]));
        const auto load = [&](std::size_t index) {
            const auto [device, build, kernel] = candidates_[index];
            // Each build has variables of its own, so all kernels that use them must come from the same one.
            const bool from_rewritten = kernel->uses_program_variables
                                            ? build->why_not_rewritten().empty()
                                            : rewritten || keeps_to_rewritten(candidates_[index]);
            spec_.kernels[device] = build->kernel(spec_.name, from_rewritten, items);
        };
        const auto must_compile = [&](const Candidate& c) {
            return !rewritten && !keeps_to_rewritten(c) && !c.build->has_original();
        };
        if (std::ranges::any_of(candidates_, must_compile)) return in_parallel(candidates_.size(), load);
        for (std::size_t index = 0; index < candidates_.size(); ++index) load(index);
    }

    Sizes local_size(const Range& range, const Shape& shape, std::uint64_t most_items) const {
        const Sizes& required = summary().required_local;
        const Sizes& given = range.local_size();
        if (required != Sizes{} && given != Sizes{} && given != required) {
            fail("the local size is {}, but the kernel requires {}", spell(given, range.dimensions()),
                 spell(required, 3));
        }
        if (required != Sizes{} || given != Sizes{}) return std::max(given, required);

        for (std::size_t index = 0; index < operands_.size(); ++index) {
            const Declared* const declared = operands_[index].declared;
            if (declared != nullptr && Extent::counts_groups(declared->footprint)) {
                fail("{} is declared with tile(), so the range needs a local size",
                     describe(summary(), index));
            }
        }
        GroupLimits limits{most_items, {most_items, most_items, most_items}};
        bool uniform = !can_be_rewritten();
        WorkGroupHints hints;
        for (const Candidate& candidate : candidates_) {
            limits = limits & spec_.kernels[candidate.device]->limits;
            uniform = uniform || candidate.summary->observes_groups;
        }
        for (const Candidate& candidate : candidates_) {
            // A kernel that observes its work-groups gets the same local size on every device.
            if (!uniform && candidate.device != call_.meant_for.value_or(candidate.device)) continue;
            const DeviceInfo& info = runtime_.infos()[candidate.device];
            hints.add(info.compute_units, info.type == "cpu");
        }
        if (negotiated_ && !ranks_differ())
            return choose_local_size(shape, negotiated_->limits, uniform, negotiated_->hints);
        return choose_local_size(shape, limits, uniform, hints);
    }

    Shape choose_shape(const Range& range, std::uint64_t most_items = UINT64_MAX) const {
        Shape shape{range.dimensions(), range.global_size(), {1, 1, 1}, range.global_offset()};
        std::uint64_t items = 1;
        for (unsigned d = 0; d < 3; ++d) items = saturating_multiply(items, shape.global[d]);
        if (items > Shape::most_items)
            fail("the range {} is over the limit of 2^62 work-items", spell(shape.global, shape.dimensions));
        if (!ids_fit(shape.offset, shape.global))
            fail("the range {} at the offset {} does not fit in 64 bits",
                 spell(shape.global, shape.dimensions), spell(shape.offset, shape.dimensions));

        shape.local = local_size(range, shape, most_items);
        if (!shape.uniform() && (!can_be_rewritten() || summary().required_local != Sizes{})) {
            fail("the local size {} must divide the range {}, because {}", spell(shape.local, 3),
                 spell(shape.global, 3),
                 can_be_rewritten() ? "the kernel requires that very size" : reason_in_program());
        }
        const auto sampled = [](const Operand& a) {
            return a.declared != nullptr && Extent::is_sampled(a.declared->footprint);
        };
        if (std::ranges::any_of(operands_, sampled)) {
            shape.groups_per_slice = divide_up(shape.groups(shape.axis()), Extent::most_sampled_slices);
        }
        return shape;
    }

    SplitDecision decide_split(const Shape& shape) const {
        if (!ranks_differ())
            return build_footprint(summary(), operands_, shape, call_.is_direct, call_.inspected);
        KernelSummary unanalyzed = summary();
        unanalyzed.accesses = {};
        return build_footprint(unanalyzed, operands_, shape);
    }

    /// Where Chorus chooses the local size, a smaller one may let a slice fit a device with little memory.
    SplitDecision with_groups_that_fit(const Range& range, SplitDecision preferred) const {
        if (preferred.footprint.irregular() || range.local_size() != Sizes{} ||
            fit_.fits(devices(), preferred.footprint))
            return preferred;
        for (std::uint64_t most = preferred.footprint.shape.group_items() / 2; most > 0; most /= 2) {
            SplitDecision smaller = decide_split(choose_shape(range, most));
            if (smaller.strategy != Strategy::whole && fit_.fits(devices(), smaller.footprint))
                return smaller;
        }
        return preferred;
    }

    void settle_footprint(const Range& range) {
        const std::string forbidden = reason_in_program();
        const auto one_slice = [](const SplitDecision& decision) {
            return decision.footprint.shape.slices() == 1;
        };
        SplitDecision decision = decide_split(choose_shape(range));
        if (forbidden.empty() && !negotiated_ &&
            (decision.strategy != Strategy::whole || one_slice(decision)))
            decision = with_groups_that_fit(range, std::move(decision));

        // A single slice is never split anyway, so it need not wait for the original program to be built.
        spec_.whole = !forbidden.empty() || (decision.strategy == Strategy::whole && !one_slice(decision));
        spec_.strategy = forbidden.empty() ? decision.strategy : Strategy::whole;
        spec_.reason = forbidden.empty() ? decision.reason : forbidden;
        spec_.may_print = decision.may_print;
        is_inferred_ = decision.is_inferred;
        is_inspectable_ = decision.gains_by_inspection && forbidden.empty() && call_.is_direct &&
                          call_.inspected == nullptr;
        if (is_inspected()) spec_.notes.emplace_back("its footprint was found by inspection");
        if (spec_.strategy == Strategy::speculate)
            spec_.notes.push_back("a split is speculative, because " + spec_.reason);
        // Verifying would repeat the out-of-bounds write several times.
        if (decision.overruns && runtime_.options().verify && call_.typed) fail("it {}", decision.mistake);
        spec_.mistake = decision.mistake;
        if (!spec_.mistake.empty()) spec_.notes.push_back("it " + spec_.mistake);
        spec_.footprint = std::make_shared<const LaunchFootprint>(std::move(decision.footprint));
        if (spec_.strategy == Strategy::whole)
            spec_.notes.push_back("it stays whole, because " + spec_.reason);
        if (spec_.strategy == Strategy::merge)
            spec_.notes.push_back("a split needs private copies and a merge, because " + spec_.reason);
    }

    std::string over_limits(const Candidate& candidate, const Shape& shape) const {
        const DeviceInfo& info = runtime_.infos()[candidate.device];
        const DeviceKernel& kernel = *spec_.kernels[candidate.device];
        if (!kernel.limits.allow(shape.local)) {
            return fmt::format(
                "the local size {} is beyond the device's {} work-items a group, or its {} by dimension",
                spell(shape.local, shape.dimensions), kernel.limits.items, spell(kernel.limits.sizes, 3));
        }
        Bytes local_memory = kernel.local_memory;
        for (std::size_t index = 0; index < operands_.size(); ++index) {
            local_memory = saturating_add(local_memory, operands_[index].local_size);
            if (candidate.summary->parameters[index].kind != Parameter::Kind::constant) continue;
            if (const Bytes size = operands_[index].range.size(); size > info.constant_memory) {
                return fmt::format("{} has {}, but the device has {} of constant memory",
                                   describe(summary(), index), format_bytes(size),
                                   format_bytes(info.constant_memory));
            }
        }
        if (local_memory <= info.local_memory) return {};
        return fmt::format("a group needs {} of local memory, but the device has {}",
                           format_bytes(local_memory), format_bytes(info.local_memory));
    }

    void describe_storage() {
        for (const std::size_t index : request_.first_arguments()) {
            spec_.slot_names.push_back(describe(summary(), index));
            spec_.parameter_names.push_back(summary().parameters[index].name);
        }
        spec_.storage.images.resize(request_.buffers.size());
        for (std::size_t index = 0; index < operands_.size(); ++index) {
            const Operand& operand = operands_[index];
            if (operand.image) {
                ShadowSize& size = spec_.storage.images[*operand.slot];
                const bool is_whole =
                    size.whole > 0 || std::ranges::any_of(candidates_, [&](const Candidate& candidate) {
                        return spec_.kernels[candidate.device]->needs_whole_image(operands_, index);
                    });
                size = is_whole ? ShadowSize{size.whole + operand.image->bytes()}
                                : ShadowSize::of(*operand.image);
            }
            const Bytes element = std::max<Bytes>(1, summary().parameters[index].size);
            spec_.needs_analysis |=
                program_.is_as_written && !operand.image && operand.range.size() / element > INT32_MAX;
        }
    }

    /// Zero-copy devices exchange nothing, so a tighter footprint helps them only if it spares private
    /// copies.
    bool split_gains_by_inspection() const {
        return candidates_.size() > 1 &&
               (spec_.strategy != Strategy::disjoint || any_has_own_memory(devices()));
    }

    /// Keeps the devices that have room. If none has, an inspection may help, or else the host's memory.
    void fit_into_memory() {
        for (const Candidate& candidate : candidates_) {
            // A kernel that CUDA has refused runs in buffers of OpenCL's.
            if (!spec_.kernels[candidate.device]->why_slow().empty())
                spec_.storage.widest_span = std::min<Bytes>(
                    spec_.storage.widest_span, runtime_.infos()[candidate.device].largest_allocation);
        }
        std::map<DeviceId, std::string> objections;
        const auto any_fits = [&] {
            for (const DeviceId device : devices()) objections[device] = fit_.objection(device);
            return std::ranges::any_of(objections, [](const auto& entry) { return entry.second.empty(); });
        };
        const bool fits = any_fits();
        if (is_inspectable_ && (!fits || split_gains_by_inspection() || devices_to_predict(options_) > 0))
            spec_.inspection = fits ? LaunchSpec::Inspection::useful : LaunchSpec::Inspection::needed;
        if (!fits && is_inspectable_) return;
        if (!fits && fallback_ >= Fallback::host_memory) {
            // Private copies of such buffers would only add to what the host must hold.
            if (spec_.footprint->has_private_copies()) keep_one_that_reaches_host();
            const std::string cause = objections[candidates_.front().device];
            spec_.unmet_memory = fit_.unmet_need(candidates_.front().device);
            fit_.leave_on_host(devices(), spec_.storage);
            if (any_fits())
                spec_.notes.push_back(spec_.memory_note = fmt::format(
                                          "{}. That is because {}", fit_.describe_buffers_on_host(), cause));
        }
        leave_out([&](const Candidate& candidate) { return objections[candidate.device]; });
    }

    void keep_one_that_reaches_host() {
        const auto found = std::ranges::find_if(candidates_, [&](const Candidate& candidate) {
            return runtime_.devices()[candidate.device].traits.memory.reaches_host;
        });
        if (found != candidates_.end()) candidates_ = {Candidate(*found)};
    }

    ProgramState& program_;
    RuntimeState& runtime_;
    const Options options_ = runtime_.current_options();
    const Invocation& call_;
    std::span<const Operand> operands_;
    const LaunchRequest& request_;
    const std::optional<NegotiatedLimits>& negotiated_;
    /// The devices of groups that were chosen over others, by this or an earlier attempt.
    std::set<DeviceId>& tried_;
    const Fallback fallback_;
    std::vector<Candidate> candidates_;
    const KernelSummary* lead_summary_ = nullptr;
    bool is_inspectable_ = false;
    bool is_inferred_ = false;

    LaunchSpec spec_;
    const MemoryFit fit_{runtime_.engine(), request_, spec_};
};

}  // namespace

std::shared_ptr<const LaunchSpec> build_spec(ProgramState& program, const std::string& kernel,
                                             const Invocation& call, const LaunchRequest& request,
                                             const std::optional<NegotiatedLimits>& negotiated) {
    const trace::Scope scope(program.runtime.engine().recorder(), trace::Activity::build, kernel);
    std::exception_ptr first_error;
    for (const Fallback fallback : {Fallback::none, Fallback::host_memory, Fallback::another_maker}) {
        if (fallback != Fallback::none && !(call.is_direct && call.is_last_resort)) break;
        // If the strongest group of devices that agree lacks the memory, the next group may have it.
        std::set<DeviceId> tried;
        for (std::size_t tried_before = SIZE_MAX; tried.size() != tried_before;) {
            tried_before = tried.size();
            try {
                return SpecBuilder(program, kernel, call, request, negotiated, tried, fallback).build();
            } catch (const Error&) {
                if (!first_error) first_error = std::current_exception();
            }
        }
    }
    std::rethrow_exception(first_error);
}

}  // namespace chorus::detail
