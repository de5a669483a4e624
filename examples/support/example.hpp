/// What every example needs around its few lines of Chorus: a command line, its kernel's file, a summary.
#pragma once

#include <chorus/chorus.hpp>

#include <fmt/core.h>

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace example {

/// The arguments that are not Chorus's own flags.
class Arguments {
public:
    explicit Arguments(std::vector<std::string> words) : words_(std::move(words)) {}

    std::size_t size() const { return words_.size(); }
    std::string text(std::size_t index, std::string_view otherwise) const;

    /// Throws unless it is a whole number from 1 to `most`.
    int number(std::size_t index, int otherwise, int most = 1 << 30) const;

private:
    std::vector<std::string> words_;
};

/// An example's `main`. Runs `body` on the devices that the flags choose, then prints what each one did.
int run(int argc, char** argv, std::initializer_list<std::string_view> parameters,
        void (*body)(const chorus::Runtime&, const Arguments&));

/// Where the build puts the examples' kernels.
std::filesystem::path kernel_file(std::string_view name);

}  // namespace example
