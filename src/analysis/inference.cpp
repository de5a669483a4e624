#include "analysis/inference.hpp"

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
                        access->certain);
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

/// Adds what the kernel does through one argument.
void find_touches(inference::Evaluator& evaluator, const AccessProgram& program, const BufferArgument& buffer,
                  inference::Touches& touches, std::optional<Mistake>& mistake) {
    SmallVector<Evaluated, 4> found;
    for (const MemoryAccess& access : program.accesses) {
        if (access.parameter != buffer.parameter || !evaluator.knowledge(access.guard).reachable()) continue;
        const Bytes unit = std::max<Bytes>(buffer.row_size, 1);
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
            reach.exact = reach.exact && first.access->certain && buffer.row_size == 0;
            if (reach.exact && first.access->writes() && (buffer.read_only || reach.overruns))
                mistake = {buffer.read_only ? Mistake::Kind::read_only : Mistake::Kind::overrun, buffer,
                           first.access->place};
            touches.push_back({std::move(reach), first.access,
                               buffer.read_only ? MemoryAccess::Kind::read : first.access->kind});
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
    return result;
}

Inference infer_one(const Call& call, const Shape& shape, std::uint64_t& thickening) {
    // Ids must leave room for the arithmetic on them.
    constexpr std::uint64_t most_groups_per_slice = std::uint64_t{1} << 32U;
    if (!call.program->complete || shape.groups_per_slice > most_groups_per_slice)
        return assume_the_worst(call, shape);

    Inference result{{shape, {}}, {}};
    result.footprint.uses.reserve(call.buffers.size() + 1);
    inference::Evaluator evaluator(*call.program, shape, call.values);
    inference::Touches touches;
    for (const BufferArgument& buffer : call.buffers) {
        if (std::ranges::find(call.buffers, buffer.slot, &BufferArgument::slot) != &buffer) continue;
        touches.clear();
        inference::ArgumentBytes arguments;
        for (const BufferArgument& alias : call.buffers) {
            if (alias.slot != buffer.slot) continue;
            find_touches(evaluator, *call.program, alias, touches, result.mistake);
            arguments.all.add(alias.range);
            if (!alias.read_only) arguments.writable.add(alias.range);
        }
        if (const auto finding = add_uses(touches, buffer, arguments, result.footprint))
            result.findings.push_back(*finding);
    }
    thickening = evaluator.thickening();
    for (const BufferArgument& buffer : call.declared) {
        if (call.program->may_write(buffer.parameter))
            find_touches(evaluator, *call.program, buffer, touches, result.mistake);
    }
    return result;
}

bool is_strided(const Use& use) {
    return use.access != Access::read && use.extent.rows() > use.extent.sweeps().size();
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
    constexpr std::array<std::string_view, 4> names{"disjoint", "reduce", "merge", "whole"};
    return names.at(static_cast<std::size_t>(strategy));
}

Strategy Finding::strategy() const {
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

}  // namespace chorus
