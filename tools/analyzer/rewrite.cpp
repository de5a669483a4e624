#include "analyzer/rewrite.hpp"

#include "analyzer/assembly.hpp"
#include "analyzer/code_digest.hpp"
#include "analyzer/frontend.hpp"
#include "analyzer/read_kernels.hpp"
#include "analyzer/summarize.hpp"

#include <clang/AST/ASTConsumer.h>
#include <clang/AST/RecursiveASTVisitor.h>
#include <clang/Frontend/CompilerInstance.h>
#include <llvm/Support/FormatVariadic.h>

#include <algorithm>
#include <map>
#include <span>

namespace chorus::analyzer {
namespace {

constexpr std::string_view prelude =
#include "prelude.cl.inc"
    ;

/// The machine that runs the analyzer need not have Clang's headers.
constexpr std::string_view opencl_base_header =
#include "opencl-c-base.h.inc"
    ;
constexpr std::string_view sampler_settings =
#include "samplers.cl.inc"
    ;

constexpr std::array<std::string_view, 8> launch_wide_functions{
    "get_work_dim",   "get_global_id",     "get_group_id",         "get_global_size",
    "get_num_groups", "get_global_offset", "get_global_linear_id", "get_enqueued_local_size"};

using FunctionSet = std::set<const clang::FunctionDecl*>;

bool is_printf(const clang::FunctionDecl& function) {
    return !function.isDefined() && function.getNameAsString() == "printf";
}

bool is_launch_wide(const clang::FunctionDecl& function) {
    return !function.isDefined() && std::ranges::count(launch_wide_functions, function.getNameAsString()) > 0;
}

bool reads_chunk(const clang::FunctionDecl& function) {
    return is_launch_wide(function) || (function.isDefined() && is_kernel(function));
}

using FunctionTest = bool (*)(const clang::FunctionDecl&);

/// The defined functions that call one which passes the test, at any depth, by their first declarations.
FunctionSet functions_that_reach(clang::ASTContext& context, FunctionTest is_sought) {
    struct CallFinder : clang::RecursiveASTVisitor<CallFinder> {
        bool VisitFunctionDecl(clang::FunctionDecl* function) {
            if (function->doesThisDeclarationHaveABody()) caller = function->getCanonicalDecl();
            return true;
        }

        bool VisitCallExpr(clang::CallExpr* call) {
            const clang::FunctionDecl* const callee = call->getDirectCallee();
            if (callee == nullptr || caller == nullptr) return true;
            if (callee->isDefined()) callers.emplace(callee->getCanonicalDecl(), caller);
            if (is_sought(*callee)) pending.push_back(caller);
            return true;
        }

        FunctionTest is_sought = nullptr;
        const clang::FunctionDecl* caller = nullptr;
        std::multimap<const clang::FunctionDecl*, const clang::FunctionDecl*> callers;
        std::vector<const clang::FunctionDecl*> pending;
    } finder;
    finder.is_sought = is_sought;
    finder.TraverseAST(context);
    FunctionSet reaching;
    while (!finder.pending.empty()) {
        const clang::FunctionDecl* const function = finder.pending.back();
        finder.pending.pop_back();
        if (!reaching.insert(function).second) continue;
        for (auto [entry, end] = finder.callers.equal_range(function); entry != end; ++entry)
            finder.pending.push_back(entry->second);
    }
    return reaching;
}

/// The changes that make a rewritten text of the original.
struct Rewriting {
    struct Edit {
        std::string text;
        unsigned replaces = 0;
    };

    std::map<unsigned, Edit> edits;  ///< By offset, so that a macro that repeats its argument does no harm.
    std::size_t base_offset_count = 1;
    /// By kernel: the offsets of the `for` loops that are statements of its body, and have no pragma.
    std::multimap<std::string, unsigned> loops;

