#include "providers/opencl/build.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"

#include <algorithm>
#include <bit>

namespace chorus::opencl {

OpenclBuild::OpenclBuild(std::shared_ptr<const Context> context, const Source& source,
                         std::shared_ptr<const AnalysisResult> analyzed, const DiskCache& cache,
                         bool reproducible)
    : context_(std::move(context)), source_(source), analyzed_(std::move(analyzed)), cache_(cache) {
    const std::string options = join(source.compiler_options, " ");
    identity_ = digest({text(), options});
    for (const Source& unit : source.linked) identity_ = digest({identity_, unit.unprocessed_text()});
    const std::optional<Analysis>& analysis = analyzed_->analysis;
    if (analysis && !analysis->preprocessor_errors.empty()) throw BuildError(analysis->preprocessor_errors);

    if (!analysis || !analysis->parser_errors.empty()) {
        why_not_rewritten_ = fmt::format("the source could not be analysed ({})",
                                         first_line(analysis ? analysis->parser_errors : analyzed_->failure));
        // Not cached, because drivers describe parameters only for programs compiled from source.
        try {
            kernels_ = original_.emplace(with_argument_info()).summarize();
        } catch (const BuildError& error) {
            // Some compilers ignore line markers, and so name places in a text that the user never saw.
            const bool misplaced = analysis && std::string_view(error.what()).find(source.file_name + ':') ==
                                                   std::string_view::npos;
            throw BuildError(misplaced ? analysis->parser_errors : error.what());
        }
        describes_itself_ = true;
        const bool may_keep_state = options.find("-cl-std=CL2") != std::string::npos ||
                                    options.find("-cl-std=CL3") != std::string::npos;
        const auto prints = [](const Source& unit) { return unit.text.find("printf") != std::string::npos; };
        for (KernelSummary& kernel : kernels_) {
            kernel.prints = prints(source) || std::ranges::any_of(source.linked, prints);
            kernel.uses_program_variables = may_keep_state;
        }
        return;
    }

    kernels_ = analysis->kernels;
    // The original text is no faster on a CPU, and two builds may round differently.
    if (context_->device().info.type != "cpu" && !reproducible) {
        late_original_ = std::make_shared<LateProgram>([device = context_, from = analyzed_, options, cache] {
            return Program(device, from->analysis->original, options, &cache);
        });
    }
    try {
        rewritten_.emplace(context_, analysis->rewritten, options, &cache);
    } catch (const BuildError& error) {
        original();  // if the user's text is at fault, this throws with the user's own line numbers
        why_not_rewritten_ =
            fmt::format("the source did not build once rewritten ({})", first_line(error.what()));
    }
}

/// Bypasses the cache, since a driver's binary may lack the argument info.
Program OpenclBuild::with_argument_info(const std::string& more_options) const {
    const std::string options = join(source_.compiler_options, " ") + " -cl-kernel-arg-info" + more_options;
    if (analyzed_->analysis) return {context_, analyzed_->analysis->original, options, nullptr};
    if (source_.linked.empty() && source_.headers.empty())
        return {context_, source_.unprocessed_text(), source_.unprocessed_options() + more_options, nullptr};
    std::vector<Unit> units{unprocessed_unit(source_)};
    for (const Source& unit : source_.linked) units.push_back(unprocessed_unit(unit));
    for (Unit& unit : units) unit.options += more_options;
    return {context_, units};
}

Kernel& OpenclBuild::kernel_to_query(const std::string& name) {
    std::unique_ptr<Kernel>& kernel = queried_[name];
    if (!describes_itself_ && !to_query_) to_query_.emplace(with_argument_info());
    if (!kernel) kernel = (to_query_ ? *to_query_ : original()).kernel(name, 0);
    return *kernel;
}

DeviceBuild::Declaration OpenclBuild::declaration(const std::string& name) {
    const std::lock_guard lock(mutex_);
    cl_kernel kernel = kernel_to_query(name).handle();
    const Api& api = context_->api();
    Declaration found{query<std::string>(api.clGetKernelInfo, kernel, cl_kernel_info{CL_KERNEL_ATTRIBUTES}),
                      {}};
    for (cl_uint index = 0; index < summary(name)->parameters.size(); ++index) {
        const auto ask = [&]<class Value>(const Value& /*type*/, cl_kernel_arg_info what) {
            return query<Value>(api.clGetKernelArgInfo, kernel, index, what);
        };
        found.parameters.push_back({ask(std::string(), CL_KERNEL_ARG_TYPE_NAME),
                                    ask(cl_uint(), CL_KERNEL_ARG_ADDRESS_QUALIFIER),
                                    ask(cl_uint(), CL_KERNEL_ARG_ACCESS_QUALIFIER),
                                    ask(cl_bitfield(), CL_KERNEL_ARG_TYPE_QUALIFIER)});
    }
    return found;
}

bool OpenclBuild::accepts_value(const std::string& name, std::size_t index,
                                std::span<const std::byte> value) try {
    const std::lock_guard lock(mutex_);
    kernel_to_query(name).set_argument(index, value.size(), value.data());
    return true;
} catch (const Error&) {
    return false;
}

const std::string& OpenclBuild::text() const {
    return analyzed_->analysis ? analyzed_->analysis->original : source_.text;
}

bool OpenclBuild::has_original() {
    const std::lock_guard lock(mutex_);
    return original_.has_value();
}

const Program& OpenclBuild::original() {
    if (original_) return *original_;
    return original_.emplace(context_, text(), join(source_.compiler_options, " "), &cache_);
}

std::shared_ptr<DeviceKernel> OpenclBuild::kernel(const std::string& name, bool rewritten,
                                                  std::uint64_t group_items) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<DeviceKernel> usual = usual_kernel(name, rewritten);
    if (group_items <= usual->limits.items || group_items > usual->utmost_limits.items) return usual;

