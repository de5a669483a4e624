#include "analyzer/simplify.hpp"

#include "analyzer/pointers.hpp"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Pass.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>
#include <llvm/Transforms/Utils/Cloning.h>

namespace chorus::analyzer {
namespace {

constexpr std::size_t most_inlined_instructions = 500'000;

bool inline_calls(llvm::Function& kernel) {
    std::size_t inlined = 0;
    for (std::vector<llvm::CallBase*> calls;; calls.clear()) {
        for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
            auto* const call = llvm::dyn_cast<llvm::CallBase>(&instruction);
            if (call != nullptr && call->getCalledFunction() != nullptr &&
                !call->getCalledFunction()->isDeclaration())
                calls.push_back(call);
        }
        if (calls.empty()) return true;
        for (llvm::CallBase* call : calls) {
            inlined += call->getCalledFunction()->getInstructionCount();
            llvm::InlineFunctionInfo info;
            if (call->getCalledFunction() == &kernel || inlined > most_inlined_instructions ||
                !llvm::InlineFunction(*call, info).isSuccess())
                return false;
        }
    }
}

/// Moves out of the loop those parts of `value` that are the same in every round. The code never runs, so
/// that is right even for what could trap.
void hoist_parts(llvm::Value* value, const llvm::Loop& loop, int levels) {
    auto* const instruction = llvm::dyn_cast<llvm::Instruction>(value);
    if (levels == 0 || loop.isLoopInvariant(value) || llvm::isa<llvm::PHINode>(value)) return;
    const auto* const load = llvm::dyn_cast<llvm::LoadInst>(value);
    if (instruction->mayReadOrWriteMemory() && (load == nullptr || !argument_field(*load))) return;
    for (llvm::Value* operand : instruction->operand_values()) hoist_parts(operand, loop, levels - 1);
    if (loop.hasLoopInvariantOperands(instruction))
        instruction->moveBefore(loop.getLoopPreheader()->getTerminator());
}

/// A loop's step must be known before its test, which depends on it. All else stays where most is known about
/// it.
void hoist_steps(llvm::Function& kernel) {
    const llvm::DominatorTree dominators(kernel);
    const llvm::LoopInfo loops(dominators);
    for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
        if (!loop->isLoopSimplifyForm()) continue;
        for (const llvm::PHINode& phi : loop->getHeader()->phis()) {
            if (!phi.getType()->isFPOrFPVectorTy())
                hoist_parts(phi.getIncomingValueForBlock(loop->getLoopLatch()), *loop, 10);
        }
    }
}

void run_passes(llvm::Function& kernel, std::initializer_list<llvm::Pass*> list) {
    llvm::legacy::FunctionPassManager passes(kernel.getParent());
    for (llvm::Pass* pass : list) passes.add(pass);
    passes.doInitialization();
    passes.run(kernel);
    passes.doFinalization();
}

/// Keeps what a loop's start and its step have in common from sinking into the loop, where it would hide the
/// counter.
void seal_loops(llvm::Function& kernel) {
    const llvm::DominatorTree dominators(kernel);
    const llvm::LoopInfo loops(dominators);
    for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
        if (llvm::BasicBlock* const entry = loop->getLoopPreheader())
            llvm::IRBuilder<>(entry->getTerminator()).CreateIntrinsic(llvm::Intrinsic::sideeffect, {}, {});
    }
}

}  // namespace

bool simplify(llvm::Function& kernel) {
    if (!inline_calls(kernel)) return false;
    for (llvm::Argument& argument : kernel.args()) argument.removeAttr(llvm::Attribute::NoAlias);

    run_passes(kernel,
               {llvm::createSROAPass(), llvm::createEarlyCSEPass(), llvm::createCFGSimplificationPass(),
                llvm::createSROAPass(), llvm::createEarlyCSEPass(), llvm::createLoopSimplifyPass()});
    // Sinking makes one certain store of the two in `if (edge) out[i] = 0; else out[i] = x;`.
    seal_loops(kernel);
    run_passes(kernel, {llvm::createCFGSimplificationPass(llvm::SimplifyCFGOptions().sinkCommonInsts(true)),
                        llvm::createEarlyCSEPass(), llvm::createLoopSimplifyPass()});
    hoist_steps(kernel);
    return true;
}

}  // namespace chorus::analyzer
