#include "ranks/on_cluster.hpp"

#include "ranks/ranks.hpp"
#include "report.hpp"

namespace chorus::bench {
namespace {

/// What the other ranks do while the first works alone.
class Bystander final : public Contestant {
public:
    void run() override {}
    std::span<std::byte> result() override { return {}; }
};

std::uint64_t items_done(const Runtime& runtime) {
    std::uint64_t items = 0;
    for (const DeviceWork& work : runtime.work()) items += work.work_items;
    return items;
}

}  // namespace

Json measure_on_cluster(const std::string& name, Job& job, const Request& request) {
    Options options = request.options;
    options.trace = request.trace;
    const Runtime runtime(options);
    Contest contest;
    Contest::Entry& all = contest.add("chorus", job.on_chorus(runtime), 1.2);
    all.focus_in(runtime, name);

    options = request.options;
    options.cluster = false;
    contest.add("one_rank",
                ranks::own() == 0 ? job.on_chorus(Runtime(options)) : std::make_unique<Bystander>());
    if (request.baselines) job.add_rivals_on_cluster(contest, options);

    const std::uint64_t before = items_done(runtime);
    contest.run(request.budget);
    const std::uint64_t own = items_done(runtime) - before;
    contest.verify([&](std::span<const std::byte> result) {
        if (!result.empty()) job.check(result);
    });

    Json figures{{"job", name},
                 {"size", job.size()},
                 {"seconds", all.seconds()},
                 {"runs", all.times.size()},
                 {"ranks", ranks::count()}};
    const std::uint64_t total = ranks::sum(own);
    for (unsigned rank = 0; rank < ranks::count(); ++rank)
        figures["shares"].push_back(real(ranks::sum(rank == ranks::own() ? own : 0)) / real(total));
    figures["data_bytes"] = job.data_bytes();
    for (const Contest::Entry& rival : contest.entries()) {
        if (&rival != &all) add_rival_figures(rival, all, figures);
    }
    return figures;
}

std::string describe_on_cluster(const Json& figures) {
    std::string text = fmt::format(
        "{}, {}: {:.4g} ms on {} ranks, result checked\n  shares:", figures.at("job").get<std::string>(),
        figures.at("size").get<std::string>(), figures.at("seconds").get<double>() / millisecond,
        figures.at("ranks").get<unsigned>());
    for (const Json& share : figures.at("shares")) text += fmt::format(" {:.1f}%", 100 * share.get<double>());
    return text + '\n' + describe_rivals(figures);
}

}  // namespace chorus::bench
