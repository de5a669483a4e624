#include "providers/opencl/program.hpp"

#include "analysis/type_names.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "core/tuning.hpp"
#include "providers/opencl/compiler_options.hpp"

#include <algorithm>
#include <cstring>

namespace chorus::opencl {
namespace {

constexpr std::size_t header_words = sizeof(ChunkHeader) / sizeof(std::uint64_t);

Parameter::Kind kind_of(cl_kernel_arg_address_qualifier space, const std::string& type_name) {
    if (type_name.starts_with("image") && type_name.ends_with("_t")) return Parameter::Kind::image;
    if (type_name == "sampler_t") return Parameter::Kind::sampler;
    switch (space) {
        case CL_KERNEL_ARG_ADDRESS_GLOBAL:
            return Parameter::Kind::global;
        case CL_KERNEL_ARG_ADDRESS_CONSTANT:
            return Parameter::Kind::constant;
        case CL_KERNEL_ARG_ADDRESS_LOCAL:
            return Parameter::Kind::local;
        default:
            return Parameter::Kind::value;
    }
}

Handle<cl_program> program_of(const Context& context, const std::string& text) {
    const Api& api = context.api();
    const char* source = text.c_str();
    return create("creating a program", api.clReleaseProgram, api.clCreateProgramWithSource, context.handle(),
                  1U, &source, nullptr);
}

void check_build(const Context& context, cl_program program, cl_int status) {
    if (status == CL_SUCCESS) return;
    const std::string log = log_of(context, program);
    throw BuildError(log.empty() ? error_name(status) : log);
}

}  // namespace

std::string log_of(const Context& context, cl_program program) {
    if (program == nullptr) return {};
    return printable_lines(
        trim(query<std::string>(context.api().clGetProgramBuildInfo, program, context.device().id,
                                cl_program_build_info{CL_PROGRAM_BUILD_LOG})));
}

Unit unprocessed_unit(const Source& source) {
    Unit unit{source.unprocessed_text(), source.unprocessed_options(), {}};
    for (const auto& [path, contents] : source.headers) {
        for (const std::string& folder : source.include_folders) {
            const std::string name = std::filesystem::path(path).lexically_relative(folder).string();
            if (!name.empty() && !name.starts_with("..")) unit.headers.emplace(name, contents);
        }
    }
    return unit;
}

Handle<cl_program> compile_unit(const Context& context, const Unit& unit) {
    std::vector<Handle<cl_program>> owners;
    std::vector<cl_program> headers;
    std::vector<const char*> names;
    for (const auto& [name, text] : unit.headers) {
        headers.push_back(owners.emplace_back(program_of(context, text + '\n')).get());
        names.push_back(name.c_str());
    }
    Handle<cl_program> program = program_of(context, unit.text);
    check_build(context, program.get(),
                context.api().clCompileProgram(
                    program.get(), 1, &context.device().id, options_for(context, unit.options).c_str(),
                    static_cast<cl_uint>(headers.size()), headers.empty() ? nullptr : headers.data(),
                    headers.empty() ? nullptr : names.data(), nullptr, nullptr));
    return program;
}

Kernel::Kernel(std::shared_ptr<const Context> context, Handle<cl_kernel> kernel,
               std::size_t base_offset_count)
    : context_(std::move(context)),
      kernel_(std::move(kernel)),
      chunk_(base_offset_count == 0 ? 0 : header_words + base_offset_count) {
    const Api& api = context_->api();
    cl_device_id device = context_->device().id;
    const auto ask = [&](cl_kernel_work_group_info what) {
        return query<std::uint64_t>(api.clGetKernelWorkGroupInfo, kernel_.get(), device, what);
    };
    limits = {std::max<std::uint64_t>(1, ask(CL_KERNEL_WORK_GROUP_SIZE)),
              context_->device().capabilities.largest_group_sizes};
    utmost_limits = limits;
    if (context_->device().listed->quirks.understates_groups)
        utmost_limits.items = context_->device().info.largest_group;
    local_memory = ask(CL_KERNEL_LOCAL_MEM_SIZE);
    private_memory = ask(CL_KERNEL_PRIVATE_MEM_SIZE);
    preferred_multiple = std::max<std::uint64_t>(1, ask(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE));
}

std::optional<std::string> Kernel::ask_about_sub_groups(std::uint32_t query, std::span<const std::byte> input,
                                                        Bytes room) const {
    const auto ask = context_->api().clGetKernelSubGroupInfo;
    std::string answer(room, '\0');
    std::size_t size = 0;
    if (ask == nullptr || ask(kernel_.get(), context_->device().id, query, input.size(), input.data(), room,
                              answer.data(), &size) != CL_SUCCESS)
        return std::nullopt;
    answer.resize(std::min(size, room));
    return answer;
}

void Kernel::set_original(std::shared_ptr<LateProgram> original, std::string name) {
    original_ = std::move(original);
    name_ = std::move(name);
}

bool Kernel::rebuild_for_groups() {
    if (!rebuild_) return false;
    rebuilt_ = std::exchange(rebuild_, nullptr)();
    return true;
}

Kernel& Kernel::fastest_for(const command::Run& run) {
    if (rebuilt_) return *rebuilt_;
    const Shape& shape = *run.shape;
    const auto from_buffer_start = [](const Binding& binding) { return binding.base_offset == 0; };
    const auto from_start = [](const Operand& operand) { return operand.range.begin == 0; };
    if (run.slices != shape.whole() || shape.is_rank_share() || !shape.uniform() || shape.offset != Sizes{} ||
        !shape.suits_drivers() || !std::ranges::all_of(run.bindings, from_buffer_start) ||
        !std::ranges::all_of(run.operands, from_start))
        return *this;
    try {
        const Program* const program =
            original_ && !original_kernel_ &&
                    (original_->is_built() || ++whole_runs_ > tuning::runs_worth_a_build)
                ? original_->if_ready()
                : nullptr;
        if (program != nullptr) original_kernel_ = program->kernel(name_, 0);
    } catch (const std::exception&) {
        original_.reset();  // only speed was at stake
    }
    return original_kernel_ && original_kernel_->limits.allow(shape.local) ? *original_kernel_ : *this;
}

void Kernel::set_argument(std::size_t index, Bytes size, const void* value) {
    const cl_int status =
        context_->api().clSetKernelArg(kernel_.get(), static_cast<cl_uint>(index), size, value);
    if (status != CL_SUCCESS) check(status, fmt::format("setting argument {}", index + 1));
}

bool Kernel::update_key(std::size_t index, std::span<const std::byte> key) {
    if (index >= keys_.size()) keys_.resize(index + 1);
    if (std::ranges::equal(keys_[index], key)) return false;
    keys_[index].assign(key.begin(), key.end());
    return true;
}

void Kernel::update_value(std::size_t index, std::span<const std::byte> value) {
    if (update_key(index, value)) set_argument(index, value.size(), value.data());
}

void Kernel::update_object(std::size_t index, const void* handle, std::uint64_t serial) {
    if (update_key(index, std::as_bytes(std::span(&serial, 1))) || serial == 0)
        set_argument(index, sizeof handle, &handle);
}

void Kernel::enqueue(cl_command_queue queue, const command::Run& run, const Grid& grid,
                     std::span<const cl_event> after, cl_event* event) {
    if (!chunk_.empty()) {
        const ChunkHeader header = run.shape->header(grid);
        std::memcpy(chunk_.data(), &header, sizeof header);
        std::size_t next = header_words;
        for (const Operand& operand : run.operands) {
            if (operand.is_global_pointer())
                chunk_[next++] =
                    operand.slot ? run.bindings[*operand.slot].base_offset - operand.range.begin : 0;
        }
        update_value(run.operands.size(), std::as_bytes(std::span(chunk_)));
    }
    // Only an original kernel, which runs whole, gets the driver's offset.
    const bool with_offset = chunk_.empty() && run.shape->offset != Sizes{};
    const cl_int status = context_->api().clEnqueueNDRangeKernel(
        queue, kernel_.get(), run.shape->dimensions, with_offset ? run.shape->offset.data() : nullptr,
        grid.size.data(), grid.local.data(), static_cast<cl_uint>(after.size()),
        after.empty() ? nullptr : after.data(), event);
    if (status == CL_OUT_OF_RESOURCES || status == CL_INVALID_WORK_GROUP_SIZE)
        throw GroupTooLarge("launching a kernel failed with " + error_name(status));
    check(status, "launching a kernel");
}

Program::Program(std::shared_ptr<const Context> context, const std::string& text, std::string options,
                 const DiskCache* cache)
    : context_(std::move(context)) {
    const ListedDevice& listed = *context_->device().listed;
    options = options_for(*context_, options);
    if (listed.quirks.compiles_all_for_binary) cache = nullptr;
    const std::string key = digest({"saved build", listed.identity, options, text});
    if (const auto stored = cache != nullptr ? cache->load(key) : std::nullopt;
        stored && load(*stored, options))
        return;
    compile(text, options);
    if (cache != nullptr && cache->enabled()) cache->store(key, saved());
}

std::optional<Program> Program::restore(std::shared_ptr<const Context> context, std::string_view saved,
                                        const std::string& options) {
    Program program(std::move(context));
    if (!program.load(saved, options_for(*program.context_, options))) return std::nullopt;
    return program;
}

Program::Program(std::shared_ptr<const Context> context, std::span<const Unit> units)
    : context_(std::move(context)) {
    const Api& api = context_->api();
    std::vector<Handle<cl_program>> owners;
    std::vector<cl_program> objects;
    for (const Unit& unit : units)
        objects.push_back(owners.emplace_back(compile_unit(*context_, unit)).get());
    // Given options, even empty ones, PoCL drops the argument info of the units.
    cl_int status = CL_SUCCESS;
    program_ = {
        api.clLinkProgram(context_->handle(), 1, &context_->device().id, nullptr,
                          static_cast<cl_uint>(objects.size()), objects.data(), nullptr, nullptr, &status),
        {api.clReleaseProgram}};
    check_build(*context_, handle(), status);
    log_ = log_of(*context_, handle());
}

LateProgram::LateProgram(std::shared_ptr<const Program> built)
    : build_([built] { return built; }), is_built_(true) {
    std::promise<std::shared_ptr<const Program>> promise;
    promise.set_value(std::move(built));
    program_ = promise.get_future();
}

void LateProgram::settle() {
    const std::lock_guard lock(mutex_);
    if (program_.valid()) program_.wait();
    build_ = nullptr;
}

const Program& LateProgram::get() {
    const std::lock_guard lock(mutex_);
    if (!program_.valid() && !build_) fail("the process is exiting");
    if (!program_.valid()) program_ = std::async(std::launch::deferred, build_);
    return *program_.get();
}

const Program* LateProgram::if_ready() {
    const std::lock_guard lock(mutex_);
    if (!build_) return nullptr;
    if (!program_.valid()) program_ = std::async(std::launch::async, build_);
    return program_.wait_for(std::chrono::seconds(0)) == std::future_status::ready ? program_.get().get()
                                                                                   : nullptr;
}

bool Program::load(std::string_view saved, const std::string& options) try {
    const SavedBuild build = decode_saved_build(saved);
    const std::string& binary = build.binary;
    log_ = build.log;
    const Api& api = context_->api();
    cl_device_id device = context_->device().id;
    const std::size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    cl_int status = CL_SUCCESS;
    program_ = {
        api.clCreateProgramWithBinary(context_->handle(), 1, &device, &size, &bytes, nullptr, &status),
        {api.clReleaseProgram}};
    return status == CL_SUCCESS &&
           api.clBuildProgram(handle(), 1, &device, options.c_str(), nullptr, nullptr) == CL_SUCCESS;
} catch (const Error&) {
    return false;  // another version of Chorus saved it
}

void Program::compile(const std::string& text, const std::string& options) {
    program_ = program_of(*context_, text);
    check_build(*context_, handle(),
                context_->api().clBuildProgram(handle(), 1, &context_->device().id, options.c_str(), nullptr,
                                               nullptr));
    log_ = log_of(*context_, handle());
}

std::string Program::saved(std::vector<KernelSummary> kernels, std::string preprocessed) const {
    return encode(SavedBuild{binary(), log_, std::move(kernels), std::move(preprocessed)});
}

Bytes Program::variable_bytes() const {
    return query<std::size_t>(context_->api().clGetProgramBuildInfo, handle(), context_->device().id,
                              cl_program_build_info{CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE});
}

std::string Program::binary() const {
    const Api& api = context_->api();
    const auto sizes = query<std::vector<std::size_t>>(api.clGetProgramInfo, handle(),
                                                       cl_program_info{CL_PROGRAM_BINARY_SIZES});
    if (sizes.size() != 1) return {};
    std::string bytes(sizes.front(), '\0');
    char* target = bytes.data();
    const cl_int status =
        api.clGetProgramInfo(handle(), CL_PROGRAM_BINARIES, sizeof target, &target, nullptr);
    return status == CL_SUCCESS ? bytes : std::string();
}

Handle<cl_kernel> Program::create_kernel(const std::string& name) const {
    const Api& api = context_->api();
    return create("creating the kernel " + name, api.clReleaseKernel, api.clCreateKernel, handle(),
                  name.c_str());
}

std::unique_ptr<Kernel> Program::kernel(const std::string& name, std::size_t base_offset_count) const {
    return std::make_unique<Kernel>(context_, create_kernel(name), base_offset_count);
}

std::vector<KernelSummary> Program::summarize() const {
    const Api& api = context_->api();
    const auto names =
        query<std::string>(api.clGetProgramInfo, handle(), cl_program_info{CL_PROGRAM_KERNEL_NAMES});
    std::vector<KernelSummary> kernels;
    for (const std::string_view name : split(names, ';')) {
        if (name.empty()) continue;
        KernelSummary& summary = kernels.emplace_back();
        summary.name = name;
        const Handle<cl_kernel> kernel = create_kernel(summary.name);
        summary.required_local =
            query<Sizes>(api.clGetKernelWorkGroupInfo, kernel.get(), context_->device().id,
                         cl_kernel_work_group_info{CL_KERNEL_COMPILE_WORK_GROUP_SIZE});

        const auto count =
            query<cl_uint>(api.clGetKernelInfo, kernel.get(), cl_kernel_info{CL_KERNEL_NUM_ARGS});
        for (cl_uint index = 0; index < count; ++index) {
            const auto text = [&](cl_kernel_arg_info what) {
                return query<std::string>(api.clGetKernelArgInfo, kernel.get(), index, what);
            };
            Parameter& parameter =
                summary.parameters.emplace_back(parameter_of_type(text(CL_KERNEL_ARG_TYPE_NAME)));
            parameter.name = text(CL_KERNEL_ARG_NAME);
            if (parameter.type_name.empty())
                throw BuildError("the driver does not describe the parameters of " + summary.name);
            parameter.kind = kind_of(query<cl_uint>(api.clGetKernelArgInfo, kernel.get(), index,
                                                    cl_kernel_arg_info{CL_KERNEL_ARG_ADDRESS_QUALIFIER}),
                                     parameter.type_name);
            parameter.is_const = (query<cl_ulong>(api.clGetKernelArgInfo, kernel.get(), index,
                                                  cl_kernel_arg_info{CL_KERNEL_ARG_TYPE_QUALIFIER}) &
                                  CL_KERNEL_ARG_TYPE_CONST) != 0;
            const auto access = query<cl_uint>(api.clGetKernelArgInfo, kernel.get(), index,
                                               cl_kernel_arg_info{CL_KERNEL_ARG_ACCESS_QUALIFIER});
            if (parameter.kind == Parameter::Kind::image) {
                parameter.image_type = parameter.type_name;
                parameter.is_const = access == CL_KERNEL_ARG_ACCESS_READ_ONLY;
            } else if (parameter.is_buffer() && !parameter.type_name.ends_with('*') &&
                       access != CL_KERNEL_ARG_ACCESS_NONE) {
                parameter.kind = Parameter::Kind::opaque;  // an image under another name, or a pipe
            }
        }
    }
    return kernels;
}

}  // namespace chorus::opencl
