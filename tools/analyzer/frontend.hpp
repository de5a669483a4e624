#pragma once

#include <clang/Frontend/FrontendAction.h>
#include <llvm/Support/VirtualFileSystem.h>

#include <memory>
#include <string>
#include <vector>

namespace chorus::analyzer {

struct Input {
    std::string name;
    std::string text;
    std::vector<std::string> arguments;  ///< For Clang's front end, beside those that select OpenCL.
    llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem> files;
};

/// As a "file:line:column: error: ..." line. A source names its own files and errors, so the line is made
/// printable.
std::string error_at(const clang::SourceManager* sources, clang::SourceLocation location,
                     std::string_view message, std::string_view severity = "error");

struct Messages {
    std::string errors;                      ///< A line for each of the first few.
    std::vector<std::size_t> error_offsets;  ///< Of all errors that lie in the input's own text.
    std::string warning_directives;          ///< A line for each #warning.
};

Messages run_clang(std::unique_ptr<clang::FrontendAction> action, const Input& input);

}  // namespace chorus::analyzer
