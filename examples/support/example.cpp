#include "support/example.hpp"

#include <algorithm>
#include <charconv>
#include <stdexcept>

namespace example {
namespace {

void print_work(const chorus::Runtime& runtime) {
    const std::vector<chorus::DeviceWork> work = runtime.work();
    double items = 0;
    for (const chorus::DeviceWork& part : work) items += static_cast<double>(part.work_items);
    for (std::size_t device = 0; device < work.size(); ++device) {
        const chorus::DeviceWork& part = work[device];
        fmt::print("{:5.1f}%  {:8.1f} MB in  {:8.1f} MB out  {}\n",
                   100 * static_cast<double>(part.work_items) / items,
                   static_cast<double>(part.bytes_in) / 1e6, static_cast<double>(part.bytes_out) / 1e6,
                   runtime.devices()[device].name);
    }
}

}  // namespace

std::string Arguments::text(std::size_t index, std::string_view otherwise) const {
    return index < words_.size() ? words_[index] : std::string(otherwise);
}

int Arguments::number(std::size_t index, int otherwise, int most) const {
    if (index >= words_.size()) return otherwise;
    const std::string& word = words_[index];
    int value = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || end != word.data() + word.size() || value < 1 || value > most) {
        throw std::runtime_error(fmt::format("'{}' is not a whole number from 1 to {}", word, most));
    }
    return value;
}

int run(int argc, char** argv, std::initializer_list<std::string_view> parameters,
        void (*body)(const chorus::Runtime&, const Arguments&)) {
    const std::string name = std::filesystem::path(argv[0]).filename().string();
    std::string usage = "Usage: " + name;
    for (const std::string_view parameter : parameters) usage += fmt::format(" [{}", parameter);
    usage += std::string(parameters.size(), ']') + " [OPTIONS]";

    try {
        const auto options = chorus::Options::from_command_line(argc, argv);
        std::vector<std::string> words(argv + 1, argv + argc);
        const auto flags_end = std::ranges::find(words, "--");
        const auto flag =
            std::find_if(words.begin(), flags_end, [](const auto& w) { return w.starts_with('-'); });
        if (flag != flags_end) {
            if (*flag != "--help" && *flag != "-h")
                throw std::runtime_error("there is no option " + *flag + "\n" + usage);
            fmt::print("{}\n\n{}", usage, chorus::Options::help());
            return 0;
        }
        if (flags_end != words.end()) words.erase(flags_end);
        if (words.size() > parameters.size()) throw std::runtime_error("too many arguments\n" + usage);

        const chorus::Runtime runtime(options);
        body(runtime, Arguments(words));
        print_work(runtime);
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
