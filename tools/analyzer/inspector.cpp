#include "analyzer/inspector.hpp"

#include "analyzer/address_slice.hpp"

#include <fmt/format.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Support/KnownBits.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

namespace chorus::analyzer {
namespace {

// Each site takes registers, and each block takes the driver time to compile.
constexpr std::size_t most_sites = 64;
constexpr std::size_t most_inspected_blocks = 2000;

/// Whether the address is a sum of ids and counters with factors that are the same for all work-items. The
/// proof follows those exactly.
bool is_affine(const AccessProgram& program, NodeId offset) {
    using Op = Node::Op;
    std::map<NodeId, int> degrees;
    const std::function<int(NodeId)> degree = [&](NodeId id) {
        if (const auto known = degrees.find(id); known != degrees.end()) return known->second;
        const Node& node = program.nodes[id];
        const int a = operands_of(node.op) >= 1 ? degree(node.a) : 0;
        const int b = operands_of(node.op) == 2 ? degree(node.b) : 0;
        const int result = node.op == Op::unknown || node.op == Op::between || node.op == Op::shrinking ||
                                   node.op == Op::choice
                               ? 2
                           : node.op >= Op::global_id && node.op <= Op::group_id ? 1
                           : node.op == Op::induction                            ? std::max(a, b + 1)
                           : node.op <= Op::subtract                             ? std::max(a, b)
                           : node.op == Op::multiply || (node.op == Op::shift_left && b == 0) ? a + b
                                                                                              : 2 * (a + b);
        return degrees[id] = std::min(result, 2);
    };
    return degree(offset) < 2;
}

class InspectorWriter {
public:
    InspectorWriter(llvm::Function& kernel, const ControlFlow& flow, std::span<const Address> addresses,
                    const AccessProgram& program)
        : kernel_(kernel), flow_(flow), addresses_(addresses), program_(program), slice_(flow, program) {
        for (const llvm::BasicBlock* block :
             llvm::ReversePostOrderTraversal<const llvm::Function*>(&kernel)) {
            numbers_[block] = order_.size();
            order_.push_back(block);
        }
    }

    /// Every access to a buffer that has a hard one is a site, since the proof's sweeps may be loose for
    /// those too.
    void choose_sites(const std::set<std::uint32_t>& parameters) {
        using Need = AddressSlice::Need;
        std::vector<const llvm::BasicBlock*> blocks;
        for (std::uint32_t access = 0; access < addresses_.size() && sites_.size() < most_sites; ++access) {
            const auto [instruction, base, index] = addresses_[access];
            if (!parameters.contains(program_.accesses[access].parameter) || !base ||
                !numbers_.contains(instruction->getParent()) ||
                !slice_.add(instruction->getOperand(*base), Need::address) ||
                (index && !slice_.add(instruction->getOperand(*index), Need::address)))
                continue;
            sites_.push_back(access);
            blocks.push_back(instruction->getParent());
        }
        slice_.add_choices(blocks);
        for (const llvm::BasicBlock* block : blocks) {
            for (const llvm::Instruction* branch : flow_.branches_to(order_.front(), block)) {
                if (guards_.insert(branch).second && condition_of(*branch) != nullptr)
                    slice_.add(condition_of(*branch), Need::guard);
            }
        }
        for (const llvm::Loop* loop : flow_.loops.getLoopsInPreorder()) {
            if (!slice_.runs(loop)) continue;
            for (const llvm::Instruction* branch : flow_.branches_to(order_.front(), loop->getHeader()))
                guards_.insert(branch);
        }
    }

    const std::vector<std::uint32_t>& sites() const { return sites_; }
    const AddressSlice& slice() const { return slice_; }

    std::string code() {
        text_ = slice_.tables() + "WALK {\nREAD_PLAN\n";
        for (const llvm::BasicBlock* block : order_)
            write("bool {} = {};", flag(block), block == order_.front());
        for (const llvm::Argument& parameter : kernel_.args()) declare(parameter);
        for (const llvm::Instruction& instruction : llvm::instructions(kernel_)) declare(instruction);
        write_blocks(nullptr);
        write("return true;\n}}");
        return std::move(text_);
    }

private:
    template <class... Arguments>
    void write(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
        text_.append(fmt::format(format, std::forward<Arguments>(arguments)...)).push_back('\n');
    }

    std::string flag(const llvm::BasicBlock* block) const { return fmt::format("in{}", numbers_.at(block)); }

    static bool is_phi(const llvm::Value& value, const AddressSlice::Variable& variable) {
        return llvm::isa<llvm::PHINode>(value) && variable.expression.empty();
    }

    void declare(const llvm::Value& value) {
        for (const auto& [lane, variable] : slice_.variables_of(&value)) {
            const std::string type = AddressSlice::type_of(&value);
            write("{}_interval {} = {};", type, variable->name,
                  variable->is_input ? variable->expression : AddressSlice::anything(&value));
            if (is_phi(value, *variable)) write("{0}_interval next_{1} = {1};", type, variable->name);
        }
    }

