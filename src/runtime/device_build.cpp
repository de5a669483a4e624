#include "runtime/device_build.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"

#include <algorithm>

namespace chorus {
namespace {

std::string_view first_line(std::string_view text) {
    return text.substr(0, text.find('\n'));
}

}  // namespace

DeviceBuild::DeviceBuild(std::shared_ptr<const opencl::Context> context, const Source& source,
                         std::shared_ptr<const Reading> reading, const DiskCache& cache, bool reproducible)
    : context_(std::move(context)), source_(source), reading_(std::move(reading)), cache_(cache) {
    const std::string options = join(source.compiler_options, " ");
    identity_ = digest({text(), options});
    const std::optional<Analysis>& analysis = reading_->analysis;
    if (analysis && !analysis->preprocessor_errors.empty()) throw BuildError(analysis->preprocessor_errors);

    if (!analysis || !analysis->parser_errors.empty()) {
        why_not_rewritten_ = fmt::format("the source could not be analysed ({})",
                                         first_line(analysis ? analysis->parser_errors : reading_->failure));
        // Not cached: drivers describe only the parameters of what they have compiled from source.
        kernels_ = (analysis ? original_.emplace(context_, analysis->original,
                                                 options + " -cl-kernel-arg-info", nullptr)
                             : original_.emplace(context_, source.unprocessed_text(),
                                                 source.unprocessed_options(), nullptr))
                       .summarize();
        return;
    }

    kernels_ = analysis->kernels;
    // A CPU gains nothing by it, and two builds need not round alike.
    if (context_->member().info.type != "cpu" && !reproducible) {
        late_original_ =
            std::make_shared<opencl::LateProgram>([device = context_, read = reading_, options, cache] {
                return opencl::Program(device, read->analysis->original, options, &cache);
            });
    }
    try {
        rewritten_.emplace(context_, analysis->rewritten, options, &cache);
    } catch (const BuildError& error) {
        original();  // if the fault is the user's, this tells it in the user's own terms
        why_not_rewritten_ =
            fmt::format("the source did not build once rewritten ({})", first_line(error.what()));
    }
}

const KernelSummary* DeviceBuild::summary(const std::string& name) const {
    const auto found = std::ranges::find(kernels_, name, &KernelSummary::name);
    return found == kernels_.end() ? nullptr : &*found;
}

const std::string& DeviceBuild::text() const {
    return reading_->analysis ? reading_->analysis->original : source_.text;
}

bool DeviceBuild::has_original() {
    const std::lock_guard lock(mutex_);
    return original_.has_value();
}

const opencl::Program& DeviceBuild::original() {
    if (original_) return *original_;
    return original_.emplace(context_, text(), join(source_.compiler_options, " "), &cache_);
}

std::shared_ptr<DeviceKernel> DeviceBuild::kernel(const std::string& name, bool rewritten) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<DeviceKernel>& kernel = created_[{name, rewritten}];
    if (kernel) return kernel;
    if (rewritten && rewritten_ && reading_->analysis) {
        auto created = rewritten_->kernel(name, reading_->analysis->bias_count);
        created->set_stand_in(late_original_, name);
        kernel = std::move(created);
    } else {
        kernel = original().kernel(name, 0);
    }
    return kernel;
}

}  // namespace chorus
