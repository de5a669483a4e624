#include "analyzer/barriers.hpp"

#include "analyzer/builtin.hpp"
#include "analyzer/pointers.hpp"

#include <llvm/Analysis/PostDominators.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/InstIterator.h>

#include <algorithm>
#include <set>

namespace chorus::analyzer {
namespace {

struct LocalAccesses {
    bool loads = false;
    bool stores = false;

    LocalAccesses operator|(LocalAccesses other) const {
        return {loads || other.loads, stores || other.stores};
    }
    bool operator==(const LocalAccesses&) const = default;
};

/// A generic pointer may lead into local memory. A call that takes either kind counts as doing both.
LocalAccesses local_accesses_of(const llvm::Instruction& instruction) {
    const auto may_be_local = [](const llvm::Value* operand) {
        const llvm::Type* const type = operand->getType();
        return type->isPtrOrPtrVectorTy() && (type->getPointerAddressSpace() == local_space ||
                                              type->getPointerAddressSpace() == generic_space);
    };
    if (!instruction.mayReadOrWriteMemory() ||
        std::ranges::none_of(instruction.operand_values(), may_be_local))
        return {};
    return {!llvm::isa<llvm::StoreInst>(instruction), !llvm::isa<llvm::LoadInst>(instruction)};
}

bool is_barrier(const llvm::Instruction& instruction) {
    const auto* const call = llvm::dyn_cast<llvm::CallBase>(&instruction);
    return call != nullptr &&
           (Builtin(*call).name == "barrier" || Builtin(*call).name == "work_group_barrier");
}

/// This is a forward data-flow analysis of the accesses since the last barrier.
bool has_barriers_between_local_accesses(const llvm::Function& kernel) {
    std::map<const llvm::BasicBlock*, LocalAccesses> on_entry{{&kernel.getEntryBlock(), {}}};
    std::vector<const llvm::BasicBlock*> pending{&kernel.getEntryBlock()};
    while (!pending.empty()) {
        const llvm::BasicBlock* const block = pending.back();
        pending.pop_back();
        LocalAccesses since = on_entry[block];
        for (const llvm::Instruction& instruction : *block) {
            since = is_barrier(instruction) ? LocalAccesses() : since | local_accesses_of(instruction);
            if (since.loads && since.stores) return false;
        }
        for (const llvm::BasicBlock* next : llvm::successors(block)) {
            const auto [known, is_new] = on_entry.try_emplace(next);
            if (const LocalAccesses before = std::exchange(known->second, known->second | since);
                is_new || before != known->second)
                pending.push_back(next);
        }
    }
    return true;
}

/// The values and blocks that may differ between the work-items of a group: a divergence analysis.
class Divergence {
public:
    explicit Divergence(llvm::Function& kernel) : post_dominators_(kernel) {
        for (std::size_t before = SIZE_MAX; std::exchange(before, size()) != size();) {
            for (const llvm::Instruction& instruction : llvm::instructions(kernel)) visit(instruction);
        }
    }

    bool is_reached_by_all(const llvm::BasicBlock& block) const { return !blocks_.contains(&block); }
    bool follows_ids_alone(const llvm::Value* value) const {
        return varying_.contains(value) && !loaded_.contains(value);
    }

private:
    std::size_t size() const { return varying_.size() + loaded_.size() + blocks_.size(); }

    static bool is_id(const llvm::Instruction& instruction) {
        const auto* const call = llvm::dyn_cast<llvm::CallBase>(&instruction);
        const std::string name = call != nullptr ? Builtin(*call).name : "";
        return name.starts_with("get_") && name.ends_with("_id") && name != "get_group_id";
    }

    static bool reads_memory(const llvm::Instruction& instruction) {
        if (const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) return !argument_field(*load);
        const auto* const call = llvm::dyn_cast<llvm::CallBase>(&instruction);
        return instruction.mayReadFromMemory() &&
               (call == nullptr || !Builtin(*call).name.starts_with("get_"));
    }

    void visit(const llvm::Instruction& instruction) {
        const auto uses_any_of = [&](const Values& values) {
            return std::ranges::any_of(instruction.operand_values(),
                                       [&](const llvm::Value* operand) { return values.contains(operand); });
        };
        if (reads_memory(instruction) || uses_any_of(loaded_)) loaded_.insert(&instruction);
        const auto* const phi = llvm::dyn_cast<llvm::PHINode>(&instruction);
        const bool joins_paths =
            phi != nullptr && std::ranges::any_of(phi->blocks(), [&](const llvm::BasicBlock* from) {
                return blocks_.contains(from);
            });
        if (!is_id(instruction) && !joins_paths && !loaded_.contains(&instruction) && !uses_any_of(varying_))
            return;
        if (varying_.insert(&instruction).second && instruction.isTerminator())
            add_blocks_after(*instruction.getParent());
    }

    /// Up to the block where all paths from this one meet again.
    void add_blocks_after(const llvm::BasicBlock& branching) {
        std::set<const llvm::BasicBlock*> seen;
        std::vector<const llvm::BasicBlock*> pending(llvm::succ_begin(&branching),
                                                     llvm::succ_end(&branching));
        while (!pending.empty()) {
            const llvm::BasicBlock* const block = pending.back();
            pending.pop_back();
            if (post_dominators_.properlyDominates(block, &branching) || !seen.insert(block).second) continue;
            pending.insert(pending.end(), llvm::succ_begin(block), llvm::succ_end(block));
        }
        blocks_.merge(seen);
    }

    using Values = std::set<const llvm::Value*>;

    const llvm::PostDominatorTree post_dominators_;
    Values varying_;
    Values loaded_;  ///< Those that depend on the contents of memory.
    std::set<const llvm::BasicBlock*> blocks_;
};

}  // namespace

bool synchronizes_by_barriers(llvm::Function& kernel) {
    if (!has_barriers_between_local_accesses(kernel)) return false;
    const Divergence divergence(kernel);
    return llvm::all_of(llvm::instructions(kernel), [&](const llvm::Instruction& instruction) {
        if (is_barrier(instruction)) return divergence.is_reached_by_all(*instruction.getParent());
        return !local_accesses_of(instruction).stores ||
               divergence.follows_ids_alone(llvm::getLoadStorePointerOperand(&instruction));
    });
}

}  // namespace chorus::analyzer
