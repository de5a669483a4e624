#include "analyzer/macro_watch.hpp"

#include "base/text.hpp"

#include <clang/Lex/MacroArgs.h>

#include <algorithm>

namespace chorus::analyzer {
namespace {

using clang::Token;

/// Asking a device takes a build, so a name that is plainly the user's is not asked about.
bool may_be_predefined(const std::string& name) {
    return name.starts_with("__") || name.starts_with("cl_") ||
           (name.size() > 2 && std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; }));
}

class MacroWatch final : public clang::PPCallbacks {
public:
    MacroWatch(const clang::SourceManager& sources, TokenPrinter& printer, DeviceDependence& found)
        : sources_(sources), printer_(printer), found_(found) {}

    void Defined(const Token& name, const clang::MacroDefinition& macro,
                 clang::SourceRange /*range*/) override {
        note(name, macro);
    }
    void Ifdef(clang::SourceLocation /*at*/, const Token& name,
               const clang::MacroDefinition& macro) override {
        note(name, macro);
    }
    void Ifndef(clang::SourceLocation /*at*/, const Token& name,
                const clang::MacroDefinition& macro) override {
        note(name, macro);
    }
    void Elifdef(clang::SourceLocation /*at*/, const Token& name,
                 const clang::MacroDefinition& macro) override {
        note(name, macro);
    }
    void Elifndef(clang::SourceLocation /*at*/, const Token& name,
                  const clang::MacroDefinition& macro) override {
        note(name, macro);
    }
    using PPCallbacks::Elifdef;
    using PPCallbacks::Elifndef;

    void MacroUndefined(const Token& name, const clang::MacroDefinition& /*macro*/,
                        const clang::MacroDirective* /*undef*/) override {
        const std::string spelling = name.getIdentifierInfo()->getName().str();
        undefined_.insert(spelling);
        printer_.print_directive(name.getLocation(), "#undef " + spelling);  // it may be one of the device's
    }

    void MacroExpands(const Token& name, const clang::MacroDefinition& definition,
                      clang::SourceRange /*range*/, const clang::MacroArgs* arguments) override {
        const clang::MacroInfo& macro = *definition.getMacroInfo();
        const std::string spelling = name.getIdentifierInfo()->getName().str();
        const bool asks_compiler =
            (spelling.starts_with("__has_") && !spelling.starts_with("__has_include")) ||
            spelling.starts_with("__is_");
        if (macro.isBuiltinMacro() && asks_compiler && found_.compiler_query.empty())
            found_.compiler_query = spelling;

        const auto spells = [](const Token& token) {
            return token.isOneOf(clang::tok::hash, clang::tok::hashhash);
        };
        if (arguments == nullptr || std::ranges::none_of(macro.tokens(), spells)) return;
        for (unsigned index = 0; index < arguments->getNumMacroArguments(); ++index) {
            for (const Token* token = arguments->getUnexpArgument(index); token->isNot(clang::tok::eof);
                 ++token) {
                if (token->isNot(clang::tok::identifier)) continue;
                const std::string word = token->getIdentifierInfo()->getName().str();
                if (may_be_predefined(word) && !undefined_.contains(word)) found_.spelled.insert(word);
            }
        }
    }

    /// The preprocessor keeps push_macro and pop_macro to itself.
    void PragmaDirective(clang::SourceLocation location, clang::PragmaIntroducerKind /*kind*/) override {
        const llvm::StringRef rest = sources_.getCharacterData(location);
        const llvm::StringRef line = rest.substr(0, rest.find_first_of("\r\n"));
        const bool pops = line.contains("pop_macro");
        if (!pops && !line.contains("push_macro")) return;
        const std::string name =
            line.substr(line.find("_macro")).split('"').second.split('"').first.rtrim('\\').str();
        printer_.print_directive(
            location, std::string(pops ? "#pragma pop" : "#pragma push") + "_macro(" + c_literal(name) + ')');
        if (pops) undefined_.erase(name);
    }

private:
    void note(const Token& name, const clang::MacroDefinition& macro) {
        const std::string spelling = name.getIdentifierInfo()->getName().str();
        if (!macro && !undefined_.contains(spelling)) found_.tested.push_back(spelling);
    }

    const clang::SourceManager& sources_;
    TokenPrinter& printer_;
    DeviceDependence& found_;
    std::set<std::string> undefined_;
};

}  // namespace

std::unique_ptr<clang::PPCallbacks> watch_macros(const clang::SourceManager& sources, TokenPrinter& printer,
                                                 DeviceDependence& found) {
    return std::make_unique<MacroWatch>(sources, printer, found);
}

}  // namespace chorus::analyzer
