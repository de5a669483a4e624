#include "analyzer/barriers.hpp"

#include "analyzer/builtin.hpp"
#include "analyzer/pointers.hpp"

#include <llvm/IR/CFG.h>

#include <algorithm>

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

}  // namespace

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

}  // namespace chorus::analyzer
