#include "analyzer/macro_watch.hpp"

#include "analysis/analysis.hpp"
#include "base/text.hpp"

#include <clang/Lex/MacroArgs.h>

#include <algorithm>

namespace chorus::analyzer {
namespace {

using clang::Token;

/// How many tokens one use of a macro may take, counting those of every level of its expansion. The idiom
/// that maps a macro over a list rescans it some hundred times.
constexpr std::size_t most_expanded_tokens = 8'000'000;
constexpr std::size_t most_yielded_tokens = 1'000'000;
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
        follow_pragma(token);
        if (token.isNot(clang::tok::identifier)) return;
        const clang::IdentifierInfo& name = *token.getIdentifierInfo();
        const bool is_query =
            name.getName().starts_with(query_macro_prefix) && preprocessor_.getCurrentLexer() == nullptr;
        if (!preprocessor_.isParsingIfOrElifDirective() && !is_query) return;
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
                if (may_be_predefined(word)) found_.spelled.insert(word);
            }
        }
    }

    void PragmaDirective(clang::SourceLocation location, clang::PragmaIntroducerKind /*kind*/) override {
        pragma_ = "#pragma ";
        pragma_location_ = location;
    }

private:
    void note(const Token& name, const clang::MacroDefinition& macro) {
        // Even a name that the program has undefined may be the device's, since pop_macro can bring it back.
        if (!macro) found_.tested.insert(name.getIdentifierInfo()->getName().str());
    }

    /// The preprocessor keeps push_macro and pop_macro to itself, so they are read from their tokens.
    void follow_pragma(const Token& token) {
        if (pragma_.empty()) return;
        const std::string spelling = token.isAnnotation() ? "" : preprocessor_.getSpelling(token);
        if (spelling != "push_macro" && spelling != "pop_macro" && spelling != "(") {
            if (token.is(clang::tok::string_literal) && pragma_.ends_with("_macro("))
                printer_.print_directive(pragma_location_, pragma_ + spelling + ')');
            return pragma_.clear();
        }
        pragma_ += spelling;
    }

    /// A macro can multiply its work without ever yielding a token, so the size of the output is no bound.
    void count_work(const Token& token) {
        expanded_ = preprocessor_.getCurrentLexer() != nullptr ? 0 : expanded_ + 1;
        if (expanded_ == 0) printed_before_ = printer_.token_count();
        if (expanded_ > most_expanded_tokens)
            refuse_(token.getLocation(), "this macro takes over the limit of " +
                                             std::to_string(most_expanded_tokens) + " tokens to expand");
        if (printer_.token_count() - printed_before_ > most_yielded_tokens)
            refuse_(token.getLocation(), "this macro expands to over the limit of " +
                                             std::to_string(most_yielded_tokens) + " tokens");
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
    std::string pragma_;  ///< The pragma so far, while it may still be push_macro or pop_macro.
    clang::SourceLocation pragma_location_;
    std::size_t expanded_ = 0;        ///< Since a token last came from a file.
    std::size_t printed_before_ = 0;  ///< The printer's count at that time.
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
