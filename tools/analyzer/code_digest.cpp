#include "analyzer/code_digest.hpp"

#include "base/hash.hpp"

#include <clang/AST/Decl.h>
#include <clang/Basic/SourceManager.h>

#include <map>
#include <set>

namespace chorus::analyzer {
namespace {

/// The items that declare each name at file scope.
using Declarers = std::map<std::string, std::set<const TopLevelItem*>, std::less<>>;

void find_declarers(const clang::DeclContext& scope, const clang::SourceManager& sources,
                    const Outline& outline, Declarers& declarers) {
    for (const clang::Decl* declaration : scope.decls()) {
        const clang::SourceLocation place = sources.getFileLoc(declaration->getLocation());
        const auto* const named = llvm::dyn_cast<clang::NamedDecl>(declaration);
        if (named == nullptr || llvm::isa<clang::FieldDecl>(named) || !sources.isWrittenInMainFile(place))
            continue;
        if (const TopLevelItem* item = item_at(outline, sources.getFileOffset(place)))
            declarers[named->getNameAsString()].insert(item);
        // In C, enumerators and the tags inside a struct belong to the file's scope.
        if (const auto* tag = llvm::dyn_cast<clang::TagDecl>(declaration))
            find_declarers(*tag, sources, outline, declarers);
    }
}

}  // namespace

/// An item reaches all that declare any word in it. That may be more than it uses, but is never less.
void digest_kernels(const clang::ASTContext& context, const Outline& outline,
                    std::vector<KernelSummary>& kernels) {
    Declarers declarers;
    find_declarers(*context.getTranslationUnitDecl(), context.getSourceManager(), outline, declarers);

    struct Vertex {
        std::string digest;
        std::set<const TopLevelItem*> reaches;
    };
    std::map<const TopLevelItem*, Vertex> graph;
    std::set<const TopLevelItem*> directives;
    for (const TopLevelItem& item : outline) {
        Vertex& vertex = graph[&item] = {item.digest(), {}};
        if (item.affects_what_follows()) directives.insert(&item);
        for (const std::string_view token : item.tokens) {
            if (const auto found = declarers.find(token); found != declarers.end())
                vertex.reaches.insert(found->second.begin(), found->second.end());
        }
    }

    for (KernelSummary& kernel : kernels) {
        std::set<const TopLevelItem*> reached = directives;
        const std::set<const TopLevelItem*>& own = declarers[kernel.name];
        for (std::vector pending(own.begin(), own.end()); !pending.empty();) {
            const TopLevelItem* const item = pending.back();
            pending.pop_back();
            if (reached.insert(item).second)
                pending.insert(pending.end(), graph[item].reaches.begin(), graph[item].reaches.end());
        }
        std::string digests;
        for (const TopLevelItem* item : reached) digests += graph[item].digest;
        kernel.code_digest = digest({digests});
    }
}

}  // namespace chorus::analyzer
