/// Finds out how a device's compiler defines macros, by running a kernel that writes out their expansions.
#include "providers/opencl/program.hpp"

namespace chorus::opencl {
namespace {

/// Each answer is a byte that says whether the macro is defined, then its expansion, cut to fit.
constexpr std::size_t answer_size = 256;

std::string probe_source(const std::vector<std::string>& names) {
    std::string source = fmt::format(R"(
#define __chorus_quote(...) #__VA_ARGS__
#define __chorus_expansion(...) __chorus_quote(__VA_ARGS__)
void __chorus_answer(global char* out, constant char* text) {{
    out[0] = 1;
    for (int i = 0; i < {} && text[i] != 0; ++i) out[i + 1] = text[i];
}}
kernel void __chorus_probe(global char* __chorus_out) {{
)",
                                     answer_size - 2);
    for (std::size_t index = 0; index < names.size(); ++index) {
        source +=
            fmt::format("#ifdef {0}\n__chorus_answer(__chorus_out + {1}, __chorus_expansion({0}));\n#endif\n",
                        names[index], index * answer_size);
    }
    return source + "}\n";
}

}  // namespace

MacroAnswers Context::ask_macros(const std::vector<std::string>& names, const std::string& options,
                                 const DiskCache& cache) const {
    std::string answers(names.size() * answer_size, '\0');
    const Handle<cl_mem> buffer = create_buffer(answers.size(), CL_MEM_COPY_HOST_PTR, answers.data());
    const auto kernel =
        Program(shared_from_this(), probe_source(names), options, &cache).kernel("__chorus_probe", 0);

    cl_mem memory = buffer.get();
    kernel->set_argument(0, sizeof(cl_mem), &memory);
    const Shape one_item;
    kernel->enqueue(service_queue(), {kernel.get(), {}, &one_item, {}, {}}, {{}, {1, 1, 1}, {1, 1, 1}}, {},
                    nullptr);
    check(api().clEnqueueReadBuffer(service_queue(), memory, CL_TRUE, 0, answers.size(), answers.data(), 0,
                                    nullptr, nullptr),
          "asking for macros");

    MacroAnswers result;
    for (std::size_t index = 0; index < names.size(); ++index) {
        const char* const answer = &answers[index * answer_size];
        result[names[index]] = answer[0] == 0 ? std::nullopt : std::optional<std::string>(answer + 1);
    }
    return result;
}

}  // namespace chorus::opencl
