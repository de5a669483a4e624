#include "analyzer/frontend.hpp"

#include <clang/Basic/DiagnosticLex.h>
#include <clang/Basic/FileManager.h>
#include <clang/Basic/SourceManager.h>
#include <clang/Tooling/Tooling.h>

namespace chorus::analyzer {
namespace {

class Diagnostics final : public clang::DiagnosticConsumer {
public:
    explicit Diagnostics(std::vector<std::string>* undefined) : undefined_(undefined) {}

    void HandleDiagnostic(clang::DiagnosticsEngine::Level level, const clang::Diagnostic& info) override {
        if (info.getID() == clang::diag::warn_pp_undef_identifier && undefined_ != nullptr) {
            undefined_->push_back(info.getArgIdentifier(0)->getName().str());
        }
        if (level < clang::DiagnosticsEngine::Error) return;

        llvm::SmallString<256> message;
        info.FormatDiagnostic(message);
        if (!errors.empty()) errors += '\n';
        if (info.hasSourceManager() && info.getLocation().isValid()) {
            const clang::SourceManager& sources = info.getSourceManager();
            errors += sources.getFileLoc(info.getLocation()).printToString(sources) + ": ";
        }
        errors += "error: " + message.str().str();
    }

    std::string errors;

private:
    std::vector<std::string>* undefined_;
};

}  // namespace

std::string run_clang(std::unique_ptr<clang::FrontendAction> action, const Input& input,
                      std::vector<std::string>* undefined) {
    const llvm::IntrusiveRefCntPtr layers(new llvm::vfs::OverlayFileSystem(input.files));
    const llvm::IntrusiveRefCntPtr memory(new llvm::vfs::InMemoryFileSystem);
    layers->pushOverlay(memory);
    const std::string name = input.name.starts_with('-') ? "./" + input.name : input.name;
    memory->addFile(name, 0, llvm::MemoryBuffer::getMemBufferCopy(input.text));
    const llvm::IntrusiveRefCntPtr files(new clang::FileManager({}, layers));

    std::vector<std::string> command{
        "clang",           "-cc1",          "-triple",       "spir64", "-x",           "cl",
        "-nostdsysteminc", "-nobuiltininc", "-ferror-limit", "20",     "-fsyntax-only"};
    command.insert(command.end(), input.arguments.begin(), input.arguments.end());
    command.push_back(name);

    Diagnostics diagnostics(undefined);
    clang::tooling::ToolInvocation invocation(command, std::move(action), files.get());
    invocation.setDiagnosticConsumer(&diagnostics);
    if (!invocation.run() && diagnostics.errors.empty()) return "error: Clang could not start";
    return diagnostics.errors;
}

}  // namespace chorus::analyzer