    void write_blocks(const llvm::Loop* loop) {
        for (const llvm::BasicBlock* block : order_) {
            const llvm::Loop* const own = flow_.loops.getLoopFor(block);
            if (own == loop) {
                write_block(*block);
            } else if (own != nullptr && own->getHeader() == block && own->getParentLoop() == loop) {
                slice_.runs(own) ? write_loop(*own) : skip_loop(*own);
            }
        }
    }

    /// A loop whose end is not in sight is widened: it runs once more with its counters unknown, which covers
    /// all later rounds. The optimistic walk gives up instead, so that a compiler sees its counters stay
    /// exact.
    void write_loop(const llvm::Loop& loop) {
        const std::string header = flag(loop.getHeader());
        write("for (Loop loop_{0} = enter_loop(doubts); {0};) {{", header);
        write_blocks(&loop);
        write("if ({0} && must_widen(&loop_{0}, doubts, &{0})) {{", header);
        write("if (is_optimistic) return false;");
        for (const llvm::PHINode& phi : loop.getHeader()->phis()) {
            for (const auto& [lane, variable] : slice_.variables_of(&phi)) {
                if (is_phi(phi, *variable))
                    write("next_{} = {};", variable->name, AddressSlice::anything(&phi));
            }
        }
        write("}}\n}}");
    }

    /// Any exit of a loop that is not run may be the one that the kernel takes.
    void skip_loop(const llvm::Loop& loop) {
        write("if ({0}) {{ {0} = false;", flag(loop.getHeader()));
        llvm::SmallVector<llvm::Loop::Edge> exits;
        loop.getExitEdges(exits);
        for (const auto& [from, to] : exits) {
            if (guards_.contains(from->getTerminator())) write("doubts->is_uncertain = true;");
            write_edge(from, to, "true");
        }
        write("}}");
    }

    void write_block(const llvm::BasicBlock& block) {
        write("if ({0}) {{ {0} = false;", flag(&block));
        for (const llvm::Instruction& instruction : block) {
            for (const auto& [lane, variable] : slice_.variables_of(&instruction)) {
                if (variable->is_input) continue;
                const std::string value = value_of(instruction, lane, *variable);
                // An address that is only noted need not be exact, nor need a condition.
                const bool is_number = instruction.getType()->isIntOrIntVectorTy() &&
                                       instruction.getType()->getScalarSizeInBits() > 1;
                is_number ? write("SET_INT({}, {});", variable->name, value)
                          : write("{} = {};", variable->name, value);
            }
            for (std::size_t site = 0; site < sites_.size(); ++site) {
                if (addresses_[sites_[site]].instruction == &instruction) write_site(site);
            }
        }
        write_branch(*block.getTerminator());
        write("}}");
    }

    std::string value_of(const llvm::Instruction& instruction, unsigned lane,
                         const AddressSlice::Variable& variable) const {
        if (!variable.expression.empty()) return variable.expression;
        if (is_phi(instruction, variable)) return "next_" + variable.name;
        const auto operand = [&](unsigned index) { return slice_(instruction.getOperand(index), lane); };
        return fmt::format("{}_select({}, {}, {})", AddressSlice::type_of(&instruction), operand(0),
                           operand(1), operand(2));
    }

    void write_site(std::size_t site) {
        const Address& address = addresses_[sites_[site]];
        const Bytes size = program_.accesses[sites_[site]].size;
        std::string offset = slice_(address.instruction->getOperand(address.base.value()));
        if (address.index)
            offset = fmt::format("int_add({}, int_mul({}, int_exactly({}), 64), 64)", offset,
                                 slice_(address.instruction->getOperand(*address.index)), size);
        write("NOTE({}, {}, {});", site, offset, size);
    }

    void write_branch(const llvm::Instruction& terminator) {
        const llvm::BasicBlock* const from = terminator.getParent();
        const llvm::Value* const tested = condition_of(terminator);
        if (tested == nullptr) {
            for (const llvm::BasicBlock* to : llvm::successors(from)) write_edge(from, to, "true");
            return;
        }
        const std::string condition = slice_(tested);
        if (guards_.contains(&terminator)) write("doubts->is_uncertain |= !is_exact({});", condition);
        for (const llvm::Loop* loop = flow_.loops.getLoopFor(from);
             loop != nullptr && loop->isLoopExiting(from); loop = loop->getParentLoop())
            write("loop_{}.has_known_exit |= is_exact({});", flag(loop->getHeader()), condition);

        const auto* const choice = llvm::dyn_cast<llvm::SwitchInst>(&terminator);
        if (choice == nullptr) {
            write_edge(from, terminator.getSuccessor(0), fmt::format("may_hold({})", condition));
            return write_edge(from, terminator.getSuccessor(1), fmt::format("may_fail({})", condition));
        }
        std::string may_miss_all = "true";
        for (const auto& one : choice->cases()) {
            const std::string matches =
                fmt::format("int_equal({}, {})", condition, slice_(one.getCaseValue()));
            write_edge(from, one.getCaseSuccessor(), fmt::format("may_hold({})", matches));
            may_miss_all += fmt::format(" && may_fail({})", matches);
        }
        write_edge(from, choice->getDefaultDest(), may_miss_all);
    }

