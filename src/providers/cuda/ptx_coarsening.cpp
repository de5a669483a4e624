#include "providers/cuda/ptx_coarsening.hpp"

#include "base/error.hpp"

#include <set>

namespace chorus::cuda {
namespace {

using ptx::Definition;
using ptx::Token;

/// Work-items of one block may be in different rounds of the loop, so nothing may tie them together.
bool prevents_coarsening(Token token) {
    static const std::set<std::string_view> names{"bar",   "barrier",    "shfl", "vote", "match",
                                                  "redux", "activemask", "call", "exit", "%nctaid"};
    return names.contains(token.substr(0, token.find('.'))) || token == "%ctaid" ||
           token.find(".shared") != std::string_view::npos;
}

std::string as_one_round(std::string_view body) {
    std::string round;
    const char* copied = body.data();
    ptx::Lexer lexer(body);
    for (Token token = lexer.next(); !token.empty(); token = lexer.next()) {
        if (prevents_coarsening(token)) fail("it has {}", token);
        const bool returns = token == "ret" || token == "ret.uni";
        if (!returns && token != "%ctaid.x") continue;
        round.append(copied, token.data()).append(returns ? "bra chorus_next" : "chorus_group");
        copied = token.data() + token.size();
    }
    return round.append(copied, body.data() + body.size());
}

}  // namespace

Translation coarsened(const Translation& translation, std::string_view kernel) {
    if (translation.has_variables) fail("its program has variables");
    const ptx::Module module = ptx::parse(translation.text);
    Translation result{
        fmt::format(".version {}\n.target {}\n.address_size 64\n", module.version, module.architecture), {}};
    for (const Definition& definition : module.definitions) {
        if (definition.kind == Definition::Kind::variable) result.text.append(definition.text) += '\n';
        if (definition.kind != Definition::Kind::kernel || definition.name != kernel || !definition.body)
            continue;
        result.kernels.insert(*translation.kernels.find(kernel));
        result.text += fmt::format(R"({0}{{
.reg .b32 chorus_group, chorus_end;
.reg .pred chorus_more;
mov.u32 chorus_group, %ctaid.x;
mul.lo.u32 chorus_group, chorus_group, {2};
add.u32 chorus_end, chorus_group, {2};
chorus_round:
.pragma "nounroll";
{{{1}}}
chorus_next:
add.u32 chorus_group, chorus_group, 1;
setp.ne.u32 chorus_more, chorus_group, chorus_end;
@chorus_more bra chorus_round;
ret;
}}
)",
                                   definition.text, as_one_round(*definition.body), groups_per_coarse_block);
    }
    if (result.kernels.empty()) fail("its program's PTX does not have it");
    return result;
}

}  // namespace chorus::cuda
