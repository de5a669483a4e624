/// The task for a copy that the program asks for: between two buffers, or between a buffer and host memory.
#pragma once

#include "engine/engine_state.hpp"
#include "engine/task.hpp"

namespace chorus {

/// Host memory may span several buffers, so the regions need not all name the same source and target.
struct Transfer {
    enum class Kind : std::uint8_t {
        copy,
        write,  ///< The source is the program's memory.
        read,   ///< The target is the program's memory.
    };

    Kind kind = Kind::copy;
    SmallVector<CopyRegion, 1> regions;
};

class TransferTask final : public Task {
public:
    TransferTask(EngineState& state, Transfer transfer);

    bool plan(Seconds now) override;
    void step_added(Step& step) override;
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
