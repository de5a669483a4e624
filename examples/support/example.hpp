/// What every example needs around its few lines of Chorus: a command line, its kernel's file, a summary.
#pragma once

#include <chorus/chorus.hpp>

#include <fmt/core.h>

#include <cstdio>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace example {

/// The arguments that are not Chorus's own flags.
class Arguments {
public:
    Arguments(std::vector<std::string> words, std::map<std::string, std::string> flags)
        : words_(std::move(words)), flags_(std::move(flags)) {}

    std::size_t size() const { return words_.size(); }
    std::string text(std::size_t index, std::string_view otherwise) const;

    /// Throws unless it is a whole number from 1 to `most`.
    int number(std::size_t index, int otherwise, int most = 1 << 30) const;

    /// The value of a flag that was given, which is empty if it takes none.
    std::optional<std::string> flag(const std::string& name) const;
    /// Throws unless it is a whole number from `least` to `most`.
    std::optional<std::uint64_t> flag_number(const std::string& name, std::uint64_t most,
                                             std::uint64_t least = 1) const;

private:
    std::vector<std::string> words_;
    std::map<std::string, std::string> flags_;
};

/// An example's `main`. Runs `body` on the devices that the flags choose, then prints to `summary`
/// what each one did. On a cluster, only rank 0 has a standard output. A parameter is a word such as "COUNT",
/// or a flag such as "--step N" or "--quickly".
int run(int argc, char** argv, std::initializer_list<std::string_view> parameters,
        void (*body)(const chorus::Runtime&, const Arguments&), std::FILE* summary = stdout);

/// Where the build puts the examples' kernels.
std::filesystem::path kernel_file(std::string_view name);

}  // namespace example
