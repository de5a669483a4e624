#include "analysis/wording.hpp"

#include "base/text.hpp"

#include <fmt/format.h>

namespace chorus {
namespace {

std::string_view index_clause(UnknownReason unknown_reason) {
    switch (unknown_reason) {
        case UnknownReason::none:
            return "";
        case UnknownReason::division:
            return ", by an index that comes from a division or a remainder";
        case UnknownReason::branch:
            return ", by an index that depends on a branch";
        case UnknownReason::loop:
            return ", by an index that changes unevenly in a loop, or in one of unknown length";
        case UnknownReason::not_linear:
            return ", by an index that is not linear in the ids";
        case UnknownReason::overflow:
            return ", by an index that may not fit its type";
        case UnknownReason::floating:
            return ", by an index that comes from a floating-point number";
        case UnknownReason::loaded:
            return ", by an index that is read from memory";
        case UnknownReason::pointer:
            return ", through a pointer that cannot be traced";
    }
    return "";
}

/// Expresses a sweep's sizes in elements if all are whole elements, and otherwise in bytes.
class Ruler {
public:
    Ruler(const Sweep& sweep, Bytes element) : unit_(std::max<Bytes>(element, 1)) {
        const auto even = [&](Bytes size) { return size % unit_ == 0; };
        const ByteRange first = sweep.hull({sweep.active.begin, sweep.active.begin + 1});
        if (!even(sweep.width()) || !even(sweep.pace()) || !even(first.begin) ||
            !std::ranges::all_of(sweep.repeats, even, &Sweep::Repeat::stride))
            unit_ = 0;
    }