    /// Chorus usually launches a grid-stride map with one work-item for each round of its loop. If the
    /// compiler unrolled that loop, each work-item would first divide to count its rounds, which is slow on a
    /// card.
    void keep_maps_rolled(std::span<const KernelSummary> kernels) {
        for (const KernelSummary& kernel : kernels) {
            if (!kernel.accesses.is_grid_stride_map) continue;
            for (auto [loop, end] = loops.equal_range(kernel.name); loop != end; ++loop)
                edits[loop->second] = {R"(_Pragma("unroll 1") )"};
        }
    }

    std::string apply(std::string_view text) const {
        std::string result = "#define __CHORUS_BIASES " + std::to_string(base_offset_count) + '\n';
        result.append(prelude);
        std::size_t done = 0;
        for (const auto& [offset, edit] : edits) {
            result.append(text.substr(done, offset - done)).append(edit.text);
            const std::string_view replaced = text.substr(offset, edit.replaces);
            result.append(static_cast<std::size_t>(std::ranges::count(replaced, '\n')), '\n');
            done = offset + replaced.size();
        }
        return result.append(text.substr(done));
    }
};

/// A function that does not need the chunk stays as it was written. Another parameter could change what the
/// compiler inlines, and so how it rounds under relaxed arithmetic.
class ChunkThreader : public clang::RecursiveASTVisitor<ChunkThreader> {
public:
    ChunkThreader(clang::ASTContext& context, Rewriting& rewriting)
        : sources_(context.getSourceManager()),
          printing_(functions_that_reach(context, is_printf)),
          needing_chunk_(functions_that_reach(context, reads_chunk)),
          rewriting_(rewriting) {}

    bool VisitFunctionDecl(clang::FunctionDecl* function) {
        if (function->isImplicit() || !function->isDefined()) return true;
        if (function->doesThisDeclarationHaveABody()) is_in_kernel_ = is_kernel(*function);
        const clang::FunctionTypeLoc type = function->getFunctionTypeLoc();
        if (!type)
            return true;  // declared through a typedef: the rewritten text will not build, and so goes unused

        const std::string added =
            additions(*function, "__global uint* __chorus_printed", "__chorus_chunk __chorus");
        if (added.empty()) return true;
        if (function->param_empty()) {  // there may be a "void" to replace
            const unsigned inside = offset_of(type.getLParenLoc()) + 1;
            rewriting_.edits[inside] = {added, offset_of(type.getRParenLoc()) - inside};
        } else {
            rewriting_.edits[offset_of(type.getRParenLoc())] = {", " + added};
        }
        if (!is_kernel(*function) || !function->doesThisDeclarationHaveABody()) return true;
        shift_buffers(*function);
        for (const clang::Stmt* statement : function->getBody()->children()) {
            if (llvm::isa<clang::ForStmt>(statement))
                rewriting_.loops.emplace(function->getNameAsString(), offset_of(statement->getBeginLoc()));
        }
        return true;
    }

    bool VisitCallExpr(clang::CallExpr* call) {
        const clang::FunctionDecl* const callee = call->getDirectCallee();
        if (callee == nullptr) return true;
        if (is_printf(*callee)) {
            rewriting_.edits[offset_of(call->getBeginLoc())] = {
                "(__chorus_printed ? (int)(*__chorus_printed = 1) : "};
            rewriting_.edits[offset_of(call->getRParenLoc())] = {")"};
        }
        if (is_launch_wide(*callee))
            rewriting_.edits[offset_of(call->getCallee()->IgnoreParenImpCasts()->getExprLoc())] = {
                "__chorus_"};
        const std::string added = additions(*callee, "__chorus_printed", chunk_argument(*callee));
        if (!added.empty())
            rewriting_.edits[offset_of(call->getRParenLoc())] = {(call->getNumArgs() == 0 ? "" : ", ") +
                                                                 added};
        return true;
    }

private:
    bool prints(const clang::FunctionDecl& function) const {
        return printing_.contains(function.getCanonicalDecl());
    }

