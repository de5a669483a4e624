/// The cluster's buffers.
#include "cluster/cluster.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"

#include <algorithm>

namespace chorus::cluster {
namespace {

std::vector<double> nominal_speeds(Team& team, const Engine& engine, bool fixed) {
    const Team::Turn turn = team.take_turn();
    const Policy& policy = engine.policy();
    double speed = 0;
    for (DeviceIndex device = 0; device < engine.devices().size(); ++device) {
        if (policy.shares.empty() || policy.shares[device] > 0)
            speed += engine.devices()[device].nominal_speed;
    }
    team.note("makes a runtime", mix(fixed ? 1 : 0, policy.split == Split::never));
    return team.agree(speed);
}

std::string deed_of(Access access, std::string_view what) {
    return fmt::format("{} {}",
                       access == Access::read     ? "reads"
                       : access == Access::update ? "edits"
                                                  : "overwrites",
                       what);
}

}  // namespace

Cluster::Cluster(Team& team, Engine& engine, bool fixed, const Log& log, Bytes largest_message)
    : team_(team),
      engine_(engine),
      log_(log),
      courier_(team, engine, largest_message),
      planner_(team.rank(), team.ranks()),
      balancer_(nominal_speeds(team, engine, fixed), fixed) {
    request_short_slices();  // or a halo would wait until the kernel on this thread's core pauses
    team.hooks = {[this] { return engine_.needs_all_cores(); }, [this] { wind_up(); }};
}

Cluster::~Cluster() {
    team_.leave();
}

/// MPI may end before wrapped buffers do, which then could not fetch their final contents.
void Cluster::wind_up() {
    std::vector<std::pair<std::uint64_t, BufferId>> wrapped;
    for (BufferId id = 0; id < buffers_.size(); ++id) {
        if (buffers_[id].is_wrapped) wrapped.emplace_back(buffers_[id].number, id);
    }
    std::ranges::sort(wrapped);
    for (const auto& [number, id] : wrapped) share(id, {0, buffers_[id].size}, Access::read);
    engine_.wait_for_all();
    engine_.settle();
}

Elements Cluster::own_part(std::uint64_t count) const {
    const Team::Turn turn = team_.take_turn();
    const SliceRange part = range_of(balancer_.divide(count), team_.rank());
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
            share(id, all, Access::read);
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

void Cluster::share(BufferId id, ByteRange range, Access access) {
    const Team::Turn turn = team_.take_turn();
    const bool travels = access != Access::overwrite && !planner_.all_have(id, range);
    if (access == Access::read && !travels) return;  // no call, so one rank may do it alone
    team_.note(deed_of(access, "a buffer"), identify(id, range));
    if (travels) courier_.carry(cargo(id), planner_.provide_to_all(id, range));
    if (access != Access::read) planner_.written_by_all(id, range);
}

void Cluster::share_parts(BufferId id, ByteRange own, Access access) {
    const Team::Turn turn = team_.take_turn();
    team_.note(deed_of(access, "its part of a buffer"), identify(id));
    const std::vector<ByteRange> ranges = team_.agree(own);
    const Portions portions(std::vector<ByteSet>(ranges.begin(), ranges.end()));
    if (access == Access::read) return courier_.carry(cargo(id), planner_.provide(id, portions));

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
        transfer.passages.push_back({source, box, target, box.at(box.first.begin - range.begin + position)});
    if (!transfer.passages.empty()) engine_.transfer(std::move(transfer), nullptr);
}

}  // namespace chorus::cluster
