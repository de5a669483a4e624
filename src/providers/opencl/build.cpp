#include "providers/opencl/build.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "providers/opencl/compiler_options.hpp"

#include <algorithm>
#include <bit>

namespace chorus::opencl {

namespace {

Program from_unprocessed(const std::shared_ptr<const Context>& context, const Source& source,
                         const std::string& more_options) {
    if (source.linked.empty() && source.headers.empty())
        return {context, source.unprocessed_text(), source.unprocessed_options() + more_options, nullptr};
    std::vector<Unit> units{unprocessed_unit(source)};
    for (const Source& unit : source.linked) units.push_back(unprocessed_unit(unit));
    for (Unit& unit : units) unit.options += more_options;
    return {context, units};
}

}  // namespace

OpenclBuild::OpenclBuild(std::shared_ptr<const Context> context, const Source& source,
                         std::shared_ptr<const AnalysisResult> analyzed, const DiskCache& cache,
                         bool reproducible)
    : context_(std::move(context)), source_(source), analyzed_(std::move(analyzed)), cache_(cache) {
    identity_ = digest({text(), options()});
    for (const Source& unit : source.linked) identity_ = digest({identity_, unit.unprocessed_text()});

    const std::optional<Analysis>& analysis = analyzed_->analysis;
    if (analysis && !analysis->preprocessor_errors.empty()) throw BuildError(analysis->preprocessor_errors);
    try {
        if (!analysis || analysis->rewritten.empty()) {
            why_not_rewritten_ =
                fmt::format("the source could not be analysed ({})",
                            first_line(analysis ? analysis->parser_errors : analyzed_->failure));
            build_unanalyzed();
            return;
        }
        if (!analysis->parser_errors.empty())
            original();  // only the driver can tell a dialect from a mistake
    } catch (const BuildError& error) {
        // Some compilers ignore line markers, and so name places in a text that the user never saw.
        const bool misplaced =
            analysis && std::string_view(error.what()).find(source.file_name + ':') == std::string_view::npos;
        throw BuildError(misplaced ? analysis->parser_errors : error.what());
    }

    kernels_ = analysis->kernels;
    // The original text is no faster on a CPU, and two builds may round differently.
    if (context_->device().info.type != "cpu" && !reproducible) {
        late_original_ =
            std::make_shared<LateProgram>([device = context_, from = analyzed_, options = options(), cache] {
                return std::make_shared<const Program>(device, from->analysis->original, options, &cache);
            });
    }
    try {
        rewritten_.emplace(context_, analysis->rewritten, options(), &cache);
    } catch (const BuildError& error) {
        original();  // if the user's text is at fault, this throws with the user's own line numbers
        why_not_rewritten_ =
            fmt::format("the source did not build once rewritten ({})", first_line(error.what()));
    }
    log_ = trim(analysis->warnings + '\n' +
                (original_    ? original_->log()
                 : rewritten_ ? rewritten_->log()
                              : ""));
}

OpenclBuild::OpenclBuild(std::shared_ptr<const Context> context, const Source& source,
                         const std::string& reason, const DiskCache& cache, std::string_view saved)
    : context_(std::move(context)),
      source_(source),
      analyzed_(std::make_shared<AnalysisResult>()),
      cache_(cache) {
    identity_ = digest({"as written", source.unprocessed_text(), options()});
    why_not_rewritten_ = reason;
    std::optional<Program> restored =
        saved.empty() ? std::nullopt : Program::restore(context_, saved, options());
    if (!restored) {
        build_unanalyzed();
        return;
    }
    original_ = std::make_shared<const Program>(std::move(*restored));
    SavedBuild build = decode_saved_build(saved);
    kernels_ = std::move(build.kernels);
    preprocessed_ = std::move(build.preprocessed);
    log_ = original_->log();
}

/// Not cached, because drivers describe parameters only for programs compiled from source.
void OpenclBuild::build_unanalyzed() {
    original_ = std::make_shared<const Program>(with_argument_info());
    describes_itself_ = true;
    kernels_ = original_->summarize();
    log_ = trim((analyzed_->analysis ? analyzed_->analysis->warnings : "") + '\n' + original_->log());
    const bool may_print = analyzed_->analysis ? text().find("printf") != std::string::npos
                                               : source_.mentions("printf") || source_.may_include();
    for (KernelSummary& kernel : kernels_) {
        kernel.prints = may_print;
        kernel.uses_program_variables = allows_program_variables(*context_, options());
    }
}

std::string OpenclBuild::options() const {
    return join(source_.compiler_options, " ");
}

Bytes OpenclBuild::variable_bytes() const {
    const std::lock_guard lock(mutex_);
    return rewritten_ ? rewritten_->variable_bytes() : original_->variable_bytes();
}

std::string OpenclBuild::saved() const {
    const std::lock_guard lock(mutex_);
    return describes_itself_ && !context_->device().listed->quirks.compiles_all_for_binary
               ? original_->saved(kernels_, preprocessed_)
               : "";
}

void OpenclBuild::take_original_from(DeviceBuild& as_written) {
    auto& other = dynamic_cast<OpenclBuild&>(as_written);
    const std::scoped_lock lock(mutex_, other.mutex_);
    if (original_) return;
    original_ = other.original_;
    if (late_original_) late_original_ = std::make_shared<LateProgram>(original_);
}

/// Bypasses the cache, since a driver's binary may lack the argument info.
Program OpenclBuild::with_argument_info() const {
    const std::string& text = self_contained_text(false);
    if (text.empty()) return from_unprocessed(context_, source_, {});
    return {context_, text, options() + " -cl-kernel-arg-info", nullptr};
}

const std::string& OpenclBuild::self_contained_text(bool rewritten) const {
    const std::optional<Analysis>& analysis = analyzed_->analysis;
    return !analysis ? preprocessed_ : rewritten ? analysis->rewritten : analysis->original;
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
    std::unique_ptr<Kernel>& kernel = for_trying_values_[name];
    if (!kernel) kernel = original().kernel(name, 0);
    kernel->set_argument(index, value.size(), value.data());
    return true;
} catch (const Error&) {
    return false;
}

const std::string& OpenclBuild::text() const {
    return analyzed_->analysis ? analyzed_->analysis->original : source_.text;
}

bool OpenclBuild::has_original() {
    const std::lock_guard lock(mutex_);
    return original_ != nullptr;
}

const Program& OpenclBuild::original() {
    if (!original_) original_ = std::make_shared<const Program>(context_, text(), options(), &cache_);
    return *original_;
}

std::shared_ptr<DeviceKernel> OpenclBuild::kernel(const std::string& name, bool rewritten,
                                                  std::uint64_t group_items) {
    const std::lock_guard lock(mutex_);
    rewritten = rewritten && summary(name)->is_rewritten;
    std::shared_ptr<DeviceKernel> usual = usual_kernel(name, rewritten);
    if (group_items <= usual->limits.items || group_items > usual->utmost_limits.items) return usual;

    const std::uint64_t items = std::bit_ceil(group_items);
    std::shared_ptr<DeviceKernel>& kernel = created_[{name, rewritten, items}];
    if (kernel) return kernel;
    const std::optional<Analysis>& analysis = analyzed_->analysis;
    const Analysis* const rewritten_text = rewritten && rewritten_ && analysis ? &*analysis : nullptr;
    const std::size_t base_offsets = rewritten_text != nullptr ? rewritten_text->base_offset_count : 0;
    std::unique_ptr<Kernel> made =
        (rewritten_text != nullptr ? *rewritten_ : original()).kernel(name, base_offsets);
    made->limits.items = items;
    // A kernel with program-scope variables must stay in its build, so it may fail as it would natively.
    if (!summary(name)->uses_program_variables &&
        context_->device().capabilities.extensions.contains("cl_nv_compiler_options")) {
        made->set_rebuild([program = for_groups(items, rewritten_text != nullptr), name, base_offsets] {
            return program->get().kernel(name, base_offsets);
        });
        // Under a deadline, a device that stops to compile would be taken for hung.
        if (context_->device().traits.memory.always_staged) made->rebuild_for_groups();
    }
    return kernel = std::move(made);
}

/// A launch may need the result after this build is gone, so it keeps its own copy of the source.
std::shared_ptr<LateProgram> OpenclBuild::for_groups(std::uint64_t items, bool rewritten) {
    std::shared_ptr<LateProgram>& program = for_large_groups_[{rewritten, items}];
    if (program) return program;
    const std::string option = ' ' + option_for_groups(*context_, items);
    const std::string& text = self_contained_text(rewritten);
    LateProgram::Build build = [context = context_, text, options = options() + option, cache = cache_] {
        return std::make_shared<const Program>(context, text, options, &cache);
    };
    if (text.empty()) {
        build = [context = context_, source = source_, option] {
            return std::make_shared<const Program>(from_unprocessed(context, source, option));
        };
    }
    return program = std::make_shared<LateProgram>(std::move(build));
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
