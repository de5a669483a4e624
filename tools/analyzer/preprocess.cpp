#include "analyzer/preprocess.hpp"

#include "analyzer/answer.hpp"
#include "analyzer/frontend.hpp"
#include "analyzer/macro_watch.hpp"
#include "analyzer/token_printer.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"

#include <clang/Frontend/CompilerInstance.h>
#include <clang/Lex/Pragma.h>

#include <set>
#include <utility>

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

    llvm::ErrorOr<std::string> getCurrentWorkingDirectory() const override {
        return working_folder().string();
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

/// Only an integer can matter to a conditional. Any other macro that is not `spelled` is defined as itself,
/// which leaves its name in the text: then devices that merely spell M_PI differently still get the same
/// program.
std::string predefines(const AnalysisRequest& request, const std::set<std::string>& spelled) {
    // Each query of the compiler becomes a macro, which the device is then asked about like any other. Only
    // `__has_attribute` expands its argument.
    std::string text = "#define __has_attribute(name) __has_attribute_named(name)\n";
    for (const std::string_view query : compiler_queries) {
        text += "#define " + std::string(query) + (query == "__has_attribute" ? "_named" : "") + "(name) " +
                query_macro(query, "##name\n");
    }
    for (const auto& [name, value] : request.macros) {
        if (!value) continue;
        const bool may_be_integer =
            value->find_first_not_of("0123456789abcdefxABCDEFXuUlL()+-*/<>|&~ ") == std::string::npos;
        text += "#define " + name + ' ' + (may_be_integer || spelled.contains(name) ? *value : name) + '\n';
    }
    return text + "#line 1 \"<options>\"\n" + request.directives;
}

/// Says what has to be asked of the device before the text, or its errors, can be believed.
void note_dependence(const AnalysisRequest& request, DeviceDependence& found, Analysis& analysis) {
    found.spelled.merge(found.tested);
    for (const std::string& name : found.spelled) {
        if (!request.macros.contains(name)) analysis.questions.push_back(name);
    }
    if (!found.compiler_query.empty())
        analysis.declined = "only the device's compiler can answer " + found.compiler_query;
}

class PrintAction final : public clang::PreprocessorFrontendAction {
public:
    PrintAction(const AnalysisRequest& request, Analysis& analysis, DeviceDependence& found)
        : request_(request), analysis_(analysis), found_(found) {}

private:
    [[noreturn]] void refuse(clang::SourceLocation location, const std::string& message) {
        analysis_.preprocessor_errors =
            error_at(&getCompilerInstance().getSourceManager(), location, message);
        note_dependence(request_, found_, analysis_);
        answer_and_exit(analysis_);
    }

    void ExecuteAction() override {
        clang::Preprocessor& preprocessor = getCompilerInstance().getPreprocessor();
        TokenPrinter& printer = printer_.emplace(preprocessor);
        preprocessor.setPredefines(predefines(request_, found_.spelled));
        watch_macros(preprocessor, printer, found_, std::bind_front(&PrintAction::refuse, this));
        for (const std::string space : {"", "clang", "GCC"}) {  // the preprocessor owns its handlers
            preprocessor.AddPragmaHandler(
                space, new PragmaEcho(space.empty() ? "#pragma" : "#pragma " + space, printer));
        }

        preprocessor.EnterMainSourceFile();
        Token token{};
        for (preprocessor.Lex(token); token.isNot(clang::tok::eof); preprocessor.Lex(token)) {
            printer.print(token);
            if (printer.text().size() > largest_source)
                refuse(token.getLocation(),
                       "the source expands to over the limit of " + format_bytes(largest_source));
        }
        analysis_.original = printer.text() + '\n';
    }

    const AnalysisRequest& request_;
    Analysis& analysis_;
    DeviceDependence& found_;
    std::optional<TokenPrinter> printer_;
};

}  // namespace

void preprocess(const AnalysisRequest& request, Analysis& analysis) {
    const llvm::IntrusiveRefCntPtr files(
        new llvm::vfs::OverlayFileSystem(new RecordingFiles(analysis.files)));
    const llvm::IntrusiveRefCntPtr headers(new llvm::vfs::InMemoryFileSystem);
    files->pushOverlay(headers);
    for (const auto& [path, text] : request.headers)
        headers->addFile(path, 0, llvm::MemoryBuffer::getMemBufferCopy(text));
    Input input{request.file_name, request.source, {}, files};
    if (std::ranges::count(request.compiler_options, "-Werror") > 0)
        input.arguments.emplace_back("-Werror=#warnings");
    for (const std::string& folder : request.include_folders)
        input.arguments.insert(input.arguments.end(), {"-I", folder});

    // Which macros are spelled out is known only after a pass, and changes how they are defined for the next.
    DeviceDependence found;
    for (std::size_t known = SIZE_MAX; std::exchange(known, found.spelled.size()) != found.spelled.size();) {
        found.tested.clear();
        Messages messages = run_clang(std::make_unique<PrintAction>(request, analysis, found), input);
        analysis.preprocessor_errors = std::move(messages.errors);
        if (std::ranges::count(request.compiler_options, "-w") == 0)
            analysis.warnings = std::move(messages.warning_directives);
    }
    note_dependence(request, found, analysis);
}

}  // namespace chorus::analyzer