    /// Those of the two parameters or arguments that the function takes, as a list.
    std::string additions(const clang::FunctionDecl& function, const std::string& printed,
                          const std::string& chunk) const {
        if (!reads_chunk(function) && !needing_chunk_.contains(function.getCanonicalDecl()))
            return prints(function) ? printed : "";
        return prints(function) ? printed + ", " + chunk : chunk;
    }

    const char* chunk_argument(const clang::FunctionDecl& callee) const {
        if (is_kernel(callee)) return "__chorus_unbiased(__chorus)";
        return is_in_kernel_ && callee.isDefined() ? "__CHORUS_FROM_KERNEL" : "__chorus";
    }

    /// Where a token was written, even if one of the language's own macros has since passed it on.
    unsigned offset_of(clang::SourceLocation location) const {
        return sources_.getFileOffset(sources_.getFileLoc(location));
    }

    /// Renames each buffer parameter, and gives the old name to a pointer to where the whole buffer would
    /// start. Assigning to the parameter would not do, since it may be const.
    void shift_buffers(const clang::FunctionDecl& kernel) {
        std::string declarations;
        std::size_t index = 0;
        for (const clang::ParmVarDecl* parameter : kernel.parameters()) {
            if (!is_buffer(*parameter)) continue;
            const std::string bias = "__chorus.bias[" + std::to_string(index++) + "]";
            if (parameter->getName().empty()) continue;

            const std::string window = "__chorus_window_" + parameter->getNameAsString();
            const std::string type = "__typeof__(" + window + ")";
            const bool constant =
                parameter->getType()->getPointeeType().getAddressSpace() == clang::LangAS::opencl_constant;
            rewriting_.edits[offset_of(parameter->getLocation())] = {"__chorus_window_"};
            declarations +=
                llvm::formatv(" __attribute__((unused)) {0} {1} = ({0})(({2} char*){3} - {4});", type,
                              parameter->getName(), constant ? "__constant" : "__global", window, bias);
        }
        rewriting_.edits[offset_of(kernel.getBody()->getBeginLoc())] = {'{' + declarations, 1};
        rewriting_.base_offset_count =
            std::max(rewriting_.base_offset_count, index + (prints(kernel) ? 1 : 0));
    }

    const clang::SourceManager& sources_;
    const FunctionSet printing_;
    const FunctionSet needing_chunk_;
    Rewriting& rewriting_;
    bool is_in_kernel_ = false;
};

/// The text that Clang parses: the original, less the bodies of the functions that only a vendor's compiler
/// reads.
struct ReadableText {
    std::string text;
    const Outline* outline;  ///< Of the original, in which everything is at the same offset.
    UnreadableFunctions unreadable{};

    /// Blanks the functions that hold these errors. False if that changes nothing.
    bool leave_out(std::span<const std::size_t> error_offsets) {
        const std::size_t before = unreadable.size();
        for (const std::size_t offset : error_offsets) {
            const TopLevelItem* const item = item_at(*outline, offset);
            if (item != nullptr && item->body && offset > *item->body &&
                unreadable.insert(*item->body).second)
                blank(text, *item->body + 1, item->end - 1);
        }
        return unreadable.size() > before;
    }

    bool unreadable_code_has(std::string_view token) const {
        return std::ranges::any_of(unreadable,
                                   [&](std::size_t body) { return item_at(*outline, body)->has(token); });
    }
};

bool has_program_variables(const clang::ASTContext& context) {
    return std::ranges::any_of(context.getTranslationUnitDecl()->decls(),
                               [&](const clang::Decl* declaration) {
                                   const auto* const variable = llvm::dyn_cast<clang::VarDecl>(declaration);
                                   return variable != nullptr && !variable->getType().isConstant(context);
                               });
}

class RewriteConsumer final : public clang::ASTConsumer {
public:
    RewriteConsumer(const ReadableText& source, Analysis& analysis, std::optional<Rewriting>& rewriting)
        : source_(source), analysis_(analysis), rewriting_(rewriting) {}

