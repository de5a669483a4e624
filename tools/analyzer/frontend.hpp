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

/// Runs Clang over the input, and returns its errors as "file:line:column: error: ..." lines.
/// Macros that a conditional took for 0 because they are not defined go to `undefined`.
std::string run_clang(std::unique_ptr<clang::FrontendAction> action, const Input& input,
                      std::vector<std::string>* undefined = nullptr);

}  // namespace chorus::analyzer
