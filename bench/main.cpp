#include "analysis.hpp"
#include "base/text.hpp"
#include "baselines/plain_opencl.hpp"
#include "inspection.hpp"
#include "job.hpp"
#include "ranks/on_cluster.hpp"
#include "ranks/ranks.hpp"
#include "report.hpp"
#include "scaling.hpp"
#include "under_run.hpp"
#include "usage.hpp"

#include <CLI/CLI.hpp>

#include <array>
#include <cstdio>

namespace chorus::bench {
namespace {

struct NamedJob {
    std::string_view name;
    std::unique_ptr<Job> (*make)(const Request&);
};

constexpr std::array all_jobs{NamedJob{"vadd", vadd_job},
                              NamedJob{"blur", blur_job},
                              NamedJob{"mandelbrot", mandelbrot_job},
                              NamedJob{"genetic", genetic_job},
                              NamedJob{"nbody", nbody_job},
                              NamedJob{"heat", heat_job},
                              NamedJob{"histogram", histogram_job},
                              NamedJob{"frames", frames_job},
                              NamedJob{"render", render_job},
                              NamedJob{"search", search_job},
                              NamedJob{"launch", launch_job}};

constexpr std::array<std::string_view, 8> one_process_jobs{"scaling", "inspection", "frames",   "render",
                                                           "launch",  "analysis",   "planning", "run"};

Size parse_size(const std::string& text) {
    const std::string lowered = lower_case(text);
    const std::vector<std::string_view> fields = split(lowered, 'x');
    std::vector<std::uint64_t> sides;
    for (std::string_view field : fields) {
        if (field.ends_with('i')) field.remove_suffix(1);
        sides.push_back(std::min(parse_bytes(field).value_or(0), Size::largest + 1));
    }
    const Size size{sides.front(), sides.size() > 1 ? std::optional(sides.back()) : std::nullopt};
    if (sides.size() > 2 || size.count() == 0 || size.count() > Size::largest) {
        fail("--size must be like 4096, 64Mi or 7680x4320, and from 1 to 1Gi in all, not '{}'", text);
    }
    return size;
}

/// The figures, and what puts them in words, if the name is of a measurement that is no Job.
std::optional<std::pair<Json, decltype(&describe)>> run_survey(std::string_view name, const Request& request,
                                                               const std::vector<std::string>& flags) {
    if (name == "analysis") return std::pair(measure_analysis(request), &describe_analysis);
    if (name == "inspection") return std::pair(measure_inspection(request), &describe_inspection);
    if (name == "run") return std::pair(measure_under_run(request, flags), &describe_under_run);

    if (name == "planning") return std::pair(measure_planning(request), &describe_planning);
    return std::nullopt;
}

void show(const std::string& text) {
    fmt::print("{}", text);
    static_cast<void>(std::fflush(stdout));
}

void run_job(const std::string& name, const Request& request, const std::vector<std::string>& flags,
             bool json) {
    Json figures;
    auto in_words = describe;
    if (name == "scaling") {
        figures = measure_scaling(request, flags, [&](const std::string& text) { show(json ? "" : text); });
        if (!json) return;
    } else if (auto survey = run_survey(name, request, flags)) {
        std::tie(figures, in_words) = std::move(*survey);
    } else {
        const std::unique_ptr<Job> job = std::ranges::find(all_jobs, name, &NamedJob::name)->make(request);
        figures = (request.options.cluster ? measure_on_cluster : measure)(name, *job, request);
        if (request.options.cluster) in_words = describe_on_cluster;
    }
    if (ranks::own() > 0) return;
    show(json ? figures.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n' : in_words(figures));
}

int run(int argc, char** argv) {
    Request request;
    const std::vector<char*> as_given(argv, argv + argc);
    request.options = Options::from_command_line(argc, argv);
    request.trace = std::exchange(request.options.trace, {});
    std::vector<std::string> flags;
    std::ranges::copy_if(as_given, std::back_inserter(flags),
                         [&](const char* word) { return std::find(argv, argv + argc, word) == argv + argc; });
    std::vector<std::string> names;
    names.reserve(all_jobs.size());
    for (const NamedJob& job : all_jobs) names.emplace_back(job.name);

    std::vector<std::string> known = names;
    known.insert(known.end(), {"analysis", "inspection", "planning", "run", "scaling"});

    std::vector<std::string> chosen;
    std::optional<std::string> size;
    bool json = false;
    CLI::App app("Runs jobs on all devices, on the best one alone and as baselines, and checks the results.",
                 "chorus bench");
    app.footer("Chorus's options:\n" + Options::help());
    app.add_option("JOB", chosen,
                   "The jobs to run; all but analysis, inspection, planning, run and scaling by default")
        ->check(CLI::IsMember(known));
    app.add_flag("--json", json, "Print one JSON object per job, a line each");
    app.add_option("--size", size, "Elements, bodies or launches, or WIDTHxHEIGHT")->type_name("SIZE");
    app.add_option("--steps", request.steps,
                   "Steps, generations, frames or rounds, or the iteration limit of mandelbrot and render")
        ->check(CLI::Range(1, 1 << 30));
    app.add_option("--picture", request.picture, "A PNG for blur, instead of a generated picture")
        ->type_name("FILE");
    app.add_option("--seconds", request.budget, "How long to time each job, after warming up")
        ->check(CLI::Range(0.0, 3600.0));
    app.add_flag("!--no-baselines", request.baselines, "Compare with single devices only");
    if (const auto status = command_line::parse(app, argc, argv)) return *status;

    if (std::isnan(request.budget)) fail("--seconds must be a number");
    if (size) request.size = parse_size(*size);
    if (size && chosen.empty()) fail("--size needs a job, since it means something else for each");
    if (request.options.cluster) {
        for (const std::string& name : chosen) {
            if (std::ranges::count(one_process_jobs, name) > 0) fail("{} does not run on a cluster", name);
        }
        ranks::start();
        static_cast<void>(
            Runtime(request.options));  // confines this process to its cores, before any driver loads
        names = {"nbody", "heat", "search"};
    }
    for (const std::string& name : chosen.empty() ? names : chosen) run_job(name, request, flags, json);
    ranks::finish();
    return 0;
}

}  // namespace
}  // namespace chorus::bench

int main(int argc, char** argv) {
    try {
        return chorus::bench::run(argc, argv);
    } catch (const cl::Error& error) {
        fmt::print(stderr, "chorus bench: a baseline's {} failed with {}\n", error.what(),
                   chorus::opencl::error_name(error.err()));
    } catch (const std::exception& error) {
        fmt::print(stderr, "chorus bench: {}\n", error.what());
    }
    chorus::bench::ranks::abort();
    return 1;
}
