/// Launching a short kernel takes the host longer than the card takes to run it. So kernel calls that follow
/// each other on a stream are gathered, and a sequence that keeps recurring is launched as one CUDA graph.
/// Arguments and sizes that have changed since the graph's last launch are patched into it.
#pragma once

#include "providers/cuda/context.hpp"

#include <map>
#include <optional>
#include <span>
#include <vector>

namespace chorus::cuda {

struct KernelCall {
    FunctionHandle function = nullptr;
    std::array<unsigned, 3> groups{};
    std::array<unsigned, 3> group_size{};
    unsigned shared_bytes = 0;
    std::vector<std::byte> arguments{};

    bool operator==(const KernelCall&) const = default;
};

/// The stream's context must be current, here and below.
void launch_kernel(const KernelCall& call, StreamHandle stream);

class GraphReplayer {
public:
    GraphReplayer(Context::Pointer context, StreamHandle stream)
        : context_(std::move(context)), stream_(stream) {}

    /// The call may be held until `flush`. `module` owns its function, and must live until then.
    void add(const KernelCall& call, std::weak_ptr<const void> module);
    /// Call before anything else is put on the stream.
    void flush();
    void drop_held() noexcept { functions_.clear(); }

private:
    /// A chain of kernel nodes, which run on the part of the card whose context made them. It keeps its
    /// modules loaded, so that no other function gets one of its handles.
    struct Graph {
        std::vector<std::shared_ptr<const void>> modules;
        std::vector<KernelCall> calls;
        std::vector<NodeHandle> nodes{};
        Owned<GraphHandle> definition{};
        Owned<ExecutableHandle> executable{};
    };

    struct Sequence {
        unsigned occurrences = 0;
        std::optional<Graph> graph{};
    };

    std::span<const KernelCall> held() const { return std::span(calls_).first(functions_.size()); }
    Graph build() const;
    void patch(Graph& graph) const;
    const Graph* graph_for_held();

    const Context::Pointer context_;
    StreamHandle stream_;
    std::vector<FunctionHandle> functions_;  ///< Of the calls that are held.
    // These two begin with the same calls. Their further entries are kept for their memory.
    std::vector<KernelCall> calls_;
    std::vector<std::weak_ptr<const void>> modules_;

    std::map<std::vector<FunctionHandle>, Sequence> sequences_;
    bool is_refused_ = false;  ///< The driver has failed to build or to patch a graph.
};

}  // namespace chorus::cuda
