#include "view.hpp"

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "page.hpp"
#include "trace/advice.hpp"

#include <fcntl.h>

#include <algorithm>

namespace chorus::command_line {
namespace {

constexpr std::size_t most_runs_shown = 16;

std::filesystem::path page_path(const ViewRequest& request) {
    const std::filesystem::path page =
        request.page.empty() ? std::filesystem::path(request.trace).replace_extension(".html").string()
                             : request.page;
    std::error_code absent;
    if (std::filesystem::equivalent(page, request.trace, absent))
        fail("the page would replace the trace {}. Name another with -o", request.trace);
    if (page == "-" || page.extension() == ".json")
        fail("the page is HTML, so name a file such as page.html with -o, not {}", page.string());
    if (!is_standard_stream(page) && holds_something_else(page, {".html", ".htm"}))
        fail("{} is not replaced by the page. Name a new file, or an .html", page.string());
    return page;
}

}  // namespace

void view(const ViewRequest& request) {
    if (const bool is_sound = request.part.start >= 0 && request.part.start < request.part.end; !is_sound)
        fail("--from must be a time of 0 or more, and before --to");
    const trace::Trace trace = trace::read_trace(request.trace);
    const std::filesystem::path page = page_path(request);
    if (trace.runs.empty()) fail("{} has no events: its program opened no device", request.trace);

    std::vector<DiagnosedRun> runs;
    for (const trace::Run& run : trace.runs) {
        if (auto diagnosis = trace::diagnose(run, request.part); diagnosis.elapsed > 0)
            runs.push_back({&run, std::move(diagnosis)});
    }
    if (runs.empty()) {
        const std::vector<Span> covered = trace::diagnose(trace.runs.front()).covered;
        fail("{} has nothing to diagnose in that time{}", request.trace,
             covered.empty()
                 ? ""
                 : fmt::format(". Try from {:.4f} to {:.4f}", covered.front().start, covered.back().end));
    }
    if (trace.is_cut_off) fmt::print("The trace is cut off. This is what it has.\n");
    if (runs.size() > most_runs_shown) {
        fmt::print("It has {} runs. These are the {} longest.\n", runs.size(), most_runs_shown);
        std::ranges::stable_sort(runs, std::greater(),
                                 [](const DiagnosedRun& run) { return run.diagnosis.elapsed; });
        runs.resize(most_runs_shown);
    }
    for (const auto& [run, diagnosis] : runs) fmt::print("{}\n", trace::describe(trace, *run, diagnosis));
    const std::string html = make_page(trace, runs, request.part);
    const Descriptor file(::open(page.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    if (!file || !file.write_all(html))
        fail("cannot write {}: {}", page.string(), std::generic_category().message(errno));
    fmt::print("The timeline is in {}\n", page.string());
}

}  // namespace chorus::command_line