    void write_edge(const llvm::BasicBlock* from, const llvm::BasicBlock* to, const std::string& is_taken) {
        write("if ({}) {{", is_taken);
        for (const llvm::Loop* loop = flow_.loops.getLoopFor(from); loop != nullptr && !loop->contains(to);
             loop = loop->getParentLoop()) {
            if (slice_.runs(loop)) write("loop_{}.may_have_ended = true;", flag(loop->getHeader()));
        }
        for (const llvm::PHINode& phi : to->phis()) {
            for (const auto& [lane, variable] : slice_.variables_of(&phi)) {
                if (!is_phi(phi, *variable)) continue;
                write("next_{0} = {1} ? {2}_hull(next_{0}, {3}) : {3};", variable->name, flag(to),
                      AddressSlice::type_of(&phi), slice_(phi.getIncomingValueForBlock(from), lane));
            }
        }
        write("{} = true; }}", flag(to));
    }

    const llvm::Function& kernel_;
    const ControlFlow& flow_;
    std::span<const Address> addresses_;
    const AccessProgram& program_;
    AddressSlice slice_;
    std::vector<const llvm::BasicBlock*> order_;
    std::map<const llvm::BasicBlock*, std::size_t> numbers_;
    std::vector<std::uint32_t> sites_;
    std::set<const llvm::Instruction*> guards_;  ///< These decide whether a site or a loop is reached.
    std::string text_;
};

NodeId input_node(AddressSlice::Lane input, Lowering& lowering) {
    const auto [value, lane] = input;
    if (value->getType()->isIntOrIntVectorTy()) return lowering.integer(value, lane);
    const unsigned bits = value->getType()->getScalarSizeInBits();
    const auto* const parameter = llvm::dyn_cast<llvm::Argument>(value);
    const ArgumentField field = parameter != nullptr
                                    ? ArgumentField{parameter->getArgNo(), 0}
                                    : argument_field(*llvm::cast<llvm::LoadInst>(value)).value();
    return lowering.argument(field.parameter, field.offset + lane * bits / 8, bits);
}

/// Whether this is a read from a table that is small enough for every device to have. Its index often comes
/// from data that changes in each launch, and would void the inspection of the other accesses.
bool is_table_lookup(const llvm::Instruction& access, const ControlFlow& flow) {
    const auto* const load = llvm::dyn_cast<llvm::LoadInst>(&access);
    if (load == nullptr) return false;
    if (load->getPointerAddressSpace() == constant_space) return true;
    const auto* const element = llvm::dyn_cast<llvm::GEPOperator>(load->getPointerOperand());
    return element != nullptr && llvm::isa<llvm::Argument>(element->getPointerOperand()) &&
           llvm::computeKnownBits(element->getOperand(1), flow.layout()).countMaxActiveBits() <= 8;
}

}  // namespace

void write_inspector(llvm::Function& kernel, const ControlFlow& flow, Lowering& lowering,
                     std::span<const Address> addresses, AccessProgram& program) {
    std::set<std::uint32_t> parameters;
    const auto has_hard_loop = [&](const Address& address) {
        const llvm::Loop* const loop = flow.loops.getLoopFor(address.instruction->getParent());
        ValueSet sources;
        llvm::SmallVector<llvm::BasicBlock*> exits;
        if (loop != nullptr) loop->getExitingBlocks(exits);
        for (const llvm::BasicBlock* exit : exits) sources.insert(exit->getTerminator());
        add_sources(sources);
        return std::ranges::any_of(sources, [](const llvm::Value* source) {
            const auto* const load = llvm::dyn_cast<llvm::LoadInst>(source);
            return load != nullptr && roots_of(load->getPointerOperand()).only() != nullptr &&
                   load->getType()->isIntOrIntVectorTy();
        });
    };
    if (kernel.size() > most_inspected_blocks) return;
    for (std::size_t index = 0; index < addresses.size(); ++index) {
        const MemoryAccess& access = program.accesses[index];
        if (!parameters.contains(access.parameter) && !is_table_lookup(*addresses[index].instruction, flow) &&
            (!is_affine(program, access.offset) || has_hard_loop(addresses[index])))
            parameters.insert(access.parameter);
    }
    if (parameters.empty()) return;

    // A value that outlives its loop must be gathered from every round in which the loop may be left.
    for (llvm::Loop* loop : flow.loops)
        llvm::formLCSSARecursively(*loop, flow.dominators, &flow.loops, nullptr);
    InspectorWriter writer(kernel, flow, addresses, program);
    writer.choose_sites(parameters);
    if (writer.sites().empty()) return;
    Inspector& inspector = program.inspector = {
        writer.code(), writer.sites(), writer.slice().index_buffers(), {}, writer.slice().uses_doubles()};
    for (const AddressSlice::Lane& input : writer.slice().inputs())
        inspector.inputs.push_back(input_node(input, lowering));
}

}  // namespace chorus::analyzer