    Bytes operator()(Bytes size) const { return size / std::max<Bytes>(unit_, 1); }
    std::string count(Bytes size) const {
        return fmt::format("{} {}{}", (*this)(size), noun(), (*this)(size) == 1 ? "" : "s");
    }
    std::string_view noun() const { return unit_ == 0 ? "byte" : "element"; }

private:
    Bytes unit_;
};

std::string describe_sweep(const Sweep& sweep, Bytes element, Bytes buffer_size) {
    const Ruler ruler(sweep, element);
    const ByteRange hull = sweep.hull(sweep.active);
    if (sweep.step == 0 && sweep.repeats.empty()) {
        // An index that can be anything is limited only by its type.
        if (hull.begin == 0 && (hull.end == buffer_size || ruler(hull.end) >= INT32_MAX))
            return "any element";
        if (ruler(hull.size()) == 1) return fmt::format("{} {}", ruler.noun(), ruler(hull.begin));
        return fmt::format("{}s {} to {}", ruler.noun(), ruler(hull.begin), ruler(hull.end) - 1);
    }
    std::string text = ruler.count(sweep.width());
    for (const Sweep::Repeat& repeat : sweep.repeats)
        text += fmt::format(" in each of {} rows that are {} apart", repeat.count, ruler(repeat.stride));
    if (sweep.step == 0) return text;
    text += fmt::format(", {} further {} than the slice before", ruler(sweep.pace()),
                        sweep.step > 0 ? "on" : "back");
    return sweep.width() > sweep.pace()
               ? fmt::format("{}, so that they share {}", text, ruler(sweep.width() - sweep.pace()))
               : text;
}

}  // namespace

std::string spell(const Sizes& sizes, unsigned dimensions, char separator) {
    std::string text = std::to_string(sizes[0]);
    for (unsigned d = 1; d < dimensions; ++d) text += separator + std::to_string(sizes[d]);
    return text;
}

std::string describe(const Use& use, const Parameter& parameter, Bytes buffer_size) {
    constexpr std::array<std::string_view, 5> verbs{"may read", "may change", "overwrites", "may write",
                                                    "combines values into"};
    std::vector<std::string> parts;
    for (const Sweep& sweep : use.extent.sweeps()) {
        const std::string part = describe_sweep(sweep, parameter.size, buffer_size);
        parts.push_back(sweep.active.size() == 1 ? fmt::format("{} (slice {} only)", part, sweep.active.begin)
                                                 : part);
    }
    constexpr std::size_t most_parts = 4;
    if (const std::size_t count = parts.size(); count > most_parts) {
        parts.resize(most_parts - 1);
        parts.push_back(fmt::format("{} more such parts", count - parts.size()));
    }
    return fmt::format("a slice {} {}", verbs.at(static_cast<std::size_t>(use.access)),
                       join(parts, "; and "));
}

std::string describe(const KernelSummary& kernel, std::size_t index) {
    const Parameter& parameter = kernel.parameters[index];
    const bool sized = parameter.scalar == Parameter::Scalar::record;
    return fmt::format("argument {} ({} {}{})", index + 1, parameter.type_name, parameter.name,
                       sized ? ", a struct of " + format_bytes(parameter.size) : "");
}

std::string reason_for(const Finding& finding, const KernelSummary& kernel) {
    const std::string buffer = describe(kernel, finding.parameter);
    if (finding.kind == Finding::Kind::unread)
        return fmt::format("{}, and {} has no declared footprint", kernel.unread_reason, buffer);
    const std::string& place = kernel.accesses.places.at(finding.place);
    switch (finding.kind) {
        case Finding::Kind::reduction:
            return fmt::format("several groups combine values into {} with atomics at {}", buffer, place);
        case Finding::Kind::exchange:
            return fmt::format("the order of the groups' atomics on {} matters at {}", buffer, place);
        case Finding::Kind::polling:
            return fmt::format(
                "a volatile or atomic read of {} at {} may be waiting for another group's write", buffer,
                place);
        case Finding::Kind::mixed_atomics:
            return fmt::format("the atomics on {} at {} may meet other kinds of access to the same elements",
                               buffer, place);
        default:
            return fmt::format("two groups may write the same {} of {} at {}{}",
                               finding.kind == Finding::Kind::shared_pixels ? "row" : "element", buffer,
                               place, index_clause(finding.unknown_reason));
    }
}

std::string reason_for(const Inference& inference, const KernelSummary& kernel) {
    const Shape& shape = inference.footprint.shape;
    if (shape.slices() == 1) {
        const bool alone = shape.groups(0) * shape.groups(1) * shape.groups(2) == 1;
        return alone ? "it has one work-group"
                     : fmt::format("it has one work-group along dimension {}", shape.axis());
    }
    return inference.findings.empty() ? "" : reason_for(*inference.gravest(), kernel);
}

std::string describe(const Mistake& mistake, const KernelSummary& kernel) {
    const BufferArgument& buffer = mistake.buffer;
    const std::string argument = describe(kernel, buffer.parameter);
    const std::string& place = kernel.accesses.places.at(mistake.place);
    if (mistake.kind == Mistake::Kind::read_only)
        return fmt::format("writes {} at {}, but is said only to read it, so what it writes may be lost",
                           argument, place);
    return fmt::format("writes past the {} elements of {} at {}. Make the range smaller, or guard the write",
                       buffer.range.size() / std::max<Bytes>(kernel.parameters[buffer.parameter].size, 1),
                       argument, place);
}

std::string advice_for(const Inference& inference) {
    if (inference.footprint.shape.slices() == 1) return "Launch more work-groups.";
    if (inference.findings.empty()) return "";
    const Finding& finding = *inference.gravest();
    switch (finding.kind) {
        case Finding::Kind::unread:
            return "Declare the footprints of its buffers.";
        case Finding::Kind::reduction:
            return "";
        case Finding::Kind::exchange:
            return "Atomics split if they are additions, minima, maxima or bit operations whose results are "
                   "not used. To hand out positions, count in one kernel, scan, and write in another.";
        case Finding::Kind::polling:
            return "Drop `volatile` if no group waits for another, or do the waiting with a second launch.";
        case Finding::Kind::mixed_atomics:
            return "Clear the elements in an earlier launch and read them in a later one, and use one kind "
                   "of atomic for each.";
        case Finding::Kind::shared_pixels:
            return "Write each row of the image from one row of work-groups.";
        case Finding::Kind::shared_write:
            break;
    }
    if (finding.unknown_reason == UnknownReason::overflow) return "Compute the index in `long` or `size_t`.";
    if (finding.unknown_reason == UnknownReason::division)
        return "Launch in as many dimensions as the data has, instead of dividing one id.";
    if (finding.unknown_reason == UnknownReason::none)
        return "Give each group its own part to write, and guard the write against ids beyond the data's "
               "size.";
    return "If each run of groups keeps to its own elements, declare that footprint. Otherwise gather "
           "instead of scattering.";
}

}  // namespace chorus
