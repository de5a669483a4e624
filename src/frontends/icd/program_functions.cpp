#include "base/text.hpp"
#include "frontends/icd/offered.hpp"
#include "frontends/icd/program.hpp"

namespace chorus::icd {
namespace {

using Notify = void(CL_CALLBACK*)(cl_program, void*);

cl_program create_from_source(cl_context context, cl_uint count, const char** strings,
                              const std::size_t* lengths) {
    auto owner = Context::shared(context);
    require(count > 0 && strings != nullptr, CL_INVALID_VALUE);
    std::string text;
    for (cl_uint index = 0; index < count; ++index) {
        require(strings[index] != nullptr, CL_INVALID_VALUE);
        // Lengths often count the closing zero, or a whole array that a file was read into.
        const std::size_t most = lengths != nullptr && lengths[index] != 0 ? lengths[index] : PTRDIFF_MAX;
        const std::string_view part(strings[index], ::strnlen(strings[index], most));
        text += index == 0 ? part : without_byte_order_mark(part);
    }
    return std::make_shared<Program>(std::move(owner), std::move(text), Contents{})->add_ref();
}

cl_program create_from_binary(cl_context context, cl_uint count, const cl_device_id* devices,
                              const std::size_t* lengths, const unsigned char** binaries, cl_int* statuses) {
    auto owner = Context::shared(context);
    require(count > 0 && lengths != nullptr && binaries != nullptr, CL_INVALID_VALUE);
    check_device_list(count, devices);
    const bool given = lengths[0] > 0 && binaries[0] != nullptr;
    auto contents =
        given ? decode_binary({reinterpret_cast<const char*>(binaries[0]), lengths[0]}) : std::nullopt;
    const cl_int fault = given ? CL_INVALID_BINARY : CL_INVALID_VALUE;
    if (statuses != nullptr) std::fill_n(statuses, count, contents ? CL_SUCCESS : fault);
    if (!contents) refuse(fault);
    return std::make_shared<Program>(std::move(owner), std::nullopt, std::move(*contents))->add_ref();
}

/// There are no built-in kernels, so every name is unknown.
cl_program create_from_built_ins(cl_context context, cl_uint count, const cl_device_id* devices,
                                 const char* /*names*/) {
    Context::from(context);
    check_device_list(count, devices);
    refuse(CL_INVALID_VALUE);
}

void check_build_call(cl_uint count, const cl_device_id* devices, Notify notify, const void* data) {
    require(notify != nullptr || data == nullptr, CL_INVALID_VALUE);
    check_device_list(count, devices);
}

std::string text_of(const char* options) {
    return options == nullptr ? "" : options;
}

void build_program(cl_program handle, cl_uint count, const cl_device_id* devices, const char* options,
                   Notify notify, void* data) {
    const auto program = Program::shared(handle);
    check_build_call(count, devices, notify, data);
    program->had_options = options != nullptr;
    const cl_int status = program->build(text_of(options));
    if (notify != nullptr) notify(handle, data);
    require(status == CL_SUCCESS, status);
}

void compile_program(cl_program handle, cl_uint count, const cl_device_id* devices, const char* options,
                     cl_uint header_count, const cl_program* headers, const char** names, Notify notify,
                     void* data) {
    const auto program = Program::shared(handle);
    check_build_call(count, devices, notify, data);
    require((header_count == 0) == (headers == nullptr) && (header_count == 0) == (names == nullptr),
            CL_INVALID_VALUE);
    Program::Headers texts;
    for (cl_uint index = 0; index < header_count; ++index) {
        require(names[index] != nullptr, CL_INVALID_VALUE);
        texts.emplace(names[index],
                      without_byte_order_mark(Program::from(headers[index]).source.value_or("")));
    }
    const cl_int status = program->compile(text_of(options), texts);
    if (notify != nullptr) notify(handle, data);
    require(status == CL_SUCCESS, status);
}

cl_program gather_objects(cl_context context, cl_uint count, const cl_device_id* devices, cl_uint input_count,
                          const cl_program* inputs, Notify notify, void* data) {
    auto owner = Context::shared(context);
    check_build_call(count, devices, notify, data);
    require(input_count > 0 && inputs != nullptr, CL_INVALID_VALUE);
    Contents all;
    for (cl_program input : std::span(inputs, input_count)) {
        const auto build = Program::from(input).last_build();
        const auto& [type, units] = build->contents;
        require(type == CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT || type == CL_PROGRAM_BINARY_TYPE_LIBRARY,
                CL_INVALID_OPERATION);
        all.units.insert(all.units.end(), units.begin(), units.end());
    }
    return std::make_shared<Program>(std::move(owner), std::nullopt, std::move(all))->add_ref();
}

void link_objects(cl_program program, const char* options) {
    const cl_int status = Program::from(program).link(text_of(options));
    require(status == CL_SUCCESS, status);
}

/// clLinkProgram returns a program even when linking fails, for its log. So it cannot be a plain `entry`.
cl_program CL_API_CALL link_program(cl_context context, cl_uint count, const cl_device_id* devices,
                                    const char* options, cl_uint input_count, const cl_program* inputs,
                                    Notify notify, void* data, cl_int* outcome) noexcept {
    cl_program program =
        entry<gather_objects>(context, count, devices, input_count, inputs, notify, data, outcome);
    if (program == nullptr) return nullptr;
    const cl_int status = entry<link_objects>(program, options);
    if (outcome != nullptr) *outcome = status;
    if (status != CL_SUCCESS && status != CL_LINK_PROGRAM_FAILURE) {
        entry<Program::release>(program);
        return nullptr;
    }
    if (notify != nullptr) notify(program, data);
    return program;
}

std::string binary_of(const Program& program) {
    const auto build = program.last_build();
    return build->contents.type == CL_PROGRAM_BINARY_TYPE_NONE ? std::string()
                                                               : encode_binary(build->contents);
}

Info plain_program_info(const Program& program, cl_program_info what) {
    switch (what) {
        case CL_PROGRAM_REFERENCE_COUNT:
            return program.references();
        case CL_PROGRAM_CONTEXT:
            return program.context->handle();
        case CL_PROGRAM_NUM_DEVICES:
            return cl_uint{1};
        case CL_PROGRAM_DEVICES:
            return program.context->device;
        case CL_PROGRAM_SOURCE:
            return program.source.value_or("");
        case CL_PROGRAM_IL:
            return std::vector<char>();
        case CL_PROGRAM_BINARY_SIZES:
            return binary_of(program).size();
        case CL_PROGRAM_NUM_KERNELS:
            return program.executable()->first_tier().kernel_names().size();
        case CL_PROGRAM_KERNEL_NAMES:
            return join(program.executable()->first_tier().kernel_names(), ";");
        case CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT:
        case CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT:
            return truth(false);
        default:
            refuse(CL_INVALID_VALUE);
    }
}

/// CL_PROGRAM_BINARIES is special: `value` is an array of pointers, and the binary goes where they point.
void program_info(cl_program handle, cl_program_info what, std::size_t room, void* value, std::size_t* size) {
    const Program& program = Program::from(handle);
    if (what != CL_PROGRAM_BINARIES) return plain_program_info(program, what).deliver(room, value, size);
    require(value == nullptr || room >= sizeof(char*), CL_INVALID_VALUE);
    if (size != nullptr) *size = sizeof(char*);
    char* const target = value == nullptr ? nullptr : *static_cast<char**>(value);
    if (target == nullptr) return;
    std::ranges::copy(binary_of(program), target);
    if (const auto executable = program.last_build()->executable) executable->save_build();
}

std::size_t variable_bytes(const Program::Build& build) {
    if (!build.executable || !capabilities().features.contains("__opencl_c_program_scope_global_variables"))
        return 0;
    const auto& builds = build.executable->first_tier().builds;
    return (*std::ranges::find_if(builds, [](const auto& built) { return built != nullptr; }))
        ->variable_bytes();
}

Info build_info(cl_program handle, cl_device_id device, cl_program_build_info what) {
    const auto build = Program::from(handle).last_build();
    check_device(device);
    switch (what) {
        case CL_PROGRAM_BUILD_STATUS:
            return build->status;
        case CL_PROGRAM_BUILD_OPTIONS:
            return build->options;
        case CL_PROGRAM_BUILD_LOG:
            return build->log;
        case CL_PROGRAM_BINARY_TYPE:
            return build->contents.type;
        case CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE:
            return variable_bytes(*build);
        default:
            refuse(CL_INVALID_VALUE);
    }
}

}  // namespace

void add_program_functions(cl_icd_dispatch& table) {
    table.clCreateProgramWithSource = entry<create_from_source>;
    table.clCreateProgramWithBinary = entry<create_from_binary>;
    table.clCreateProgramWithBuiltInKernels = entry<create_from_built_ins>;
    table.clRetainProgram = entry<Program::retain>;
    table.clReleaseProgram = entry<Program::release>;
    table.clBuildProgram = entry<build_program>;
    table.clCompileProgram = entry<compile_program>;
    table.clLinkProgram = link_program;
    table.clGetProgramInfo = entry<program_info>;
    table.clGetProgramBuildInfo = entry<build_info>;
}

}  // namespace chorus::icd
