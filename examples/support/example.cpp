#include "support/example.hpp"

#include <algorithm>
#include <charconv>
#include <stdexcept>

namespace example {
namespace {

/// Each rank writes its own element, and all read them all.
std::vector<chorus::DeviceWork> work_of_ranks(const chorus::Runtime& runtime) {
    chorus::Buffer<chorus::DeviceWork> all(runtime, runtime.ranks());
    chorus::DeviceWork& own = all.overwrite_part({runtime.rank(), runtime.rank() + 1}).front() = {};
    for (const chorus::DeviceWork& part : runtime.work())
        own = {own.work_items + part.work_items, own.bytes_in + part.bytes_in,
               own.bytes_out + part.bytes_out};
    const std::span work = all.read();
    return {work.begin(), work.end()};
}

void print_work(const chorus::Runtime& runtime, std::FILE* summary) {
    const bool by_rank = runtime.ranks() > 1;
    const std::vector<chorus::DeviceWork> work = by_rank ? work_of_ranks(runtime) : runtime.work();
    if (runtime.rank() > 0) return;
    double items = 0;
    for (const chorus::DeviceWork& part : work) items += static_cast<double>(part.work_items);
    for (std::size_t device = 0; device < work.size() && items > 0; ++device) {
        const chorus::DeviceWork& part = work[device];
        fmt::print(summary, "{:5.1f}%  {:8.1f} MB in  {:8.1f} MB out  {}\n",
                   100 * static_cast<double>(part.work_items) / items,
                   static_cast<double>(part.bytes_in) / 1e6, static_cast<double>(part.bytes_out) / 1e6,
                   by_rank ? fmt::format("rank {}", device) : runtime.devices()[device].name);
    }
}

using Parameters = std::initializer_list<std::string_view>;

bool is_flag(std::string_view word) {
    return word.size() > 1 && word.starts_with('-');
}

std::string usage_of(const std::string& name, Parameters parameters) {
    std::string words;
    std::string ends;
    std::string flags;
    for (const std::string_view parameter : parameters) {
        (is_flag(parameter) ? flags : words) += fmt::format(" [{}", parameter);
        (is_flag(parameter) ? flags : ends) += ']';
    }
    return fmt::format("Usage: {}{}{}{} [OPTIONS]", name, words, ends, flags);
}

/// None if help is asked for.
std::optional<Arguments> parse(const std::vector<std::string>& given, Parameters parameters,
                               const std::string& usage) {
    const auto refuse = [&](const std::string& why) { throw std::runtime_error(why + '\n' + usage); };
    std::vector<std::string> words;
    std::map<std::string, std::string> flags;
    for (auto word = given.begin(); word != given.end(); ++word) {
        if (*word == "--help" || *word == "-h") return std::nullopt;
        if (*word == "--") {
            words.insert(words.end(), word + 1, given.end());
            break;
        }
        const std::string name = word->substr(0, word->find('='));
        const bool takes_value =
            std::ranges::any_of(parameters, [&](auto known) { return known.starts_with(name + ' '); });
        if (!is_flag(*word)) {
            words.push_back(*word);
        } else if (!takes_value) {
            if (std::ranges::count(parameters, *word) == 0) refuse("there is no option " + *word);
            flags[name] = "";
        } else if (name != *word) {
            flags[name] = word->substr(name.size() + 1);
        } else {
            if (++word == given.end()) refuse(name + " needs a value");
            flags[name] = *word;
        }
        if (takes_value && flags[name].empty()) refuse(name + " needs a value");
    }
    if (std::ssize(words) > std::ranges::count(parameters, false, is_flag)) refuse("too many arguments");
    return Arguments(std::move(words), std::move(flags));
}

std::uint64_t whole_number(const std::string& word, std::uint64_t most, std::uint64_t least = 1,
                           const std::string& context = {}) {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || end != word.data() + word.size() || value < least || value > most)
        throw std::runtime_error(
            fmt::format("{}'{}' is not a whole number from {} to {}", context, word, least, most));
    return value;
}

}  // namespace

std::string Arguments::text(std::size_t index, std::string_view otherwise) const {
    return index < words_.size() ? words_[index] : std::string(otherwise);
}

int Arguments::number(std::size_t index, int otherwise, int most) const {
    return index < words_.size()
               ? static_cast<int>(whole_number(words_[index], static_cast<std::uint64_t>(most)))
               : otherwise;
}

std::optional<std::string> Arguments::flag(const std::string& name) const {
    const auto found = flags_.find(name);
    return found == flags_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::uint64_t> Arguments::flag_number(const std::string& name, std::uint64_t most,
                                                    std::uint64_t least) const {
    const std::optional<std::string> value = flag(name);
    return value ? std::optional(whole_number(*value, most, least, name + ": ")) : std::nullopt;
}

int run(int argc, char** argv, std::initializer_list<std::string_view> parameters,
        void (*body)(const chorus::Runtime&, const Arguments&), std::FILE* summary) {
    const std::string name = std::filesystem::path(argv[0]).filename().string();
    try {
        const auto options = chorus::Options::from_command_line(argc, argv);
        const std::string usage = usage_of(name, parameters);
        const std::optional<Arguments> arguments = parse({argv + 1, argv + argc}, parameters, usage);
        if (!arguments) {
            fmt::print("{}\n\n{}", usage, chorus::Options::help());
            return 0;
        }
        const chorus::Runtime runtime(options);
        if (runtime.rank() > 0 && std::freopen("/dev/null", "w", stdout) == nullptr)
            throw std::runtime_error("cannot leave the printing to rank 0");
        body(runtime, *arguments);
        print_work(runtime, summary);
        return 0;
    } catch (const std::exception& error) {
        fmt::print(stderr, "{}: {}\n", name, error.what());
        return 1;
    }
}

std::filesystem::path kernel_file(std::string_view name) {
    return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path() / "share" / "chorus" /
           name;
}

}  // namespace example
