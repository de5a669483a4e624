#include "analysis/inference.hpp"

#include <numeric>
#include "analysis/inference/buffer_uses.hpp"
#include "core/tuning.hpp"

namespace chorus {
namespace {

using inference::Addressed;

struct Evaluated {
    const MemoryAccess* access;
    Addressed addressed;

    auto key() const {
        return std::tie(access->parameter, access->kind, access->reduction, access->element, access->guard,
                        access->certain, access->may_wait);
    }

    bool operator<(const Evaluated& other) const {
        if (key() != other.key()) return key() < other.key();
        const inference::Linear& mine = addressed.address;
        const inference::Linear& theirs = other.addressed.address;
        if (mine.terms == theirs.terms) return mine.constant < theirs.constant;
        const auto as_pair = [](inference::Term term) { return std::pair(term.variable, term.factor); };
        return std::ranges::lexicographical_compare(mine.terms, theirs.terms, {}, as_pair, as_pair);
    }

    /// Absorbs an adjacent access, such as the next field of a struct or point of a stencil.
    bool extend_by(const Evaluated& next) {
        const Wide ahead = next.addressed.address.constant - addressed.address.constant;
        if (key() != next.key() || access->scalar != next.access->scalar || ahead > addressed.size ||
            addressed.address.terms != next.addressed.address.terms)
            return false;
        addressed.size = std::max(addressed.size, static_cast<Bytes>(ahead) + next.addressed.size);
        return true;
    }
};

/// A write that is certainly wrong takes the place of an index that only may overflow.
void note_mistake(const inference::Reach& reach, const BufferArgument& buffer, const MemoryAccess& access,
                  std::optional<Mistake>& mistake) {
    if (reach.exact && access.writes() && (buffer.read_only || reach.overruns))
        mistake = {buffer.read_only ? Mistake::Kind::read_only : Mistake::Kind::overrun, buffer,
                   access.place};
    if (!mistake && reach.unknown_reason == UnknownReason::overflow && buffer.pixel_size == 0 &&
        buffer.range.size() / std::max<Bytes>(access.size, 1) > INT32_MAX)
        mistake = {Mistake::Kind::overflow, buffer, access.place};
}

/// Adds what the kernel does through one argument.
void find_touches(inference::Evaluator& evaluator, const Call& call, const BufferArgument& buffer,
                  inference::Touches& touches, std::optional<Mistake>& mistake) {
    SmallVector<Evaluated, 4> found;
    const auto add = [&](inference::Reach reach, const MemoryAccess& access) -> inference::Touch& {
        return touches.emplace_back(inference::Touch{
            std::move(reach), &access, buffer.read_only ? MemoryAccess::Kind::read : access.kind,
            evaluator.knowledge(access.guard).exact()});
    };
    for (const MemoryAccess& access : call.program->accesses) {
        if (access.parameter != buffer.parameter || !evaluator.knowledge(access.guard).reachable()) continue;
        if (call.inspected != nullptr) {
            const auto sets = call.inspected->by_access.find(
                static_cast<std::uint32_t>(&access - call.program->accesses.data()));
            if (sets != call.inspected->by_access.end()) {
                add({}, access).inspected = sets->second;
                continue;
            }
        }
        const Bytes unit = std::max<Bytes>(buffer.pixel_size, 1);
        auto address = inference::Linear{buffer.range.begin}.plus(evaluator.value(access.offset),
                                                                  static_cast<std::int64_t>(unit));
        if (!address)
            address = inference::Linear::of(
                evaluator.variables().add(inference::Bounds::of_signed(64), UnknownReason::overflow));

        found.push_back(
            {&access,
             {std::move(*address), access.size * unit, access.guard, buffer.range, access.writes()}});
    }
    std::sort(found.begin(), found.end());

    SmallVector<inference::Reach> reaches;
    for (auto* next = found.begin(); next != found.end();) {
        Evaluated& first = *next++;
        while (next != found.end() && first.extend_by(*next)) ++next;
        reaches.clear();
        find_reach(evaluator, first.addressed, reaches);
        for (inference::Reach& reach : reaches) {
            reach.exact = reach.exact && first.access->certain;
            note_mistake(reach, buffer, *first.access, mistake);
            add(std::move(reach), *first.access);
        }
    }
}

Inference assume_the_worst(const Call& call, const Shape& shape) {
    Inference result{{shape, {}}, {}};
    for (const BufferArgument& buffer : call.buffers) {
        result.footprint.uses.push_back({buffer.slot, buffer.read_only ? Access::read : Access::update,
                                         Extent({Sweep::still(shape.whole(), buffer.range)}),
                                         buffer.parameter});
        if (!buffer.read_only && result.findings.empty())
            result.findings.push_back({Finding::Kind::unread, buffer.parameter});
    }
    if (!call.program->prints.empty())
        result.findings.push_back({Finding::Kind::prints, 0, call.program->prints.front().place});
    result.may_print = !call.program->prints.empty();
    return result;
}

/// The bytes that an inspection might save, where it notes an access that the proof could not follow, and
/// that has made a large footprint loose.
Bytes loose_bytes(const AccessProgram& program, const inference::Touches& touches, std::span<const Use> uses,
                  const Shape& shape) {
    const auto is_inspectable = [&](const inference::Touch& touch) {
        return touch.reach.unknown_reason != UnknownReason::none &&
               std::ranges::count(program.inspector.sites, touch.access - program.accesses.data()) > 0;
    };
    if (std::ranges::none_of(touches, is_inspectable)) return 0;
    Bytes total = 0;
    for (const Use& use : uses) {
        const Bytes whole = use.extent.size(shape.whole());
        if (whole >= tuning::least_inspected &&
            (use.access == Access::merge ||
             real(use.shared_by_halves(shape)) > tuning::loose_overlap * real(whole)))
            total += whole;
    }
    return total;
}

Inference infer_uses(const Call& call, const Shape& shape, inference::Evaluator& evaluator, bool speculates) {
    Inference result{{shape, {}}, {}};
    std::vector<Use>& uses = result.footprint.uses;
    uses.reserve(call.buffers.size() + 1);
    Bytes loose = 0;
    inference::Touches touches;
    for (const BufferArgument& buffer : call.buffers) {
        if (std::ranges::find(call.buffers, buffer.slot, &BufferArgument::slot) != &buffer) continue;
        touches.clear();
        inference::ArgumentBytes arguments;
        for (const BufferArgument& alias : call.buffers) {
            if (alias.slot != buffer.slot) continue;
            find_touches(evaluator, call, alias, touches, result.mistake);
            arguments.all.add(alias.range);
            if (!alias.read_only) arguments.writable.add(alias.range);
        }
        const std::size_t first = uses.size();
        if (const auto finding = add_uses(touches, buffer, arguments, speculates, result.footprint))
            result.findings.push_back(*finding);
        loose += loose_bytes(*call.program, touches, std::span(uses).subspan(first), shape);
    }

    const auto add_size = [&](Bytes sum, const Use& use) {
        return saturating_add(sum, use.extent.size(shape.whole()));
    };
    result.gains_by_inspection =
        loose > 0 &&
        loose >= std::accumulate(uses.begin(), uses.end(), Bytes{0}, add_size) / tuning::loose_part;

    const Print* printed = nullptr;
    for (const Print& print : call.program->prints) {
        const inference::Knowledge& known = evaluator.knowledge(print.guard);
        if (known.reachable() && (printed == nullptr || known.exact())) printed = &print;
    }
    result.may_print = printed != nullptr;
    if (printed != nullptr)
        result.findings.push_back(
            {.kind = Finding::Kind::prints,
             .parameter = 0,
             .place = printed->place,
             .is_speculated = speculates && !evaluator.knowledge(printed->guard).exact()});
    // The user is told first of what has made the launch speculate.
    std::ranges::stable_partition(
        result.findings, [](const Finding& found) { return found.kind != Finding::Kind::shared_write; });
    return result;
}

Inference infer_one(const Call& call, const Shape& shape, std::uint64_t& thickening) {
    // Ids must leave room for the arithmetic on them.
    constexpr std::uint64_t most_groups_per_slice = std::uint64_t{1} << 32U;
    if (!call.program->complete || shape.groups_per_slice > most_groups_per_slice)
        return assume_the_worst(call, shape);

    inference::Evaluator evaluator(*call.program, shape, call.values);
    Inference result = infer_uses(call, shape, evaluator, false);
    if (call.may_speculate && shape.slices() > 1 && result.strategy() == Strategy::whole) {
        Inference speculative = infer_uses(call, shape, evaluator, true);
        if (speculative.strategy() == Strategy::speculate) result = std::move(speculative);
    }
    thickening = evaluator.thickening();
    inference::Touches ignored;
    for (const BufferArgument& buffer : call.declared) {
        if (call.program->may_write(buffer.parameter))
            find_touches(evaluator, call, buffer, ignored, result.mistake);
    }
    return result;
}

bool is_strided(const Use& use) {
    return use.access != Access::read && use.extent.rows() > use.extent.sweeps().size();
}

/// The launch with a work-item for each round of its grid-stride loop. Any size would give the same result,
/// so the number of rounds need only be estimated. Rounds that one work-item ran in order come to lie in
/// different groups, and so no group may touch what another writes.
std::optional<Shape> unrolled(const Call& call, const LaunchFootprint& given,
                              std::uint64_t most_group_items) {
    const Shape& shape = given.shape;
    const auto written = std::ranges::find_if(given.uses, is_strided);
    if (!call.program->is_grid_stride_map || shape.dimensions != 1 || !shape.uniform() ||
        written == given.uses.end())
        return std::nullopt;
    const Sweep& sweep = written->extent.sweeps().front();
    if (sweep.step == 0) return std::nullopt;
    const std::uint64_t groups = saturating_multiply(
        divide_up(sweep.hull(shape.whole()).size(), sweep.pace()), shape.groups_per_slice);
    if (groups <= shape.groups(0) ||
        saturating_multiply(groups, shape.local[0]) > INT32_MAX - tuning::unrolled_group_items)
        return std::nullopt;

    // A group that is no larger than the given launch never holds two rounds of one work-item.
    std::uint64_t joined = std::max<std::uint64_t>(
        1, std::min({most_group_items, tuning::unrolled_group_items, shape.global[0]}) / shape.local[0]);
    // Slices that divide the data evenly stay as they are, since other kernels' cuts are likely to match
    // them.
    while (groups % shape.groups(0) == 0 && groups / shape.groups(0) % joined != 0) --joined;
    Shape result = shape;
    result.local[0] *= joined;
    result.global[0] = round_up(groups, joined) * shape.local[0];
    result.groups_per_slice = 1;
    result.given_items = shape.items();
    const Inference by_group = infer(call, result);
    if (by_group.strategy() != Strategy::disjoint || by_group.footprint.has_cross_slice_reads())
        return std::nullopt;
    result.groups_per_slice = divide_up(result.groups(0), shape.groups(0));
    return result;
}

/// Orders candidate cuts, best first: by strategy, then by having enough slices, then by bytes to move.
auto rank(const Inference& inference) {
    const std::uint64_t slices = inference.footprint.shape.slices();
    Bytes cost_of_half = 0;
    for (const Use& use : inference.footprint.uses)
        cost_of_half += use.extent.size({0, slices / 2}) + use.extent.rows() * tuning::bytes_per_row;
    return std::tuple(inference.strategy(), tuning::enough_slices - std::min(slices, tuning::enough_slices),
                      cost_of_half);
}

}  // namespace

std::string_view name_of(Strategy strategy) {
    constexpr std::array<std::string_view, 5> names{"disjoint", "reduce", "merge", "speculate", "whole"};
    return names.at(static_cast<std::size_t>(strategy));
}

Strategy Finding::strategy() const {
    if (is_speculated) return Strategy::speculate;
    if (kind == Kind::shared_write) return Strategy::merge;
    return kind == Kind::reduction ? Strategy::reduce : Strategy::whole;
}

const Finding* Inference::gravest() const {
    return findings.empty() ? nullptr : &*std::ranges::max_element(findings, {}, &Finding::strategy);
}

Strategy Inference::strategy() const {
    if (footprint.shape.slices() == 1) return Strategy::whole;
    return findings.empty() ? Strategy::disjoint : gravest()->strategy();
}

Inference infer(const Call& call, const Shape& shape) {
    std::uint64_t ignored = 1;
    return infer_one(call, shape, ignored);
}

Inference infer_best_cut(const Call& call, const Shape& shape) {
    if (call.inspected != nullptr) return infer(call, call.inspected->shape);
    std::optional<Inference> best;
    const auto consider = [&](const Shape& cut) {
        std::uint64_t thickening = 1;
        Inference candidate = infer_one(call, cut, thickening);
        const bool disjoint = candidate.findings.empty();
        if (!best || rank(candidate) < rank(*best)) best = std::move(candidate);
        return disjoint ? 1 : thickening;
    };
    for (unsigned axis = shape.axis() + 1; axis-- > 0;) {
        if (best && shape.groups(axis) == 1) continue;
        Shape cut = shape;
        if (best) cut.chosen_axis = axis;
        cut.groups_per_slice = consider(cut);
        if (cut.groups_per_slice > 1 && cut.slices() > 1) consider(cut);
        if (best->findings.empty() && best->footprint.shape.slices() >= tuning::enough_slices &&
            std::ranges::none_of(best->footprint.uses, is_strided))
            break;
    }
    return std::move(best).value();
}

std::vector<LaunchFootprint> infer_other_cuts(const Call& call, const LaunchFootprint& best,
                                              std::uint64_t most_group_items) {
    std::vector<LaunchFootprint> cuts;
    const auto offer = [&](const Shape& cut) {
        Inference other = infer(call, cut);
        const auto stands_in = [&](const Use& use, const Use& own) {
            return std::tie(use.slot, use.access, use.merging) ==
                       std::tie(own.slot, own.access, own.merging) &&
                   own.extent.hull(best.shape.whole()).contains(use.extent.hull(cut.whole()));
        };
        if (other.strategy() < Strategy::speculate &&
            std::ranges::equal(other.footprint.uses, best.uses, stands_in))
            cuts.push_back(std::move(other.footprint));
    };
    if (const std::optional<Shape> cut = unrolled(call, best, most_group_items)) offer(*cut);
    for (unsigned axis = best.shape.dimensions; axis-- > 0;) {
        Shape cut = best.shape;
        cut.chosen_axis = axis;
        cut.groups_per_slice = 1;
        if (axis != best.shape.axis() && cut.slices() > 1) offer(cut);
    }
    return cuts;
}

}  // namespace chorus
