#include "footprint/access_program.hpp"

#include <algorithm>

namespace chorus {
namespace {

/// Gives new numbers to the items that are asked for, in that order.
template <class Item>
struct Renumbering {
    explicit Renumbering(std::vector<Item> items) : old(std::move(items)), numbers(old.size(), unseen) {}

    void keep(std::uint32_t& id) {
        if (numbers[id] == unseen) {
            numbers[id] = static_cast<std::uint32_t>(kept.size());
            kept.push_back(old[id]);
        }
        id = numbers[id];
    }

    static constexpr std::uint32_t unseen = UINT32_MAX;
    std::vector<Item> old;
    std::vector<std::uint32_t> numbers;
    std::vector<Item> kept;
};

unsigned operands_of(Node::Op op) {
    using Op = Node::Op;
    if (op >= Op::add || op == Op::between || op == Op::choice || op == Op::induction) return 2;
    return op >= Op::truncate || op == Op::shrinking ? 1 : 0;
}

}  // namespace

void AccessProgram::prune() {
    Renumbering new_nodes(std::move(nodes));
    Renumbering new_guards(std::move(guards));
    GuardId entry = 0;
    new_guards.keep(entry);
    for (MemoryAccess& access : accesses) {
        new_nodes.keep(access.offset);
        new_guards.keep(access.guard);
    }
    for (std::size_t node = 0, guard = 1; node < new_nodes.kept.size() || guard < new_guards.kept.size();) {
        if (node < new_nodes.kept.size()) {
            Node next = new_nodes.kept[node];
            if (operands_of(next.op) >= 1) new_nodes.keep(next.a);
            if (operands_of(next.op) == 2) new_nodes.keep(next.b);
            for (GuardId* id : {&next.guard, &next.when_a, &next.when_b}) new_guards.keep(*id);
            new_nodes.kept[node++] = next;
        } else {
            Guard next = new_guards.kept[guard];
            if (next.kind == Guard::Kind::holds || next.kind == Guard::Kind::fails)
                new_nodes.keep(next.condition);
            for (GuardId* id : {&next.parent, &next.again}) new_guards.keep(*id);
            new_guards.kept[guard++] = next;
        }
    }
    nodes = std::move(new_nodes.kept);
    guards = std::move(new_guards.kept);
}

bool AccessProgram::depends_on(std::size_t parameter) const {
    return std::ranges::any_of(
        nodes, [&](const Node& node) { return node.op == Node::Op::argument && node.a == parameter; });
}

bool AccessProgram::may_write(std::size_t parameter) const {
    return !complete || std::ranges::any_of(accesses, [&](const MemoryAccess& access) {
        return access.parameter == parameter && access.writes();
    });
}

}  // namespace chorus
