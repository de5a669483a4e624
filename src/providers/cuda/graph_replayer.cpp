#include "providers/cuda/graph_replayer.hpp"

#include "base/error.hpp"
#include "core/tuning.hpp"

namespace chorus::cuda {
namespace {

/// A call as the driver takes it. The driver only reads the arguments, and copies them.
class DriverCall {
public:
    explicit DriverCall(const KernelCall& call)
        : size_(call.arguments.size()),
          // NOLINTNEXTLINE(performance-no-int-to-ptr): CUDA's tags for the arguments' bytes and their size
          packed_{reinterpret_cast<const void*>(1), call.arguments.data(), reinterpret_cast<const void*>(2),
                  &size_, nullptr},
          node_{call.function, call.groups, call.group_size, call.shared_bytes, nullptr, packed_.data()} {}
    DriverCall(const DriverCall&) = delete;
    DriverCall& operator=(const DriverCall&) = delete;
    ~DriverCall() = default;

    const KernelNode* node() const { return &node_; }

private:
    const std::size_t size_;
    const std::array<const void*, 5> packed_;
    const KernelNode node_;
};

}  // namespace

void launch_kernel(const KernelCall& call, StreamHandle stream) {
    const DriverCall given(call);
    check(api().cuLaunchKernel(call.function, call.groups[0], call.groups[1], call.groups[2],
                               call.group_size[0], call.group_size[1], call.group_size[2], call.shared_bytes,
                               stream, nullptr, given.node()->packed_arguments),
          "launching a kernel");
}

void GraphReplayer::add(const KernelCall& call, std::weak_ptr<const void> module) {
    calls_.resize(tuning::most_replayed);
    modules_.resize(calls_.size());
    calls_[functions_.size()] = call;
    modules_[functions_.size()] = std::move(module);
    functions_.push_back(call.function);
    if (functions_.size() == calls_.size()) flush();
}

void GraphReplayer::flush() {
    const std::span<const KernelCall> calls = held();
    const Graph* const graph =
        is_refused_ || calls.size() < tuning::least_kernels_per_graph ? nullptr : graph_for_held();
    drop_held();
    if (graph != nullptr)
        return check(api().cuGraphLaunch(graph->executable.get(), stream_), "launching a graph of kernels");
    for (const KernelCall& call : calls) launch_kernel(call, stream_);
}

GraphReplayer::Graph GraphReplayer::build() const {
    const auto modules = std::span(modules_).first(held().size());
    Graph graph{{modules.begin(), modules.end()}, {held().begin(), held().end()}};
    graph.definition =
        context_->make<GraphHandle>("making a graph", api().cuGraphDestroy, api().cuGraphCreate, 0U);
    for (const KernelCall& call : held()) {
        NodeHandle node = nullptr;
        const bool is_first = graph.nodes.empty();
        check(api().cuGraphAddKernelNode(&node, graph.definition.get(),
                                         is_first ? nullptr : &graph.nodes.back(), is_first ? 0 : 1,
                                         DriverCall(call).node()),
              "adding a kernel to a graph");
        graph.nodes.push_back(node);
    }
    graph.executable = context_->make<ExecutableHandle>("instantiating a graph", api().cuGraphExecDestroy,
                                                        api().cuGraphInstantiateWithFlags,
                                                        graph.definition.get(), std::uint64_t{0});
    return graph;
}

/// A patch does not affect the graph's launches that are already on the stream.
void GraphReplayer::patch(Graph& graph) const {
    for (std::size_t index = 0; index < graph.calls.size(); ++index) {
        if (graph.calls[index] == calls_[index]) continue;
        graph.calls[index] = calls_[index];
        check(api().cuGraphExecKernelNodeSetParams(graph.executable.get(), graph.nodes[index],
                                                   DriverCall(calls_[index]).node()),
              "patching a graph");
    }
}

/// Null if the calls are to be launched one by one. If a call is at fault, that then reports it.
const GraphReplayer::Graph* GraphReplayer::graph_for_held() try {
    // CUDA keeps a graph that is destroyed until its launches have ended.
    if (sequences_.size() >= tuning::most_graphs && !sequences_.contains(functions_)) sequences_.clear();
    Sequence& sequence = sequences_[functions_];
    if (!sequence.graph && ++sequence.occurrences >= tuning::sequences_to_build_graph)
        sequence.graph = build();
    if (!sequence.graph) return nullptr;
    patch(*sequence.graph);
    return &*sequence.graph;
} catch (const Error&) {
    is_refused_ = true;
    return nullptr;
}

}  // namespace chorus::cuda
