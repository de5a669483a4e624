#include "explain.hpp"

#include "analysis/wording.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "runtime/analyzer_client.hpp"
#include "runtime/inspection.hpp"
#include "supposed_launch.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace chorus::command_line {
namespace {

using Json = nlohmann::ordered_json;

/// As the first of the chosen devices would read it.
Analysis read_program(const Options& options, const ExplainRequest& request) {
    std::vector<std::string> build_options = request.build_options;
    for (const std::string& macro : request.macros) build_options.push_back("-D" + macro);
    for (const std::string& folder : request.include_folders) build_options.push_back("-I" + folder);
    const Source source = make_source(read_file(request.file, largest_source), request.file, build_options);

    const PhysicalDevice device = enumerate_devices(options).front();
    Analysis analysis;
    try {
        analysis = analyze(source, device, DiskCache(options));
    } catch (const Error& error) {
        fail("every kernel of {} stays whole, because it could not be analysed: {}", request.file,
             error.what());
    }
    const auto is_readable = [](const KernelSummary& kernel) { return kernel.is_rewritten; };
    const std::string errors = analysis.preprocessor_errors + analysis.parser_errors;
    if (!errors.empty() && std::ranges::none_of(analysis.kernels, is_readable))
        fail("cannot read {}:\n{}", request.file, errors);
    if (!errors.empty())
        Log::write(fmt::format("warning: parts of {} cannot be read:\n{}", request.file, errors));
    return analysis;
}

std::vector<KernelSummary> chosen_kernels(std::vector<KernelSummary> kernels, const ExplainRequest& request) {
    std::vector<std::string> names;
    names.reserve(kernels.size());
    for (const KernelSummary& kernel : kernels) names.push_back(kernel.name);
    if (names.empty()) fail("{} has no kernel", request.file);
    if (!request.kernel.empty())
        std::erase_if(kernels, [&](const KernelSummary& kernel) { return kernel.name != request.kernel; });
    if (kernels.empty())
        fail("{} has no kernel named '{}'. It has: {}", request.file, request.kernel, join(names, ", "));
    return kernels;
}

LaunchWords launch_words(const ExplainRequest& request, std::span<const KernelSummary> kernels) {
    LaunchWords words{request.global, request.local, request.offset, {}};
    for (const std::string& argument : request.arguments) {
        const std::size_t equals = argument.find('=');
        if (equals == std::string::npos) fail("--arg must be NAME=VALUE, not '{}'", argument);
        const std::string name(trim(argument.substr(0, equals)));
        if (std::ranges::none_of(kernels, [&](const KernelSummary& kernel) {
                return SupposedLaunch::has_argument(kernel, name);
            }))
            fail("--arg {}: {} has no such parameter. A field of a struct is named as in view.width", name,
                 request.kernel.empty() ? request.file : request.kernel);
        words.arguments[name] = trim(argument.substr(equals + 1));
    }
    return words;
}

std::string_view word_for(Access access) {
    constexpr std::array<std::string_view, 6> words{"read",  "update",     "overwrite",
                                                    "merge", "accumulate", "speculate"};
    return words.at(static_cast<std::size_t>(access));
}

Json explain_buffers(const KernelSummary& kernel, const SupposedLaunch& launch,
                     const LaunchFootprint& footprint) {
    Json buffers = Json::array();
    const Call call = launch.call();
    for (const BufferArgument& buffer : call.buffers) {
        const Parameter& parameter = kernel.parameters[buffer.parameter];
        Json uses = Json::array();
        for (const Use& use : footprint.uses) {
            if (use.slot != buffer.slot || use.extent.empty()) continue;
            uses.push_back({{"access", word_for(use.access)},
                            {"footprint", describe(use, footprint.shape, launch.units_of(buffer))}});
        }
        buffers.push_back({{"name", parameter.name}, {"type", parameter.type_name}, {"uses", uses}});
    }
    return buffers;
}

/// Runs the inspector as a launch would. The devices are opened on first use.
Inference inspect_launch(const KernelSummary& kernel, Call call, Inference proved,
                         detail::RuntimeState& runtime) {
    detail::InspectedLaunch launch{kernel, call, proved.footprint.shape, {}, {}};
    for (DeviceId device = 0; device < runtime.devices().size(); ++device) {
        if (runtime.devices()[device].is_lead) launch.devices.push_back(device);
    }
    const InspectedSets sets = inspect(runtime, launch, *inspector_for(runtime, launch, true)).sets;
    call.inspected = &sets;
    Inference inspected = infer_best_cut(call, sets.shape);
    return inspected.strategy() <= proved.strategy() ? std::move(inspected) : std::move(proved);
}

Json explain_kernel(const KernelSummary& kernel, const LaunchWords& words, detail::RuntimeState& runtime) {
    const SupposedLaunch launch(kernel, words);
    Inference inference = infer_best_cut(launch.call(), launch.shape);
    const bool is_inspected = inference.gains_by_inspection;
    std::vector<std::string> index_buffers;
    index_buffers.reserve(kernel.accesses.inspector.index_buffers.size());
    for (const std::uint32_t parameter : kernel.accesses.inspector.index_buffers)
        index_buffers.push_back(kernel.parameters[parameter].name);
    if (is_inspected && index_buffers.empty())
        inference = inspect_launch(kernel, launch.call(), std::move(inference), runtime);
    const Shape& shape = inference.footprint.shape;
    const bool forbidden = !kernel.whole_reason.empty();
    const Strategy strategy = forbidden ? Strategy::whole : inference.strategy();

    const auto sizes = [&](const Sizes& all) {
        return std::vector(all.begin(), all.begin() + shape.dimensions);
    };
    Json result{{"kernel", kernel.name},
                {"strategy", name_of(strategy)},
                {"global", sizes(shape.global)},
                {"local", sizes(shape.local)},
                {"assumed", launch.guesses}};
    if (strategy != Strategy::whole) {
        result["dimension"] = shape.axis();
        result["slices"] = shape.slices();
        result["items_per_slice"] = shape.items({0, 1});
    }
    if (strategy != Strategy::disjoint) {
        result["reason"] = forbidden ? kernel.whole_reason : reason_for(inference, kernel);
        const std::string advice =
            forbidden ? "Take that out, or put it behind a macro, for runs that should split."
                      : advice_for(inference);
        if (!advice.empty()) result["advice"] = advice;
    }
    if (is_inspected) result["inspected_through"] = index_buffers;
    if (inference.mistake) result["mistake"] = describe(*inference.mistake, kernel);
    result["buffers"] = explain_buffers(kernel, launch, inference.footprint);
    return result;
}

void print_explanation(const Json& kernel) {
    const auto text = [](const Json& value) { return value.get<std::string>(); };
    static const std::map<std::string, std::string> meanings{
        {"disjoint", "Each device writes its own part."},
        {"reduce", "Each device gets a private copy to combine into, and those are then combined."},
        {"merge", "Each device gets a private copy to write, and what changed is merged."},
        {"speculate",
         "It is split, and runs again on one device if two devices conflict or one has to print."},
        {"whole", "It runs on one device."}};
    fmt::print("{}: {}. {}\n", text(kernel["kernel"]), text(kernel["strategy"]),
               meanings.at(text(kernel["strategy"])));
    if (!kernel["assumed"].empty())
        fmt::print("  Assumed: {}\n", join(kernel["assumed"].get<std::vector<std::string>>(), " "));
    if (kernel.contains("mistake")) fmt::print("  Warning: it {}.\n", text(kernel["mistake"]));
    if (kernel.contains("reason")) fmt::print("  That is because {}.\n", text(kernel["reason"]));
    if (kernel.contains("advice")) fmt::print("  {}\n", text(kernel["advice"]));
    if (kernel.contains("inspected_through")) {
        const auto indices = kernel["inspected_through"].get<std::vector<std::string>>();
        if (indices.empty())
            fmt::print("  This comes from inspecting the launch, which a run does once the launch recurs.\n");
        if (!indices.empty())
            fmt::print(
                "  Once the launch recurs with the same {}, a run inspects it, and may find that a slice "
                "needs less.\n",
                join(indices, " and "));
    }
    if (kernel.contains("slices")) {
        fmt::print("  It is cut along dimension {}, into {} slices of {} work-items.\n",
                   kernel["dimension"].dump(), kernel["slices"].dump(), kernel["items_per_slice"].dump());
    }
    for (const Json& buffer : kernel["buffers"]) {
        if (buffer["uses"].empty()) fmt::print("  {}: not touched\n", text(buffer["name"]));
        for (const Json& use : buffer["uses"])
            fmt::print("  {}: {}\n", text(buffer["name"]), text(use["footprint"]));
    }
}

}  // namespace

void explain(const Options& options, const ExplainRequest& request) {
    const std::vector<KernelSummary> kernels =
        chosen_kernels(read_program(options, request).kernels, request);
    const LaunchWords words = launch_words(request, kernels);
    Json results = Json::array();
    const auto runtime = std::make_shared<detail::RuntimeState>(options);
    for (const KernelSummary& kernel : kernels) results.push_back(explain_kernel(kernel, words, *runtime));

    if (request.json)
        return fmt::print("{}\n", (request.kernel.empty() ? results : results.front())
                                      .dump(2, ' ', false, Json::error_handler_t::replace));
    for (const Json& result : results) {
        if (&result != &results.front()) fmt::print("\n");
        print_explanation(result);
    }
}

}  // namespace chorus::command_line
