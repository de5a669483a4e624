/// Branches and loops: guards, and the values that depend on the way taken.
#include "analyzer/lowering.hpp"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/CFG.h>

namespace chorus::analyzer {

Lowering::Lowering(llvm::Function& kernel, AccessProgram& program)
    : program_(program),
      layout_(kernel.getParent()->getDataLayout()),
      dominators_(kernel),
      post_dominators_(kernel),
      loops_(dominators_) {
    llvm::ReversePostOrderTraversal<const llvm::Function*> order(&kernel);
    reducible_ = !llvm::containsIrreducibleCFG<const llvm::BasicBlock*>(order, loops_);
    program.guards.assign(1, {});
    block_guards_[&kernel.getEntryBlock()] = 0;
}

GuardId Lowering::add(const Guard& guard) {
    program_.guards.push_back(guard);
    return static_cast<GuardId>(program_.guards.size() - 1);
}

GuardId Lowering::guard(const llvm::BasicBlock* block) {
    if (!reducible_ || !dominators_.isReachableFromEntry(block)) return 0;
    std::vector<const llvm::BasicBlock*> missing;
    for (const auto* next = block; block_guards_.count(next) == 0;
         next = dominators_.getNode(next)->getIDom()->getBlock())
        missing.push_back(next);
    for (const llvm::BasicBlock* next : llvm::reverse(missing)) {
        if (block_guards_.count(next) != 0) continue;
        const GuardId made = new_guard(next);
        block_guards_[next] = made;
    }
    return block_guards_[block];
}

GuardId Lowering::new_guard(const llvm::BasicBlock* block) {
    const llvm::BasicBlock* const dominator = dominators_.getNode(block)->getIDom()->getBlock();
    const llvm::Loop* const loop = loops_.getLoopFor(block);
    if (loop != nullptr && loop->getHeader() == block) {
        if (!loop->isLoopSimplifyForm()) return add({Guard::Kind::maybe, guard(dominator)});
        open_loops_.push_back(loop);
        return add({Guard::Kind::loop, guard(dominator)});
    }

    // Where all ways meet again, in the same round of the same loop, as much is known as before they parted.
    const llvm::BasicBlock* before = dominator;
    while (loops_.getLoopDepth(before) > loops_.getLoopDepth(block))
        before = dominators_.getNode(before)->getIDom()->getBlock();
    if (loops_.getLoopFor(before) == loop && post_dominators_.dominates(block, before)) {
        // Otherwise the ways may meet only in a later round.
        const llvm::BasicBlock* const latch = loop == nullptr ? nullptr : loop->getLoopLatch();
        if (loop == nullptr || (latch != nullptr && dominators_.dominates(block, latch)))
            return guard(before);
    }
    if (block->getSinglePredecessor() != nullptr) return edge(dominator, block);
    return add({Guard::Kind::maybe, guard(dominator)});
}

GuardId Lowering::edge(const llvm::BasicBlock* from, const llvm::BasicBlock* to) {
    if (const auto known = edge_guards_.find({from, to}); known != edge_guards_.end()) return known->second;
    Guard result{Guard::Kind::maybe, guard(from)};
    const llvm::Instruction* const terminator = from->getTerminator();
    if (from->getUniqueSuccessor() == to) return result.parent;

    if (const auto* branch = llvm::dyn_cast<llvm::BranchInst>(terminator)) {
        result.kind = branch->getSuccessor(0) == to ? Guard::Kind::holds : Guard::Kind::fails;
        result.condition = integer(branch->getCondition());
    } else if (const auto* choice = llvm::dyn_cast<llvm::SwitchInst>(terminator)) {
        // The default is taken if none of the other cases is.
        const bool by_default = choice->getDefaultDest() == to;
        result.kind = by_default ? Guard::Kind::fails : Guard::Kind::holds;
        result.condition = constant(0, 1);
        for (const auto& one : choice->cases()) {
            if ((one.getCaseSuccessor() == to) == by_default) continue;
            const NodeId matches = binary(Op::equal, integer(choice->getCondition()),
                                          integer(one.getCaseValue()), result.parent);
            result.condition = binary(Op::bit_or, matches, result.condition, result.parent);
        }
    }
    return edge_guards_[{from, to}] = add(result);
}

bool Lowering::guard_suffices(const llvm::BasicBlock* block) {
    // The guard of a way out of a loop also holds for rounds that never come.
    unsigned loops_in_guard = 0;
    for (GuardId id = guard(block); id != 0; id = program_.guards[id].parent) {
        if (program_.guards[id].kind == Guard::Kind::loop) ++loops_in_guard;
    }
    if (loops_in_guard != loops_.getLoopDepth(block) || !dominators_.isReachableFromEntry(block))
        return false;

    for (const llvm::Loop* loop = loops_.getLoopFor(block); loop != nullptr; loop = loop->getParentLoop()) {
        const llvm::BasicBlock* const test = loop->getExitingBlock();
        if (test == nullptr || !loop->isLoopSimplifyForm() || loops_.getLoopFor(test) != loop ||
            !dominators_.dominates(test, loop->getLoopLatch()) || !dominators_.properlyDominates(test, block))
            return false;
    }
    return reducible_;
}

void Lowering::close_loops() {
    while (!open_loops_.empty()) {
        const llvm::Loop* const loop = open_loops_.back();
        open_loops_.pop_back();
        const GuardId again = edge(loop->getLoopLatch(), loop->getHeader());
        program_.guards[guard(loop->getHeader())].again = again;
    }
}

NodeId Lowering::select(NodeId condition, NodeId a, NodeId b, GuardId where) {
    const GuardId when_a = add({Guard::Kind::holds, where, condition});
    const GuardId when_b = add({Guard::Kind::fails, where, condition});
    return add({Op::choice, program_.nodes[a].bits, where, a, b, 0, when_a, when_b});
}

NodeId Lowering::join(const llvm::PHINode& phi, View view) {
    const llvm::BasicBlock* const block = phi.getParent();
    if (!reducible_) return unknown(UnknownReason::loop, bits_of(&phi));
    if (loops_.isLoopHeader(block)) return recurrence(phi, *loops_.getLoopFor(block), view);

    const GuardId where = guard(block);
    std::optional<NodeId> result;
    GuardId when = where;
    for (const llvm::BasicBlock* from : phi.blocks()) {
        const llvm::Value* const incoming = phi.getIncomingValueForBlock(from);
        if (!may_point_into(incoming, view)) continue;
        const NodeId value = lower(incoming, view);
        const GuardId way = edge(from, block);
        const bool first = !result;
        result = first ? value
                       : add({Op::choice, program_.nodes[value].bits, where, value, *result, 0, way, when});
        when = first ? way : where;
    }
    return result ? *result : unknown(UnknownReason::pointer);
}

/// What a round adds to `phi` to get `next`, if it is the same in every round.
std::optional<NodeId> Lowering::step_between(const llvm::PHINode& phi, const llvm::Value* next,
                                             const llvm::Loop& loop, View view) {
    const GuardId where = guard(loop.getLoopPreheader());
    const auto invariant = [&](const llvm::Value* value) { return loop.isLoopInvariant(value); };
    NodeId step = constant(0, bits_of(&phi));
    for (int links = 0; next != &phi; ++links) {
        const auto* const link = llvm::dyn_cast<llvm::Instruction>(next);
        if (link == nullptr || links == 16) return std::nullopt;
        if (const auto* address = llvm::dyn_cast<llvm::GEPOperator>(link)) {
            if (!std::all_of(address->idx_begin(), address->idx_end(), invariant)) return std::nullopt;
            step = element_address(*address, step, where);
            next = address->getPointerOperand();
            continue;
        }
        const bool subtracts = link->getOpcode() == llvm::Instruction::Sub;
        // `i += get_global_size(0)` widens an int, adds, and narrows it again. The low bits are all that
        // counts.
        if (llvm::isa<llvm::TruncInst, llvm::SExtInst, llvm::ZExtInst>(link) &&
            bits_of(link->getOperand(0)) >= bits_of(&phi)) {
            next = link->getOperand(0);
            continue;
        }
        if (!subtracts && link->getOpcode() != llvm::Instruction::Add) return std::nullopt;
        const bool first_carries = subtracts || !invariant(link->getOperand(0));
        if (!invariant(link->getOperand(first_carries ? 1 : 0))) return std::nullopt;
        const NodeId added =
            resize(integer(link->getOperand(first_carries ? 1 : 0), view.lane), bits_of(&phi), true, where);
        step = binary(subtracts ? Op::subtract : Op::add, step, added, where);
        next = link->getOperand(first_carries ? 0 : 1);
    }
    return step;
}

NodeId Lowering::recurrence(const llvm::PHINode& phi, const llvm::Loop& loop, View view) {
    const auto bits = static_cast<std::uint8_t>(bits_of(&phi));
    if (!loop.isLoopSimplifyForm()) return unknown(UnknownReason::loop, bits);
    const llvm::Value* const next = phi.getIncomingValueForBlock(loop.getLoopLatch());
    const llvm::Value* const first = phi.getIncomingValueForBlock(loop.getLoopPreheader());
    const GuardId where = guard(phi.getParent());

    const auto* const change = llvm::dyn_cast<llvm::BinaryOperator>(next);
    if (change != nullptr && change->getOperand(0) == &phi) {
        const auto* const by = llvm::dyn_cast<llvm::ConstantInt>(change->getOperand(1));
        const unsigned op = change->getOpcode();
        const bool divides = op == llvm::Instruction::LShr || op == llvm::Instruction::AShr ||
                             op == llvm::Instruction::UDiv || op == llvm::Instruction::SDiv;
        if (divides && by != nullptr && !by->isNegative())
            return add({Op::shrinking, bits, where, lower(first, view)});
    }
    const std::optional<NodeId> step = step_between(phi, next, loop, view);
    return step ? add({Op::induction, bits, where, lower(first, view), *step})
                : unknown(UnknownReason::loop, bits);
}

}  // namespace chorus::analyzer