    void HandleTranslationUnit(clang::ASTContext& context) override {
        if (context.getDiagnostics().hasErrorOccurred()) return;
        std::vector<KernelSummary> kernels = summarize_kernels(context, source_.unreadable);
        // Kernels that reach unreadable code run from another build, which would have variables of its own.
        if (!source_.unreadable.empty() && context.getLangOpts().getOpenCLCompatibleVersion() >= 200 &&
            (has_program_variables(context) || source_.unreadable_code_has("static") ||
             std::ranges::any_of(kernels, &KernelSummary::uses_program_variables)))
            return;
        const bool may_print = analysis_.original.find("printf") != std::string::npos;
        for (KernelSummary& kernel : kernels) {
            if (kernel.is_rewritten) continue;
            kernel.prints = may_print;
            kernel.alignment = KernelSummary().alignment;
        }
        digest_kernels(context, *source_.outline, kernels);

        ChunkThreader(context, rewriting_.emplace()).TraverseAST(context);
        analysis_.kernels = std::move(kernels);
    }

private:
    const ReadableText& source_;
    Analysis& analysis_;
    std::optional<Rewriting>& rewriting_;
};

class RewriteAction final : public clang::ASTFrontendAction {
public:
    RewriteAction(const ReadableText& source, Analysis& analysis, std::optional<Rewriting>& rewriting)
        : source_(source), analysis_(analysis), rewriting_(rewriting) {}

private:
    std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& /*compiler*/,
                                                          llvm::StringRef /*file*/) override {
        return std::make_unique<RewriteConsumer>(source_, analysis_, rewriting_);
    }

    const ReadableText& source_;
    Analysis& analysis_;
    std::optional<Rewriting>& rewriting_;
};

}  // namespace

void rewrite(const AnalysisRequest& request, Analysis& analysis) {
    const llvm::IntrusiveRefCntPtr headers(new llvm::vfs::InMemoryFileSystem);
    headers->addFile(
        "/include/opencl-c-base.h", 0,
        llvm::MemoryBuffer::getMemBufferCopy(std::string(opencl_base_header).append(sampler_settings)));
    static_cast<void>(headers->setCurrentWorkingDirectory("/"));

    // Where the user names no version, drivers differ in what they accept.
    std::vector<std::string> versions{"-cl-std=CL1.2", "-cl-std=CL2.0"};
    for (const std::string& option : request.compiler_options) {
        if (option.starts_with("-cl-std=")) versions = {option};
    }
    const Outline outline = outline_of(analysis.original);
    ReadableText source{analysis.original, &outline};
    const auto parse = [&](const std::string& version) {
        const Input input{"/program.cl",
                          with_plain_constraints(source.text),
                          {version, "-w", "-fgnu-keywords", "-finclude-default-header",
                           "-fdeclare-opencl-builtins", "-isystem", "/include"},
                          headers};
        std::optional<Rewriting> rewriting;
        Messages messages = run_clang(std::make_unique<RewriteAction>(source, analysis, rewriting), input);
        if (!rewriting) return messages;
        read_kernels(input, request.compiler_options, analysis.kernels);
        rewriting->keep_maps_rolled(analysis.kernels);
        analysis.base_offset_count = rewriting->base_offset_count;
        analysis.rewritten = rewriting->apply(source.text);
        return messages;
    };

    Messages first;
    for (const std::string& version : versions) {
        Messages messages = parse(version);
        if (messages.errors.empty()) return;
        if (first.errors.empty()) first = std::move(messages);
    }
    analysis.parser_errors = first.errors;
    // Clang gives up after a fatal error, so one round may not find every unreadable function.
    constexpr int most_rounds = 4;
    std::vector<std::size_t> errors = std::move(first.error_offsets);
    for (int round = 0; round < most_rounds && source.leave_out(errors); ++round)
        errors = parse(versions.front()).error_offsets;
}

}  // namespace chorus::analyzer
