#include "runtime/negotiated_limits.hpp"

#include "base/hash.hpp"
#include "base/text.hpp"

namespace chorus::detail {
namespace {

void add(NegotiatedLimits& all, const NegotiatedLimits& part) {
    all.limits = all.limits & part.limits;
    all.is_alike =
        all.is_alike && part.is_alike && (all.hints.devices == 0 || all.text_hash == part.text_hash);
    all.text_hash = part.text_hash;
    all.hints.add(part.hints);
}

/// Ranks may have their sources in different folders.
std::uint64_t hash_without_places(std::string_view text) {
    std::uint64_t hash = 0;
    for (const std::string_view line : split(text, '\n')) {
        if (!line.starts_with("#line")) hash = mix(hash, line);
    }
    return hash;
}

}  // namespace

NegotiatedLimits negotiate_limits(cluster::Team& team, ProgramState& program, const std::string& kernel) {
    NegotiatedLimits own;
    for (std::size_t device = 0; device < program.builds.size(); ++device) {
        DeviceBuild* const build = program.builds[device].get();
        const KernelSummary* const summary = build == nullptr ? nullptr : build->summary(kernel);
        if (summary == nullptr) continue;
        const PhysicalDevice& physical = program.runtime.devices()[device];
        const bool is_rewritten = build->why_not_rewritten().empty() && summary->is_rewritten;
        NegotiatedLimits one{build->kernel(kernel, is_rewritten, 1)->limits,
                             {},
                             hash_without_places(build->text()),
                             is_rewritten};
        if (summary->uses_sub_groups) one.text_hash = mix(one.text_hash, physical.model);
        one.hints.add(physical.info.compute_units, physical.info.type == "cpu");
        add(own, one);
    }
    team.note("first launches " + kernel, mix(0, program.source_digest()));
    NegotiatedLimits all;
    for (const NegotiatedLimits& theirs : team.agree(own)) add(all, theirs);
    return all;
}

}  // namespace chorus::detail