    const std::uint64_t items = std::bit_ceil(group_items);
    std::shared_ptr<DeviceKernel>& kernel = created_[{name, rewritten, items}];
    if (kernel) return kernel;
    const std::optional<Analysis>& analysis = analyzed_->analysis;
    const Analysis* const rewritten_text = rewritten && rewritten_ && analysis ? &*analysis : nullptr;
    // A kernel with program-scope variables must stay in its build, so it may fail as it would natively.
    const Program& program = !summary(name)->uses_program_variables ? for_groups(items, rewritten_text)
                             : rewritten_text != nullptr            ? *rewritten_
                                                                    : original();
    kernel = program.kernel(name, rewritten_text != nullptr ? rewritten_text->base_offset_count : 0);
    kernel->limits.items = items;
    return kernel;
}

const Program& OpenclBuild::for_groups(std::uint64_t items, const Analysis* rewritten_text) {
    const std::pair key(rewritten_text != nullptr, items);
    if (!for_large_groups_.contains(key)) {
        const std::string option = ' ' + option_for_groups(*context_, items);
        for_large_groups_.emplace(
            key, describes_itself_
                     ? with_argument_info(option)
                     : Program(context_, rewritten_text != nullptr ? rewritten_text->rewritten : text(),
                               join(source_.compiler_options, " ") + option, &cache_));
    }
    return for_large_groups_.at(key);
}

std::shared_ptr<DeviceKernel> OpenclBuild::usual_kernel(const std::string& name, bool rewritten) {
    std::shared_ptr<DeviceKernel>& kernel = created_[{name, rewritten, 0}];
    if (kernel) return kernel;
    if (rewritten && rewritten_ && analyzed_->analysis) {
        auto created = rewritten_->kernel(name, analyzed_->analysis->base_offset_count);
        if (!summary(name)->uses_program_variables) created->set_original(late_original_, name);
        kernel = std::move(created);
    } else {
        kernel = original().kernel(name, 0);
    }
    return kernel;
}

}  // namespace chorus::opencl
