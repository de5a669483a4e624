/// The cluster's launches, and the reviews of their timings.
#include "base/hash.hpp"
#include "base/text.hpp"
#include "cluster/cluster.hpp"
#include "cluster/joint_result.hpp"
#include "footprint/wording.hpp"

#include <algorithm>

namespace chorus::cluster {
namespace {

constexpr std::size_t sharings_kept = 32;

/// Where merged stores could blend, the launch may have to run again, which takes an engine that has it all.
bool can_be_shared(const LaunchSpec& spec) {
    return !spec.whole && !spec.stateful && spec.footprint->shape.slices() > 1 &&
           std::ranges::none_of(spec.footprint->uses, &Use::may_blend);
}

std::uint64_t digest_of(const RankDivision& division) {
    std::uint64_t digest = 0;
    for (const std::vector<Portions>* sets : {&division.needed, &division.written}) {
        for (const Portions& portions : *sets) {
            for (const ByteSet& bytes : portions.by_rank)
                digest = mix(digest, std::array{bytes.hull().begin, bytes.hull().end, bytes.size()});
        }
    }
    return digest;
}

}  // namespace

std::shared_ptr<const Cluster::Sharing> Cluster::sharing_of(const std::shared_ptr<const LaunchSpec>& spec) {
    const auto known = std::ranges::find(recent_, spec, [](const auto& sharing) { return sharing->whole; });
    if (known != recent_.end()) return *known;

    const LaunchFootprint& footprint = *spec->footprint;
    const Shape& shape = footprint.shape;
    const bool is_shared = team_.ranks() > 1 && can_be_shared(*spec);
    RankDivision division(
        footprint, is_shared ? balancer_.divide(shape.slices()) : all_on(0, team_.ranks(), shape.slices()));
    const SliceRange slices = range_of(division.partition, team_.rank());
    std::shared_ptr<const LaunchSpec> own = slices.empty() ? nullptr : spec;
    if (own && is_shared) {
        const auto part = std::make_shared<LaunchSpec>(*spec);
        part->footprint = std::make_shared<const LaunchFootprint>(footprint.part(slices));
        own = part;
    }
    const std::uint64_t digest =
        mix(digest_of(division), std::array{shape.offset, is_shared ? shape.local : Sizes{}});
    const bool tells = is_shared && balancer_.is_telling(shape.slices());
    if (recent_.size() == sharings_kept) recent_.pop_back();
    return recent_.emplace_front(std::make_shared<const Sharing>(
        Sharing{spec, std::move(own),
                std::make_shared<const std::string>(
                    fmt::format("launches {} over {}", spec->name, spell(shape.global, shape.dimensions))),
                digest, std::move(division), tells ? real(shape.items(slices)) / real(shape.items()) : 0}));
}

std::shared_ptr<LaunchOperation> Cluster::launch(const Call& call) {
    const Team::Turn turn = team_.take_turn();
    const LaunchRequest& request = call.request;
    if (unreviewed_launches_ >= balancer_.launches_until_review()) {
        team_.note(sharing_of(request.spec)->deed);
        review();
    }
    const LaunchSpec& spec = *request.spec;
    const std::shared_ptr<const Sharing> sharing = sharing_of(request.spec);
    std::uint64_t details = mix(sharing->digest, call.identity);
    for (const BufferId id : request.buffers) details = identify(id, {}, details);
    team_.note(sharing->deed, details);

    const bool is_shared = participants(sharing->division.partition) > 1;
    std::vector<JointResult> joint;
    for (const Use& use : spec.footprint->uses) {
        const ByteRange range = use.elements(spec.footprint->shape.whole()).hull();
        if (!is_shared || !needs_private_copy(use.access) || range.empty()) continue;
        const Cargo target = cargo(request.buffers[use.slot], spec.parameter_names[use.slot]);
        courier_.carry(target, planner_.provide_to_all(target.id, range));
        joint.emplace_back(engine_, target, range, use, request, team_.rank() == 0);
    }
    for (Slot slot = 0; slot < request.buffers.size(); ++slot) {
        const BufferId id = request.buffers[slot];
        courier_.carry(cargo(id, spec.parameter_names[slot]),
                       planner_.provide(id, sharing->division.needed[slot]));
        if (!is_shared || !spec.footprint->has_private_copies(slot))
            planner_.written(id, sharing->division.written[slot]);
    }

    std::shared_ptr<LaunchOperation> operation;
    if (sharing->own) {
        LaunchRequest own = request;
        own.spec = sharing->own;
        operation = call.start(std::move(own));
        unreviewed_.emplace_back(operation, sharing->measured_part);
    }
    ++unreviewed_launches_;
    for (const JointResult& result : joint) result.join(courier_);
    return operation;
}

void Cluster::review() {
    RankBalancer::Timing own{.spread = planner_.spread_bytes()};
    for (const auto& [operation, part] : std::exchange(unreviewed_, {})) {
        const std::vector<DeviceWork> work = engine_.wait(*operation).devices;
        const Seconds busy = std::ranges::max(work, {}, &DeviceWork::busy_seconds).busy_seconds;
        own.busy += busy;
        if (part > 0) own.alone += busy / part;
    }
    unreviewed_launches_ = 0;
    const std::uint64_t moves = balancer_.moves();
    balancer_.review(team_.agree(own));
    if (balancer_.moves() == moves) return;
    recent_.clear();
    log_("rank {} now takes {:.1f}% of each launch", team_.rank(),
         real(balancer_.divide(1'000'000)[team_.rank()]) / 1e4);
}

}  // namespace chorus::cluster
