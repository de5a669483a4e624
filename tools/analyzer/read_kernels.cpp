#include "analyzer/read_kernels.hpp"

#include "analyzer/accesses.hpp"
#include "analyzer/barriers.hpp"
#include "analyzer/grid_stride.hpp"
#include "analyzer/simplify.hpp"

#include <clang/Basic/Version.h>
#include <clang/CodeGen/CodeGenAction.h>
#include <llvm/IR/Module.h>

#include <algorithm>

namespace chorus::analyzer {
namespace {

class CompileAction final : public clang::EmitLLVMOnlyAction {
public:
    CompileAction(llvm::LLVMContext& context, std::unique_ptr<llvm::Module>& module)
        : EmitLLVMOnlyAction(&context), module_(module) {}

private:
    void EndSourceFileAction() override {
        EmitLLVMOnlyAction::EndSourceFileAction();
        module_ = takeModule();
    }

    std::unique_ptr<llvm::Module>& module_;
};

}  // namespace

void read_kernels(Input input, const std::vector<std::string>& compiler_options,
                  std::vector<KernelSummary>& kernels) {
    const auto has_option = [&](const char* option) {
        return std::ranges::count(compiler_options, option) > 0;
    };
    // No pass may take anything for granted about overflow or aliasing.
    input.arguments.insert(input.arguments.end(),
                           {"-O1", "-disable-llvm-passes", "-fwrapv", "-relaxed-aliasing",
                            "-debug-info-kind=line-tables-only", "-fdebug-compilation-dir=."});
    if (CLANG_VERSION_MAJOR < 20) input.arguments.emplace_back("-fpreserve-vec3-type");
    if (has_option("-cl-single-precision-constant"))
        input.arguments.emplace_back("-cl-single-precision-constant");

    llvm::LLVMContext context;
    std::unique_ptr<llvm::Module> module;
    const std::string errors = run_clang(std::make_unique<CompileAction>(context, module), input).errors;

    for (KernelSummary& summary : kernels) {
        llvm::Function* const kernel = module && errors.empty() ? module->getFunction(summary.name) : nullptr;
        const bool shows_lockstep = std::exchange(summary.may_rely_on_warps, true);
        if (!summary.whole_reason.empty()) {
            summary.unread_reason = summary.whole_reason;
        } else if (summary.name.starts_with(helper_prefix)) {
            summary.unread_reason = "it is Chorus's own";
        } else if (has_option("-cl-opt-disable")) {
            summary.unread_reason = "-cl-opt-disable keeps accesses that the analysis would take for dead";
        } else if (kernel == nullptr || kernel->isDeclaration() ||
                   kernel->arg_size() != summary.parameters.size()) {
            summary.unread_reason = "the analyzer could not compile it";
        } else if (!simplify(*kernel)) {
            summary.unread_reason = "its calls are recursive, or too many to follow";
        } else {
            const bool is_a_map = !summary.shares_in_groups && !summary.prints && is_grid_stride_map(*kernel);
            summary.may_rely_on_warps =
                shows_lockstep || (summary.shares_in_groups && !synchronizes_by_barriers(*kernel));
            find_accesses(*kernel, summary);
            summary.accesses.is_grid_stride_map = is_a_map;
        }
    }
}

}  // namespace chorus::analyzer
