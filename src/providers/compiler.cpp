#include "providers/compiler.hpp"

#include "core/tuning.hpp"

#include <algorithm>
#include <cstring>

namespace chorus {
namespace {

constexpr std::size_t header_words = sizeof(ChunkHeader) / sizeof(std::uint64_t);

/// Cuts a grid into several with at most so many work-items along each dimension.
void in_short_grids(const Grid& grid, const Sizes& longest, absl::FunctionRef<void(const Grid&)> visit) {
    std::size_t d = 0;
    while (d < 3 && grid.size[d] <= longest[d]) ++d;
    if (d == 3) return visit(grid);
    const std::uint64_t step = round_down(longest[d], grid.local[d]);
    for (std::uint64_t first = 0; first < grid.size[d]; first += step) {
        Grid part = grid;
        part.first_item[d] += first;
        part.size[d] = std::min(step, grid.size[d] - first);
        in_short_grids(part, longest, visit);
    }
}

}  // namespace

CompiledKernel::CompiledKernel(std::size_t base_offset_count)
    : chunk_(base_offset_count == 0 ? 0 : header_words + base_offset_count) {}

void CompiledKernel::set_original(std::shared_ptr<LateProgram> original, std::string name) {
    original_ = std::move(original);
    name_ = std::move(name);
}

bool CompiledKernel::rebuild_for_groups() {
    if (!rebuild_) return false;
    rebuilt_ = std::exchange(rebuild_, nullptr)();
    return true;
}

CompiledKernel& CompiledKernel::fastest_for(const command::Run& run) {
    if (rebuilt_) return *rebuilt_;
    const Shape& shape = *run.shape;
    // Only the rewritten kernel's loop is compiled for the single round of an unrolled launch.
    if (!original_ || shape.cycle != 0 || shape.given_items != 0 || shape.is_part() || !shape.uniform() ||
        !shape.suits_drivers())
        return *this;

    const auto from_buffer_start = [](const Binding& binding) { return binding.base_offset == 0; };
    const auto from_start = [](const Operand& operand) { return operand.range.begin == 0; };
    const bool is_whole = run.slices == shape.whole() && shape.offset == Sizes{} &&
                          std::ranges::all_of(run.bindings, from_buffer_start) &&
                          std::ranges::all_of(run.operands, from_start);
    if (!is_whole && !runs_chunks_unchanged()) return *this;
    try {
        const bool is_due =
            !original_kernel_ && (original_->is_built() || ++suited_runs_ > tuning::runs_worth_a_build);
        if (const CompiledProgram* const program = is_due ? original_->if_ready() : nullptr)
            original_kernel_ = program->kernel(name_, 0);
    } catch (const std::exception&) {
        original_.reset();  // only speed was at stake
    }
    const bool suits = original_kernel_ && original_kernel_->limits.allow(shape.local) &&
                       original_kernel_->runs_chunks_unchanged() == runs_chunks_unchanged();
    return suits ? *original_kernel_ : *this;
}

void CompiledKernel::with_best_build(const command::Run& run,
                                     absl::FunctionRef<void(CompiledKernel&)> launch) {
    try {
        launch(fastest_for(run));
    } catch (const GroupTooLarge&) {
        if (!rebuild_for_groups()) throw;
        launch(*rebuilt_);
    }
}

/// Grids are kept short, so that a driver's own ids stay far below 2^31.
void CompiledKernel::for_each_grid(const command::Run& run, const Sizes& most_groups,
                                   absl::FunctionRef<void(const Grid&)> launch) const {
    bool has_begun = false;
    const auto launch_once = [&](const Grid& grid) {
        try {
            launch(grid);
        } catch (const GroupTooLarge& error) {
            if (has_begun) fail("{}", error.what());
            throw;
        }
        has_begun = true;
    };
    run.shape->for_each_grid(run.slices, [&](const Grid& grid) {
        if (!takes_base_offsets() && !runs_chunks_unchanged()) return launch_once(grid);
        Sizes longest{};
        for (std::size_t d = 0; d < 3; ++d)
            longest[d] = std::min(Shape::longest_grid, most_groups[d] * grid.local[d]);
        in_short_grids(grid, longest, launch_once);
    });
}

std::span<const std::byte> CompiledKernel::chunk_argument(const command::Run& run, const Grid& grid) {
    const ChunkHeader header = run.shape->header(grid);
    std::memcpy(chunk_.data(), &header, sizeof header);
    std::size_t next = header_words;
    for (const Operand& operand : run.operands) {
        if (operand.is_global_pointer())
            chunk_[next++] = operand.slot ? run.bindings[*operand.slot].base_offset - operand.range.begin : 0;
    }
    return std::as_bytes(std::span(chunk_));
}

LateProgram::LateProgram(Compiler::Result built) : build_([built] { return built; }), is_built_(true) {
    std::promise<Compiler::Result> promise;
    promise.set_value(std::move(built));
    program_ = promise.get_future();
}

void LateProgram::settle() {
    const std::lock_guard lock(mutex_);
    if (program_.valid()) program_.wait();
    build_ = nullptr;
}

const CompiledProgram& LateProgram::get() {
    const std::lock_guard lock(mutex_);
    if (!program_.valid() && !build_) fail("the process is exiting");
    if (!program_.valid()) program_ = std::async(std::launch::deferred, build_);
    return *program_.get();
}

const CompiledProgram* LateProgram::if_ready() {
    const std::lock_guard lock(mutex_);
    if (!build_) return nullptr;
    if (!program_.valid()) {
        program_ = std::async(std::launch::async, [build = build_] {
            Compiler::Result built = build();
            built->await();
            return built;
        });
    }
    return program_.wait_for(std::chrono::seconds(0)) == std::future_status::ready ? program_.get().get()
                                                                                   : nullptr;
}

bool allows_program_variables(const Capabilities& device, const std::string& options) {
    return options.find("-cl-std=CL2") != std::string::npos ||
           (options.find("-cl-std=CL3") != std::string::npos &&
            device.features.contains("__opencl_c_program_scope_global_variables"));
}

}  // namespace chorus
