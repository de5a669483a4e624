#include "analyzer/frontend.hpp"

#include "base/text.hpp"

#include <clang/Basic/DiagnosticLex.h>
#include <clang/Basic/FileManager.h>
#include <clang/Basic/SourceManager.h>
#include <clang/Tooling/Tooling.h>

namespace chorus::analyzer {
namespace {

class Diagnostics final : public clang::DiagnosticConsumer {
public:
    void HandleDiagnostic(clang::DiagnosticsEngine::Level level, const clang::Diagnostic& info) override {
        constexpr std::size_t most_listed = 20;
        const bool is_error = level >= clang::DiagnosticsEngine::Error;
        if (!is_error && info.getID() != clang::diag::pp_hash_warning) return;
        const clang::SourceManager* const sources =
            info.hasSourceManager() ? &info.getSourceManager() : nullptr;
        if (is_error && sources != nullptr && info.getLocation().isValid()) {
            const clang::SourceLocation place = sources->getFileLoc(info.getLocation());
            if (sources->isWrittenInMainFile(place))
                messages.error_offsets.push_back(sources->getFileOffset(place));
        }
        if ((is_error ? ++errors_ : ++warnings_) > most_listed) return;

        llvm::SmallString<256> message;
        info.FormatDiagnostic(message);
        std::string& lines = is_error ? messages.errors : messages.warning_directives;
        if (!lines.empty()) lines += '\n';
        lines += error_at(sources, info.getLocation(), message.str(), is_error ? "error" : "warning");
    }

    Messages messages;

private:
    std::size_t errors_ = 0;
    std::size_t warnings_ = 0;
};

}  // namespace

std::string error_at(const clang::SourceManager* sources, clang::SourceLocation location,
                     std::string_view message, std::string_view severity) {
    const std::string place = sources != nullptr && location.isValid()
                                  ? sources->getFileLoc(location).printToString(*sources) + ": "
                                  : "";
    return printable(place + std::string(severity) + ": " + std::string(message));
}

Messages run_clang(std::unique_ptr<clang::FrontendAction> action, const Input& input) {
    const llvm::IntrusiveRefCntPtr layers(new llvm::vfs::OverlayFileSystem(input.files));
    const llvm::IntrusiveRefCntPtr memory(new llvm::vfs::InMemoryFileSystem);
    layers->pushOverlay(memory);
    const std::string name = input.name.starts_with('-') ? "./" + input.name : input.name;
    memory->addFile(name, 0, llvm::MemoryBuffer::getMemBufferCopy(input.text));
    const llvm::IntrusiveRefCntPtr files(new clang::FileManager({}, layers));

    std::vector<std::string> command{
        "clang",           "-cc1",          "-triple",       "spir64", "-x",           "cl",
        "-nostdsysteminc", "-nobuiltininc", "-ferror-limit", "10000",  "-fsyntax-only"};
    command.insert(command.end(), input.arguments.begin(), input.arguments.end());
    command.push_back(name);

    Diagnostics diagnostics;
    clang::tooling::ToolInvocation invocation(command, std::move(action), files.get());
    invocation.setDiagnosticConsumer(&diagnostics);
    if (!invocation.run() && diagnostics.messages.errors.empty())
        diagnostics.messages.errors = "error: Clang could not start";
    return diagnostics.messages;
}

}  // namespace chorus::analyzer
