/// What follows from a condition being true, or false.
#include "analysis/inference/evaluator.hpp"

namespace chorus::inference {

void Evaluator::assume(NodeId condition, bool holds, Knowledge& known) {
    const Node& node = program_.nodes[condition];
    if (!known.reachable()) return;
    if (exhausted()) return known.lose_track();
    --work_left_;
    ++depth_;
    if (node.op == Node::Op::bit_xor && program_.nodes[node.b].op == Node::Op::constant) {
        assume(node.a, holds == (program_.nodes[node.b].value == 0), known);
    } else if (node.op == Node::Op::bit_and || node.op == Node::Op::bit_or) {
        assume_either(node, holds, known);
    } else if (node.op == Node::Op::choice) {
        assume_choice(node, holds, known);
    } else if (node.op == Node::Op::less_signed || node.op == Node::Op::less_unsigned) {
        assume_less(node, holds, known);
    } else if (node.op == Node::Op::equal) {
        assume_equal(node, holds, known);
    } else if (const Linear& bit = value(condition); !bit.is_constant()) {
        known.lose_track();
    } else if (((bit.constant & 1) != 0) != holds) {
        known.rule_out();
    }
    --depth_;
}

void Evaluator::assume_either(const Node& node, bool holds, Knowledge& known) {
    if (holds == (node.op == Node::Op::bit_and)) {
        assume(node.a, holds, known);
        assume(node.b, holds, known);
        return;
    }
    // One side is enough, so nothing follows unless the other cannot be.
    Knowledge first = known;
    assume(node.a, holds, first);
    if (!first.reachable()) return assume(node.b, holds, known);
    Knowledge second = known;
    assume(node.b, holds, second);
    if (second.reachable()) return known.lose_track();
    known = std::move(first);
}

/// Such as the outcome of `a && b` where `b` has a load.
void Evaluator::assume_choice(const Node& node, bool holds, Knowledge& known) {
    const auto by_way_of = [&](GuardId guard, NodeId condition) {
        Knowledge result = known;
        result.assume(knowledge(guard));
        assume(condition, holds, result);
        return result;
    };
    Knowledge first = by_way_of(node.when_a, node.a);
    Knowledge second = by_way_of(node.when_b, node.b);
    if (first.reachable() && second.reachable()) return known.lose_track();
    known = std::move(first.reachable() ? first : second);
}

void Evaluator::assume_less(const Node& node, bool holds, Knowledge& known) {
    const Linear& lesser = value(holds ? node.a : node.b);
    const Linear& greater = value(holds ? node.b : node.a);
    const bool is_signed = node.op == Node::Op::less_signed;
    const unsigned bits = program_.nodes[node.a].bits;
    const Arithmetic math(state_, known, bits);

    std::optional<Linear> low = math.number(lesser, is_signed);
    const std::optional<Linear> high = math.number(greater, is_signed);
    // As unsigned, a negative number is huge: one comparison tests both ends of a range.
    if (!low && high && !is_signed && known.bounds(*high).most <= Bounds::of_signed(bits).most) {
        low = math.number(lesser, true);
        if (low) known.assume(*low, {.least = 0});
    }
    const std::optional<Linear> gap = low && high ? high->plus(*low, -1) : std::nullopt;
    if (!gap) return known.lose_track();
    known.assume(*gap, {.least = holds ? 1 : 0});
}

void Evaluator::assume_equal(const Node& node, bool holds, Knowledge& known) {
    const Linear& a = value(node.a);
    const Linear& b = value(node.b);
    const Arithmetic math(state_, known, program_.nodes[node.a].bits);

    std::optional<Linear> gap;
    for (const bool is_signed : {true, false}) {
        const std::optional<Linear> first = gap ? std::nullopt : math.number(a, is_signed);
        const std::optional<Linear> second = first ? math.number(b, is_signed) : std::nullopt;
        if (second) gap = first->plus(*second, -1);
    }
    if (!gap) return known.lose_track();
    if (holds) return known.assume(*gap, {0, 0});

    // That it is not zero is a bound only where zero is at one end. A loop's counter moves towards that end.
    const Bounds bounds = known.bounds(*gap);
    const std::int64_t heading = math.trusts(*gap) ? gap->factor_of(state_.trusted_counter.value()) : 0;
    if (heading > 0 || (heading == 0 && bounds.most <= 0)) return known.assume(*gap, {.most = -1});
    if (heading < 0 || bounds.least >= 0) return known.assume(*gap, {.least = 1});
    known.lose_track();
}

}  // namespace chorus::inference
