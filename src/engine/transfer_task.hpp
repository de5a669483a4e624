#pragma once

#include "engine/engine_state.hpp"
#include "engine/task.hpp"

namespace chorus {

/// A copy that was asked for. The program's end may lie in several buffers, so the regions need not all name
/// the same two.
struct Transfer {
    enum class Kind : std::uint8_t {
        copy,
        write,  ///< The source is memory that the program holds.
        read,   ///< The target is.
    };

    Kind kind = Kind::copy;
    SmallVector<CopyRegion, 1> regions;
};

class TransferTask final : public Task {
public:
    TransferTask(EngineState& state, Transfer transfer);

    bool plan(Seconds now) override;
    void step_added(const Step& step) override;
    void step_finished(const StepGraph::Node& node, Seconds now) override;
    void rewind() override { unfinished_reads_ = 0; }
    bool seems_finished() const override;
    std::vector<Effect> effects() const override;

private:
    bool reads_source(const Step& step) const;

    EngineState& state_;
    const Transfer transfer_;
    std::size_t unfinished_reads_ = 0;
};

}  // namespace chorus
