#include "cluster/cluster.hpp"

#include "analysis/wording.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "cluster/joint_result.hpp"
#include "core/tuning.hpp"

#include <algorithm>

namespace chorus::cluster {
namespace {

std::vector<double> nominal_speeds(Team& team, const Engine& engine, bool fixed) {
    const Team::Turn turn = team.take_turn();
    const Policy& policy = engine.policy();
    double speed = 0;
    for (DeviceId device = 0; device < engine.devices().size(); ++device) {
        if (policy.shares.empty() || policy.shares[device] > 0)
            speed += engine.devices()[device].nominal_speed;
    }
    team.note("makes a runtime", mix(fixed ? 1 : 0, policy.split == Split::never));
    return team.agree(speed);
}

std::string name_of(Access access, std::string_view what) {
    return fmt::format("{} {}",
                       access == Access::read     ? "reads"
                       : access == Access::update ? "edits"
                                                  : "overwrites",
                       what);
}

/// If merged stores may blend, the launch may have to rerun, which needs all of it on one rank.
bool can_be_shared(const LaunchSpec& spec) {
    return !spec.whole && !spec.stateful && spec.footprint->shape.slices() > 1 &&
           std::ranges::none_of(spec.footprint->uses, &Use::may_blend);
}

std::uint64_t digest_of(const RankDivision& division) {
    std::uint64_t digest = 0;
    for (const std::vector<RankRanges>* sets : {&division.needed, &division.written}) {
        for (const RankRanges& portions : *sets) {
            for (const ByteSet& bytes : portions.by_rank)
                digest = mix(digest, std::array{bytes.hull().begin, bytes.hull().end, bytes.size()});
        }
    }
    return digest;
}

}  // namespace

Cluster::Cluster(Team& team, Engine& engine, bool fixed, const Log& log, Bytes largest_message)
    : team_(team),
      engine_(engine),
      log_(log),
      exchanger_(team, engine, largest_message),
      planner_(team.rank(), team.ranks()),
      balancer_(nominal_speeds(team, engine, fixed), fixed) {
    request_short_time_slices();  // or a halo would wait until the kernel on this thread's core pauses
    team.hooks = {[this] { return engine_.needs_all_cores(); }, [this] { before_shutdown(); }};
}

Cluster::~Cluster() {
    team_.leave();
}

/// Wrapped buffers may outlive MPI, so fetch their final contents while that is still possible.
void Cluster::before_shutdown() {
    std::vector<std::pair<std::uint64_t, BufferId>> wrapped;
    for (BufferId id = 0; id < buffers_.size(); ++id) {
        if (buffers_[id].is_wrapped) wrapped.emplace_back(buffers_[id].number, id);
    }
    std::ranges::sort(wrapped);
    for (const auto& [number, id] : wrapped) make_current(id, {0, buffers_[id].size}, Access::read);
    engine_.wait_for_all();
    engine_.settle();
}

Elements Cluster::own_part(std::uint64_t count) const {
    const Team::Turn turn = team_.take_turn();
    const SliceRange part = range_of(balancer_.divide(count), std::uint32_t{team_.rank()});
    return {part.begin, part.end};
}

void Cluster::add_buffer(BufferId id, std::byte* memory, Bytes size, bool is_wrapped) {
    const Team::Turn turn = team_.take_turn();
    if (id >= buffers_.size()) buffers_.resize(id + 1);
    buffers_[id] = {memory, size, is_wrapped};
    planner_.add_buffer(id, size);
}

void Cluster::remove_buffer(BufferId id) {
    const Team::Turn turn = team_.take_turn();
    const ByteRange all{0, buffers_[id].size};
    if (buffers_[id].is_wrapped && !planner_.all_have(id, all)) {
        if (std::uncaught_exceptions() == 0) {
            make_current(id, all, Access::read);
        } else {
            team_.note("drops a wrapped buffer during an exception");
            Log::write(
                "an exception ends a wrapped buffer, so its memory lacks what other ranks have written");
        }
    }
    buffers_[id] = {};
    planner_.remove_buffer(id);
}

std::uint64_t Cluster::identify(BufferId id, ByteRange range, std::uint64_t seed) {
    Buffer& buffer = buffers_[id];
    if (buffer.number == 0) buffer.number = ++buffers_named_;
    return mix(seed, std::array{buffer.number, buffer.size, range.begin, range.end});
}

void Cluster::make_current(BufferId id, ByteRange range, Access access) {
    const Team::Turn turn = team_.take_turn();
    const bool travels = access != Access::overwrite && !planner_.all_have(id, range);
    if (access == Access::read && !travels) return;  // not logged, so one rank may do this alone
    team_.note(name_of(access, "a buffer"), identify(id, range));
    if (travels) exchanger_.move_bytes(buffer(id), planner_.provide_to_all(id, range));
    if (access != Access::read) planner_.written_by_all(id, range);
}

void Cluster::make_parts_current(BufferId id, ByteRange own, Access access) {
    const Team::Turn turn = team_.take_turn();
    team_.note(name_of(access, "its part of a buffer"), identify(id));
    const std::vector<ByteRange> ranges = team_.agree(own);
    const RankRanges portions(std::vector<ByteSet>(ranges.begin(), ranges.end()));
    if (access == Access::read) return exchanger_.move_bytes(buffer(id), planner_.provide(id, portions));

    Bytes total = 0;
    for (const ByteRange range : ranges) total += range.size();
    if (total != portions.together.size()) fail("the parts that the ranks overwrite overlap");
    planner_.written(id, portions);
}

void Cluster::fill(BufferId id, ByteRange range, const Pattern& pattern, std::uint64_t details) {
    const Team::Turn turn = team_.take_turn();
    team_.note("fills a buffer", identify(id, range, details));
    planner_.written_by_all(id, range);
    engine_.fill(id, range, pattern);
}

void Cluster::copy(BufferId source, ByteRange range, BufferId target, Bytes position) {
    const Team::Turn turn = team_.take_turn();
    team_.note("copies between buffers", identify(target, {position, position}, identify(source, range)));
    Transfer transfer;
    for (const Box& box : planner_.copy(source, range, target, position).boxes())
        transfer.regions.push_back({source, box, target, box.at(box.first.begin - range.begin + position)});
    if (!transfer.regions.empty()) engine_.transfer(std::move(transfer), nullptr);
}

std::shared_ptr<const Cluster::Sharing> Cluster::sharing_of(const std::shared_ptr<const LaunchSpec>& spec) {
    const auto known = std::ranges::find(recent_, spec, [](const auto& sharing) { return sharing->whole; });
    if (known != recent_.end()) return *known;

    const LaunchFootprint& footprint = *spec->footprint;
    const Shape& shape = footprint.shape;
    const bool is_shared = team_.ranks() > 1 && can_be_shared(*spec);
    RankDivision division(
        footprint, is_shared ? balancer_.divide(shape.slices()) : all_on(0, team_.ranks(), shape.slices()));
    const SliceRange slices = range_of(division.partition, std::uint32_t{team_.rank()});
    std::shared_ptr<const LaunchSpec> own = slices.empty() ? nullptr : spec;
    if (own && is_shared) {
        const auto part = std::make_shared<LaunchSpec>(*spec);
        part->footprint = std::make_shared<const LaunchFootprint>(footprint.part(slices));
        own = part;
    }
    const std::uint64_t digest =
        mix(digest_of(division), std::array{shape.offset, is_shared ? shape.local : Sizes{}});
    const bool is_timed = is_shared && balancer_.is_worth_timing(shape.slices());
    if (recent_.size() == tuning::calls_kept) recent_.pop_back();
    return recent_.emplace_front(std::make_shared<const Sharing>(Sharing{
        spec, std::move(own),
        std::make_shared<const std::string>(
            fmt::format("launches {} over {}", spec->name, spell(shape.global, shape.dimensions))),
        digest, std::move(division), is_timed ? real(shape.items(slices)) / real(shape.items()) : 0}));
}

std::shared_ptr<LaunchTask> Cluster::launch(const Call& call) {
    const Team::Turn turn = team_.take_turn();
    const LaunchRequest& request = call.request;
    if (unreviewed_launches_ >= balancer_.launches_until_review()) {
        team_.note(sharing_of(request.spec)->name);
        review();
    }
    const LaunchSpec& spec = *request.spec;
    const std::shared_ptr<const Sharing> sharing = sharing_of(request.spec);
    std::uint64_t details = mix(sharing->digest, call.identity);
    for (const BufferId id : request.buffers) details = identify(id, {}, details);
    team_.note(sharing->name, details);

    const bool is_shared = participants(sharing->division.partition) > 1;
    std::vector<JointResult> joint;
    for (const Use& use : spec.footprint->uses) {
        const ByteRange range = use.elements(spec.footprint->shape.whole()).hull();
        if (!is_shared || !needs_private_copy(use.access) || range.empty()) continue;
        const BufferRef target = buffer(request.buffers[use.slot], spec.parameter_names[use.slot]);
        exchanger_.move_bytes(target, planner_.provide_to_all(target.id, range));
        joint.emplace_back(engine_, target, range, use, request, team_.rank() == 0);
    }
    for (Slot slot = 0; slot < request.buffers.size(); ++slot) {
        const BufferId id = request.buffers[slot];
        exchanger_.move_bytes(buffer(id, spec.parameter_names[slot]),
                              planner_.provide(id, sharing->division.needed[slot]));
        if (!is_shared || !spec.footprint->has_private_copies(slot))
            planner_.written(id, sharing->division.written[slot]);
    }

    std::shared_ptr<LaunchTask> task;
    if (sharing->own) {
        LaunchRequest own = request;
        own.spec = sharing->own;
        task = call.start(std::move(own));
        unreviewed_.emplace_back(task, sharing->timed_fraction);
    }
    ++unreviewed_launches_;
    for (const JointResult& result : joint) result.join(exchanger_);
    return task;
}

void Cluster::review() {
    RankBalancer::Timing own{.spread = planner_.spread_bytes()};
    for (const auto& [task, fraction] : std::exchange(unreviewed_, {})) {
        const std::vector<DeviceWork> work = engine_.wait(*task).devices;
        const Seconds busy = std::ranges::max(work, {}, &DeviceWork::busy_seconds).busy_seconds;
        own.busy += busy;
        if (fraction > 0) own.alone += busy / fraction;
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
