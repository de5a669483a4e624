#include "runtime/negotiated_limits.hpp"

#include "base/hash.hpp"
#include "base/text.hpp"

namespace chorus::detail {
namespace {

void add(Accord& all, const Accord& part) {
    all.limits = all.limits & part.limits;
    all.is_alike =
        all.is_alike && part.is_alike && (all.audience.devices == 0 || all.reading == part.reading);
    all.reading = part.reading;
    all.audience.add(part.audience);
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

Accord reach_accord(cluster::Team& team, ProgramState& program, const std::string& kernel) {
    Accord own;
    for (std::size_t device = 0; device < program.builds.size(); ++device) {
        DeviceBuild* const build = program.builds[device].get();
        const KernelSummary* const summary = build == nullptr ? nullptr : build->summary(kernel);
        if (summary == nullptr) continue;
        const opencl::Member& member = program.runtime.members[device];
        const bool is_rewritten = build->why_not_rewritten().empty();
        Accord one{build->kernel(kernel, is_rewritten, 1)->limits,
                   {},
                   hash_without_places(build->text()),
                   is_rewritten};
        if (summary->uses_sub_groups) one.reading = mix(one.reading, member.listed->info.name);
        one.audience.add(member.info.compute_units, member.info.type == "cpu");
        add(own, one);
    }
    team.note("first launches " + kernel, mix(0, program.source_digest()));
    Accord all;
    for (const Accord& theirs : team.agree(own)) add(all, theirs);
    return all;
}

}  // namespace chorus::detail
