/// Evaluates an access program's values and guards for one launch, lazily and with memoization.
#pragma once

#include "analysis/inference/arithmetic.hpp"
#include "core/shape.hpp"

#include <span>

namespace chorus::inference {

class Evaluator {
public:
    /// `values` holds, by parameter, the bytes of each argument that is passed by value.
    Evaluator(const AccessProgram& program, const Shape& shape,
              std::span<const std::span<const std::byte>> values);
    Evaluator(const Evaluator&) = delete;
    Evaluator& operator=(const Evaluator&) = delete;

    const Linear& value(NodeId id);
    const Knowledge& knowledge(GuardId id);

    Variables& variables() { return state_.variables; }
    std::uint64_t thickening() const { return state_.thickening; }

private:
    /// How many results were memoized at some point, so that later ones can be forgotten.
    struct Mark {
        std::size_t values;
        std::size_t guards;
        std::size_t quotients;
    };

    /// Evaluation runs on the program's thread, so depth and work are bounded. The rest is unknown.
    bool exhausted() const { return depth_ >= 120 || work_left_ == 0; }

    void make_ids(Knowledge& entry);
    Linear id_part(std::uint64_t count, std::int64_t factor = 1);
    Linear compute(const Node& node);
    Linear work_item_function(const Node& node, const Arithmetic& math);
    Linear argument(const Node& node, const Arithmetic& math) const;
    Linear choice(const Node& node, const Arithmetic& math);
    Linear truth(NodeId id, const Arithmetic& math);

    void assume(NodeId condition, bool holds, Knowledge& known);
    void assume_either(const Node& node, bool holds, Knowledge& known);
    void assume_choice(const Node& node, bool holds, Knowledge& known);
    void assume_less(const Node& node, bool holds, Knowledge& known);
    void assume_equal(const Node& node, bool holds, Knowledge& known);
    void count_rounds(GuardId loop);
    void forget_since(Mark mark);

    const AccessProgram& program_;
    const Shape& shape_;
    std::span<const std::span<const std::byte>> arguments_;
    Arithmetic::State state_;

    std::array<Linear, 3> index_;  ///< The global id less the offset.
    std::array<Linear, 3> group_;
    std::array<Linear, 3> local_;

    std::vector<std::optional<Linear>> values_;
    std::vector<std::optional<Knowledge>> guards_;
    std::vector<VariableId> counters_;  ///< By guard.
    SmallVector<NodeId, 64> valued_;
    SmallVector<GuardId, 16> guarded_;
    unsigned depth_ = 0;
    std::size_t work_left_;
};

}  // namespace chorus::inference
