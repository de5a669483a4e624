#include "analysis/inference/evaluator.hpp"
#include "core/tuning.hpp"

#include <bit>
#include <cstring>

namespace chorus::inference {
namespace {

using Op = Node::Op;

constexpr std::int64_t endless = std::int64_t{1} << 62U;

}  // namespace

Evaluator::Evaluator(const AccessProgram& program, const Shape& shape,
                     std::span<const std::span<const std::byte>> values)
    : program_(program),
      shape_(shape),
      arguments_(values),
      values_(program.nodes.size()),
      guards_(program.guards.size()),
      counters_(program.guards.size()),
      work_left_(tuning::most_work_per_node * (program.nodes.size() + program.guards.size())) {
    make_ids(guards_.front().emplace(state_.variables));
}

Linear Evaluator::id_part(std::uint64_t count, std::int64_t factor) {
    if (count == 1) return {};
    const VariableId id = state_.variables.add({0, count - 1}, UnknownReason::none);
    state_.variables[id].is_id = true;
    return Linear::of(id, factor);
}

void Evaluator::make_ids(Knowledge& entry) {
    state_.variables[state_.variables.add({0, shape_.slices() - 1}, UnknownReason::none)].is_id = true;
    const Arithmetic math(state_, entry, 64);
    // Fewer variables mean less work and sharper bounds, so group and local ids get theirs only if queried.
    const bool by_groups = std::ranges::any_of(
        program_.nodes, [](const Node& node) { return node.op == Op::local_id || node.op == Op::group_id; });

    for (unsigned d = 0; d < shape_.dimensions; ++d) {
        const bool cut = d == shape_.axis();
        const auto size = static_cast<std::int64_t>(shape_.local[d]);
        const std::uint64_t groups = cut ? shape_.groups_per_slice : shape_.groups(d);
        const Linear first_group =
            cut ? Linear::of(slice_variable, static_cast<std::int64_t>(groups)) : Linear{};
        if (by_groups) {
            group_[d] = math.add(first_group, id_part(groups));
            local_[d] = id_part(shape_.local[d]);
            index_[d] = math.add(local_[d], group_[d], size);
        } else {
            index_[d] =
                math.add(id_part(cut ? groups * shape_.local[d] : shape_.global[d]), first_group, size);
        }
        entry.assume(index_[d], {0, shape_.global[d] - 1});
    }
}

Linear Evaluator::work_item_function(const Node& node, const Arithmetic& math) {
    const auto d = static_cast<unsigned>(node.value);
    switch (node.op) {
        case Op::global_id:
            return math.add(index_.at(d), {shape_.offset.at(d)});
        case Op::local_id:
            return local_.at(d);
        case Op::group_id:
            return group_.at(d);
        case Op::global_size:
            return {shape_.global.at(d)};
        case Op::groups:
            return {shape_.groups(d)};
        case Op::global_offset:
            return {shape_.offset.at(d)};
        case Op::dimensions:
            return {shape_.dimensions};
        case Op::enqueued_local_size:
            return {shape_.local.at(d)};
        default: {
            const std::uint64_t last = shape_.global.at(d) % shape_.local.at(d);
            return math.within({last == 0 ? shape_.local[d] : last, shape_.local[d]}, UnknownReason::branch);
        }
    }
}

Linear Evaluator::argument(const Node& node, const Arithmetic& math) const {
    const std::span<const std::byte> bytes = arguments_[node.a];
    const std::size_t size = divide_up(node.bits, 8);
    if (node.value < 0 || static_cast<std::size_t>(node.value) + size > bytes.size())
        return math.unknown(UnknownReason::loaded);
    static_assert(std::endian::native == std::endian::little);
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + node.value, size);
    return math.constant(word);
}

Linear Evaluator::choice(const Node& node, const Arithmetic& math) {
    const Knowledge& known_a = knowledge(node.when_a);
    const Knowledge& known_b = knowledge(node.when_b);
    if (!known_b.reachable()) return value(node.a);
    if (!known_a.reachable()) return value(node.b);
    return math.either({value(node.a), node.when_a}, known_a, {value(node.b), node.when_b}, known_b);
}

/// A comparison that is used as a number.
Linear Evaluator::truth(NodeId id, const Arithmetic& math) {
    for (const bool holds : {true, false}) {
        Knowledge supposed = knowledge(program_.nodes[id].guard);
        assume(id, holds, supposed);
        if (!supposed.reachable()) return {holds ? 0 : 1};
    }
    return math.within({0, 1}, UnknownReason::branch);
}

