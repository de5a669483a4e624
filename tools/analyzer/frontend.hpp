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
                     std::string_view message);

/// Runs Clang over the input, and returns its errors, a line for each.
std::string run_clang(std::unique_ptr<clang::FrontendAction> action, const Input& input);

}  // namespace chorus::analyzer
