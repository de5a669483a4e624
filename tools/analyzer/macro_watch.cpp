#include "analyzer/macro_watch.hpp"

#include "base/text.hpp"

#include <clang/Lex/MacroArgs.h>

#include <algorithm>

namespace chorus::analyzer {
namespace {

using clang::Token;

/// How many tokens one use of a macro may take, counting those of every level of its expansion.
constexpr std::size_t most_expanded_tokens = 2'000'000;
constexpr Bytes longest_made_token = 64 * kibibyte;

/// Asking a device takes a build, so a name that is plainly the user's is not asked about.
bool may_be_predefined(const std::string& name) {
    return name.starts_with("__") || name.starts_with("cl_") ||
           (name.size() > 2 && std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; }));
}

class MacroWatch final : public clang::PPCallbacks {
public:
    MacroWatch(const clang::Preprocessor& preprocessor, TokenPrinter& printer, DeviceDependence& found,
               Refuse refuse)
        : preprocessor_(preprocessor), printer_(printer), found_(found), refuse_(std::move(refuse)) {}

    /// Sees every token, also in directives and in macros' arguments. An identifier that is left in a
    /// conditional counts as 0. Clang's warning about those would find them too, but a source can turn
    /// warnings off.
    void token_lexed(const Token& token) {
        count_work(token);
        if (!preprocessor_.isParsingIfOrElifDirective() || token.isNot(clang::tok::identifier)) return;
        const clang::IdentifierInfo& name = *token.getIdentifierInfo();
        if (!name.hasMacroDefinition() && !name.isStr("defined")) note(token, {});
    }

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
        count_work(name);
        const clang::MacroInfo& macro = *definition.getMacroInfo();
        if (macro.isBuiltinMacro() && found_.compiler_query.empty()) {
            const std::string spelling = name.getIdentifierInfo()->getName().str();
            if ((spelling.starts_with("__has_") && !spelling.starts_with("__has_include")) ||
                spelling.starts_with("__is_"))
                found_.compiler_query = spelling;
        }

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
        constexpr std::size_t longest_pragma = 1024;
        const clang::SourceManager& sources = preprocessor_.getSourceManager();
        const auto [file, offset] = sources.getDecomposedSpellingLoc(location);
        const llvm::StringRef rest = sources.getBufferData(file).substr(offset, longest_pragma);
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
        if (!macro && !undefined_.contains(spelling)) found_.tested.insert(spelling);
    }

    /// A macro can multiply its work without ever yielding a token, so the size of the output is no bound.
    void count_work(const Token& token) {
        expanded_ = preprocessor_.getCurrentLexer() != nullptr ? 0 : expanded_ + 1;
        if (expanded_ > most_expanded_tokens)
            refuse_(token.getLocation(), "this macro expands to over the limit of " +
                                             std::to_string(most_expanded_tokens) + " tokens");
        if (token.isAnnotation() || token.getLength() <= longest_made_token) return;
        const clang::SourceManager& sources = preprocessor_.getSourceManager();
        if (sources.isWrittenInScratchSpace(sources.getSpellingLoc(token.getLocation())))
            refuse_(token.getLocation(),
                    "# or ## makes a token of over the limit of " + format_bytes(longest_made_token));
    }

    const clang::Preprocessor& preprocessor_;
    TokenPrinter& printer_;
    DeviceDependence& found_;
    const Refuse refuse_;
    std::set<std::string> undefined_;
    std::size_t expanded_ = 0;  ///< Since a token last came from a file.
};

}  // namespace

void watch_macros(clang::Preprocessor& preprocessor, TokenPrinter& printer, DeviceDependence& found,
                  Refuse refuse) {
    auto watch = std::make_unique<MacroWatch>(preprocessor, printer, found, std::move(refuse));
    preprocessor.setPreprocessToken(true);
    preprocessor.setTokenWatcher([&seer = *watch](const Token& token) { seer.token_lexed(token); });
    preprocessor.addPPCallbacks(std::move(watch));
}

}  // namespace chorus::analyzer
