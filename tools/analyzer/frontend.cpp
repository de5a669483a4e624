#include "analyzer/frontend.hpp"

#include "base/text.hpp"

#include <clang/Basic/FileManager.h>
#include <clang/Basic/SourceManager.h>
#include <clang/Tooling/Tooling.h>

namespace chorus::analyzer {
namespace {

class Diagnostics final : public clang::DiagnosticConsumer {
public:
    void HandleDiagnostic(clang::DiagnosticsEngine::Level level, const clang::Diagnostic& info) override {
        if (level < clang::DiagnosticsEngine::Error) return;

        llvm::SmallString<256> message;
        info.FormatDiagnostic(message);
        if (!errors.empty()) errors += '\n';
        errors += error_at(info.hasSourceManager() ? &info.getSourceManager() : nullptr, info.getLocation(),
                           message.str());
    }

    std::string errors;
};

}  // namespace

std::string error_at(const clang::SourceManager* sources, clang::SourceLocation location,
                     std::string_view message) {
    const std::string place = sources != nullptr && location.isValid()
                                  ? sources->getFileLoc(location).printToString(*sources) + ": "
                                  : "";
    return printable(place + "error: " + std::string(message));
}

std::string run_clang(std::unique_ptr<clang::FrontendAction> action, const Input& input) {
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

    Diagnostics diagnostics;
    clang::tooling::ToolInvocation invocation(command, std::move(action), files.get());
    invocation.setDiagnosticConsumer(&diagnostics);
    if (!invocation.run() && diagnostics.errors.empty()) return "error: Clang could not start";
    return diagnostics.errors;
}

}  // namespace chorus::analyzer
