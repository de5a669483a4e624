#include "analyzer/preprocess.hpp"

#include "analyzer/frontend.hpp"
#include "analyzer/token_printer.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"

#include <clang/Frontend/CompilerInstance.h>
#include <clang/Lex/Pragma.h>

#include <set>

namespace chorus::analyzer {
namespace {

using clang::Token;

/// Notes every path that is looked up, found or not: a header that appears earlier on the search path changes
/// the program as much as an edited one does.
class RecordingFiles final : public llvm::vfs::ProxyFileSystem {
public:
    explicit RecordingFiles(std::map<std::string, std::string>& record)
        : ProxyFileSystem(llvm::vfs::getRealFileSystem()), record_(record) {}

    llvm::ErrorOr<std::unique_ptr<llvm::vfs::File>> openFileForRead(const llvm::Twine& path) override {
        const auto status = getUnderlyingFS().status(path);
        if (status && !status->isDirectory() &&
            (!status->isRegularFile() || status->getSize() > largest_source)) {
            return std::make_error_code(std::errc::file_too_large);
        }
        const auto contents = getUnderlyingFS().getBufferForFile(path);
        record_[absolute(path)] = contents ? digest({(*contents)->getBuffer()}) : "";
        return ProxyFileSystem::openFileForRead(path);
    }

    /// Clang looks no further into a folder that does not exist, so its appearance must count as a change.
    llvm::ErrorOr<llvm::vfs::Status> status(const llvm::Twine& path) override {
        auto result = ProxyFileSystem::status(path);
        if (!result) record_[absolute(path)] = "";
        return result;
    }

private:
    std::string absolute(const llvm::Twine& path) const {
        llvm::SmallString<256> result;
        path.toVector(result);
        static_cast<void>(makeAbsolute(result));
        return result.str().str();
    }

    std::map<std::string, std::string>& record_;
};

/// Finds the macros whose existence is tested while nothing in the program has defined or undefined them.
class ConditionalWatch final : public clang::PPCallbacks {
public:
    ConditionalWatch(std::vector<std::string>& tested, std::set<std::string>& undefined,
                     TokenPrinter& printer)
        : tested_(tested), undefined_(undefined), printer_(printer) {}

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

private:
    void note(const Token& name, const clang::MacroDefinition& macro) {
        const std::string spelling = name.getIdentifierInfo()->getName().str();
        if (!macro && !undefined_.contains(spelling)) tested_.push_back(spelling);
    }

    std::vector<std::string>& tested_;
    std::set<std::string>& undefined_;
    TokenPrinter& printer_;
};

/// Passes on the pragmas that are not the preprocessor's own. Macros are expanded in them, as in
/// `#pragma unroll WIDTH`, because their definitions will be gone.
class PragmaEcho final : public clang::PragmaHandler {
public:
    PragmaEcho(std::string prefix, TokenPrinter& printer) : prefix_(std::move(prefix)), printer_(printer) {}

    void HandlePragma(clang::Preprocessor& preprocessor, clang::PragmaIntroducer introducer,
                      Token& token) override {
        std::string line = prefix_;
        const bool verbatim = token.is(clang::tok::identifier) && token.getIdentifierInfo()->isStr("OPENCL");
        while (token.isNot(clang::tok::eod)) {
            line += ' ' + preprocessor.getSpelling(token);
            if (verbatim) {
                preprocessor.LexUnexpandedToken(token);
            } else {
                preprocessor.Lex(token);
            }
        }
        printer_.print_directive(introducer.Loc, line);
    }

private:
    std::string prefix_;
    TokenPrinter& printer_;
};

/// Only an integer can matter to a conditional. Any other macro is defined as itself, which leaves its name
/// in the text: then devices that merely spell M_PI differently still get the same program.
std::string predefines(const AnalysisRequest& request) {
    std::string text;
    for (const auto& [name, value] : request.macros) {
        if (!value) continue;
        const bool may_be_integer =
            value->find_first_not_of("0123456789abcdefxABCDEFXuUlL()+-*/<>|&~ ") == std::string::npos;
        text += "#define " + name + ' ' + (may_be_integer ? *value : name) + '\n';
    }
    return text + "#line 1 \"<options>\"\n" + request.directives;
}

class PrintAction final : public clang::PreprocessorFrontendAction {
public:
    PrintAction(const AnalysisRequest& request, std::string& text, std::vector<std::string>& tested)
        : request_(request), text_(text), tested_(tested) {}

private:
    void ExecuteAction() override {
        clang::Preprocessor& preprocessor = getCompilerInstance().getPreprocessor();
        TokenPrinter& printer = printer_.emplace(preprocessor);
        preprocessor.setPredefines(predefines(request_));
        preprocessor.addPPCallbacks(std::make_unique<ConditionalWatch>(tested_, undefined_, printer));
        for (const std::string space : {"", "clang", "GCC"}) {  // the preprocessor owns its handlers
            preprocessor.AddPragmaHandler(
                space, new PragmaEcho(space.empty() ? "#pragma" : "#pragma " + space, printer));
        }

        preprocessor.EnterMainSourceFile();
        Token token{};
        for (preprocessor.Lex(token); token.isNot(clang::tok::eof); preprocessor.Lex(token)) {
            printer.print(token);
            if (printer.text().size() > largest_source) {
                clang::DiagnosticsEngine& diagnostics = preprocessor.getDiagnostics();
                diagnostics.Report(token.getLocation(),
                                   diagnostics.getCustomDiagID(clang::DiagnosticsEngine::Error,
                                                               "the source expands to over the limit of %0"))
                    << format_bytes(largest_source);
                return;
            }
        }
        text_ = printer.text() + '\n';
    }

    const AnalysisRequest& request_;
    std::string& text_;
    std::vector<std::string>& tested_;
    std::set<std::string> undefined_;
    std::optional<TokenPrinter> printer_;
};

}  // namespace

void preprocess(const AnalysisRequest& request, Analysis& analysis) {
    Input input{request.file_name, request.source, {"-Wundef"}, new RecordingFiles(analysis.files)};
    for (const std::string& folder : request.include_folders)
        input.arguments.insert(input.arguments.end(), {"-I", folder});

    std::vector<std::string> tested;
    analysis.preprocessor_errors =
        run_clang(std::make_unique<PrintAction>(request, analysis.original, tested), input, &tested);
    for (const std::string& name : std::set(tested.begin(), tested.end())) {
        if (!request.macros.contains(name)) analysis.questions.push_back(name);
    }
}

}  // namespace chorus::analyzer
