#include "report.hpp"

#include <algorithm>

namespace chorus::bench {
namespace {

std::string spaced(std::string name) {
    std::ranges::replace(name, '_', ' ');
    return name;
}

}  // namespace

std::string describe(const Json& figures) {
    const auto number = [&](const std::string& key) { return figures.at(key).get<double>(); };
    const auto word = [&](const std::string& key) { return figures.value(key, std::string()); };

    std::string text = fmt::format("{}, {}: {:.4g} ms, balance {:.2f}, result checked\n", word("job"),
                                   word("size"), number("seconds") / millisecond, number("balance"));
    for (const Json& device : figures.at("devices")) {
        text += fmt::format("  {:5.1f}% of the work on {}\n", 100 * device.at("share").get<double>(),
                            device.at("name").get<std::string>());
    }
    text += fmt::format("  {:5.2f}x the speed of the best device alone ({:.4g} ms; {})\n",
                        number("speedup_over_best_single"), number("best_single_seconds") / millisecond,
                        word("best_single"));
    return text + describe_rivals(figures);
}

std::string describe_rivals(const Json& figures) {
    const auto number = [&](const std::string& key) { return figures.at(key).get<double>(); };
    std::string text;
    // Rivals come after the common figures, three keys each, and the job's own figures after those.
    const std::string speedup = "speedup_over_";
    for (auto item = std::next(figures.find("data_bytes")); item != figures.end(); ++item) {
        const std::string& key = item.key();
        if (key.starts_with(speedup)) {
            const std::string rival = key.substr(speedup.size());
            const std::string setting = figures.value(rival + "_setting", "");
            text +=
                fmt::format("  {:5.2f}x the speed of {} ({:.4g} ms{}{})\n", number(key), spaced(rival),
                            number(rival + "_seconds") / millisecond, setting.empty() ? "" : "; ", setting);
        } else if (!key.ends_with("_seconds") && !key.ends_with("_setting")) {
            text += fmt::format("  {}: {:.4g}\n", spaced(key), number(key));
        }
    }
    return text;
}

}  // namespace chorus::bench
