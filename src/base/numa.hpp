/// On a machine with several sockets, a card copies faster from the memory of the socket that it is plugged
/// into.
#pragma once

#include <optional>
#include <string_view>

namespace chorus {

/// The NUMA node of a PCI device such as "0000:3b:00.0". None if the machine has no such information.
std::optional<unsigned> numa_node_of(std::string_view pci_address);

/// While it lives, the pages that the calling thread first touches or pins come from that node if it has
/// room. It does nothing if the user has set a policy of their own, as with numactl.
class PreferredNumaNode {
public:
    explicit PreferredNumaNode(std::optional<unsigned> node);
    PreferredNumaNode(const PreferredNumaNode&) = delete;
    PreferredNumaNode& operator=(const PreferredNumaNode&) = delete;
    ~PreferredNumaNode();

private:
    bool is_set_ = false;
};

}  // namespace chorus