Linear Evaluator::compute(const Node& node) {
    const Knowledge& known = knowledge(node.guard);
    const Arithmetic math(state_, known, node.bits);
    if (node.op >= Op::global_id && node.op <= Op::dimensions) return work_item_function(node, math);
    switch (node.op) {
        case Op::constant:
            return {node.value};
        case Op::argument:
            return argument(node, math);
        case Op::unknown:
            return math.unknown(static_cast<UnknownReason>(node.value));
        case Op::choice:
            return choice(node, math);
        case Op::equal:
        case Op::less_signed:
        case Op::less_unsigned:
            return truth(static_cast<NodeId>(&node - program_.nodes.data()), math);
        default:
            break;
    }

    const Linear& a = value(node.a);
    if (node.op == Op::truncate) return a.is_constant() ? math.constant(a.constant) : a;
    if (node.op == Op::extend_signed || node.op == Op::extend_unsigned)
        return Arithmetic(state_, known, program_.nodes[node.a].bits).extend(a, node.op == Op::extend_signed);
    if (node.op == Op::shrinking) {
        const std::optional<Linear> start = math.number(a, true);
        const Bounds bounds = start ? known.bounds(*start) : Bounds{};
        return bounds.least >= 0 ? math.within({0, bounds.most}, UnknownReason::loop)
                                 : math.unknown(UnknownReason::loop);
    }

    const Linear& b = value(node.b);
    switch (node.op) {
        case Op::between:
            return math.within({a.constant, b.constant}, UnknownReason::loaded);
        case Op::induction:
            if (!b.is_constant() || counters_[node.guard] == slice_variable)
                return math.unknown(UnknownReason::loop);
            return math.add(a, math.multiply(b, Linear::of(counters_[node.guard])));
        case Op::add:
            return math.add(a, b);
        case Op::subtract:
            return math.add(a, b, -1);
        case Op::multiply:
            return math.multiply(a, b);
        case Op::divide_signed:
            return math.divide(a, b, true);
        case Op::divide_unsigned:
            return math.divide(a, b, false);
        case Op::remainder_signed:
            return math.remainder(a, b, true);
        case Op::remainder_unsigned:
            return math.remainder(a, b, false);
        case Op::shift_left:
            return math.shift_left(a, b);
        case Op::shift_right_signed:
            return math.shift_right(a, b, true);
        case Op::shift_right_unsigned:
            return math.shift_right(a, b, false);
        case Op::bit_and:
            return math.bit_and(a, b);
        default:
            return math.bit_or(a, b, node.op == Op::bit_xor);
    }
}

const Linear& Evaluator::value(NodeId id) {
    if (values_[id]) return *values_[id];
    const Node& node = program_.nodes[id];
    const Knowledge& known = knowledge(node.guard);
    if (values_[id]) return *values_[id];  // computed while counting an enclosing loop's rounds

    const bool give_up = exhausted() && node.op != Op::constant;
    work_left_ = saturating_subtract(work_left_, 1);
    ++depth_;
    Linear result =
        give_up ? Arithmetic(state_, known, node.bits).unknown(UnknownReason::not_linear) : compute(node);
    --depth_;
    valued_.push_back(id);
    return values_[id].emplace(std::move(result));
}

const Knowledge& Evaluator::knowledge(GuardId id) {
    if (guards_[id]) return *guards_[id];
    // Outermost first, and without recursion: a kernel may have thousands of conditions in a row.
    SmallVector<GuardId, 8> missing;
    for (GuardId next = id; !guards_[next]; next = program_.guards[next].parent) missing.push_back(next);

    for (; !missing.empty(); missing.pop_back()) {
        const GuardId next = missing.back();
        if (guards_[next]) continue;
        const Guard& guard = program_.guards[next];
        Knowledge known = *guards_[guard.parent];
        const bool follow = known.reachable() && guard.kind != Guard::Kind::maybe && !exhausted();
        ++depth_;
        if (!follow) known.lose_track();
        if (follow && guard.kind != Guard::Kind::loop)
            assume(guard.condition, guard.kind == Guard::Kind::holds, known);
        guarded_.push_back(next);
        guards_[next] = std::move(known);
        counters_[next] = slice_variable;
        if (follow && guard.kind == Guard::Kind::loop) count_rounds(next);
        --depth_;
    }
    return *guards_[id];
}

void Evaluator::forget_since(Mark mark) {
    for (; valued_.size() > mark.values; valued_.pop_back()) values_[valued_.back()].reset();
    for (; guarded_.size() > mark.guards; guarded_.pop_back()) guards_[guarded_.back()].reset();
    state_.quotients.resize(mark.quotients);
}

/// Whether a loop's test wraps depends on the trip count, and the reverse. So the last round is first guessed
/// as if nothing wrapped, and then proved by induction: with the counter bounded by the guess, the loop must
/// be unable to go beyond it.
void Evaluator::count_rounds(GuardId loop) {
    const GuardId again = program_.guards[loop].again;
    const VariableId counter = counters_[loop] = state_.variables.add({0, endless}, UnknownReason::none);
    guards_[loop]->enter_loop(counter);
    const auto last_round = [&] {
        const Knowledge& going_on = knowledge(again);
        return going_on.reachable() ? static_cast<std::int64_t>(going_on.bounds(counter).most) + 1 : 0;
    };

    const Mark mark{valued_.size(), guarded_.size(), state_.quotients.size()};
    const std::optional<VariableId> outer = std::exchange(state_.trusted_counter, counter);
    const std::int64_t guess = last_round();
    state_.trusted_counter = outer;
    forget_since(mark);

    state_.variables[counter].most = std::min(guess, endless);
    if (guess > endless || last_round() > guess) {
        forget_since(mark);
        state_.variables[counter].most = endless;
        state_.variables[counter].unknown_reason = UnknownReason::loop;
        return;
    }

    // A round that meets the conditions is reached only if they held in all rounds before it.
    const Knowledge& going_on = knowledge(again);
    state_.variables[counter].counts_every_round = true;
    state_.variables[counter].counts_every_round =
        going_on.exact() && going_on.bounds(counter).least == 0 &&
        std::ranges::all_of(going_on.facts(), [&](const Fact* fact) {
            const std::int64_t factor = fact->sum.factor_of(counter);
            return factor == 0 || (factor > 0 ? fact->bounds.least == -Bounds::infinity
                                              : fact->bounds.most == Bounds::infinity);
        });
}

}  // namespace chorus::inference
