#include "contest.hpp"

#include "base/clock.hpp"
#include "base/error.hpp"
#include "ranks/ranks.hpp"
#include "runtime/buffer_state.hpp"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>

namespace chorus::bench {
namespace {

constexpr int least_warm_up_runs = 2;
constexpr int least_rounds = 3;

/// Short jobs run many times in a turn, as they would in a program, and so find their data in the cache.
constexpr Seconds turn_time = 30 * millisecond;

Seconds processor_now() {
    return static_cast<Seconds>(std::clock()) / CLOCKS_PER_SEC;
}

void take_turn(Contest::Entry& entry) {
    const Seconds end = steady_now() + turn_time;
    do {
        entry.contestant->prepare();
        ranks::meet();
        ranks::meet();  // some rank may have slept in the first
        const Seconds processor_start = processor_now();
        const Seconds start = steady_now();
        entry.contestant->run();
        ranks::meet();
        entry.times.push_back(steady_now() - start);
        if (entry.recorder != nullptr)
            entry.recorder->add({trace::Activity::focus,
                                 entry.recorder->label(entry.focus),
                                 {start, start + entry.times.back()}});
        entry.wall_time += entry.times.back();
        entry.processor_time += processor_now() - processor_start;
        entry.balances.push_back(entry.contestant->balance());
    } while (ranks::first_says(steady_now() < end));
}

Seconds best_of_a_turn(Contest::Entry& entry) {
    take_turn(entry);
    return std::ranges::min(std::exchange(entry.times, {}));
}

void tune(Contest::Entry& entry, const std::vector<std::string>& settings) {
    std::vector<Seconds> times(settings.size());
    for (std::size_t setting = 0; setting < settings.size(); ++setting) {
        entry.contestant->choose(setting);
        const Seconds first = best_of_a_turn(entry);  // which may have compiled
        times[setting] = std::min(first, best_of_a_turn(entry));
    }
    const std::size_t best =
        ranks::as_on_first(static_cast<std::size_t>(std::ranges::min_element(times) - times.begin()));
    entry.contestant->choose(best);
    entry.setting = settings[best];
    take_turn(entry);
}

}  // namespace

void Contest::Entry::focus_in(const Runtime& runtime, std::string job) {
    recorder = detail::Inside::raw(Buffer<char>(runtime, 1)).state().runtime->engine().recorder();
    focus = std::move(job);
}

Contest::Entry& Contest::add(std::string name, std::unique_ptr<Contestant> contestant, Seconds warm_up_time) {
    Entry entry{std::move(name), std::move(contestant)};
    if (const auto settings = entry.contestant->settings(); !settings.empty()) {
        tune(entry, settings);
    } else {
        take_turn(entry);
        const Seconds end = steady_now() + warm_up_time;
        for (int run = 1; run < least_warm_up_runs || ranks::first_says(steady_now() < end); ++run)
            take_turn(entry);
    }
    return entries_.emplace_back(Entry{entry.name, std::move(entry.contestant), entry.setting});
}

void Contest::run(Seconds budget) {
    const Seconds end = steady_now() + budget;
    for (int round = 0; round < least_rounds || ranks::first_says(steady_now() < end); ++round) {
        for (Entry& entry : entries_) take_turn(entry);
    }
}

void Contest::verify(const Check& check) {
    for (const Entry& entry : entries_) {
        std::ranges::fill(entry.contestant->result(), std::byte{0xA5});
        entry.contestant->prepare();
        entry.contestant->run();
        try {
            check(entry.contestant->result());
        } catch (const std::exception& error) {
            fail("the result of '{}' is wrong: {}", entry.name, error.what());
        }
    }
}

std::optional<Seconds> Contest::seconds_of(std::string_view name) const {
    const auto found = std::ranges::find(entries_, name, &Entry::name);
    return found == entries_.end() ? std::nullopt : std::optional(found->seconds());
}

double Contest::median(std::vector<double> values) {
    std::ranges::sort(values);
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Bytes resident_bytes() {
    Bytes pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * static_cast<Bytes>(::sysconf(_SC_PAGESIZE));
}

}  // namespace chorus::bench
