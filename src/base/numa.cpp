#include "base/numa.hpp"

#include "base/files.hpp"
#include "base/text.hpp"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <limits>

namespace chorus {

std::optional<unsigned> numa_node_of(std::string_view pci_address) {
    const auto text = try_read_file(std::filesystem::path("/sys/bus/pci/devices") / pci_address / "numa_node",
                                    64 * kibibyte);
    return text ? parse_number<unsigned>(trim(*text)) : std::nullopt;  // Linux writes -1 for none
}

PreferredNumaNode::PreferredNumaNode(std::optional<unsigned> node) {
    constexpr unsigned mask_bits = std::numeric_limits<unsigned long>::digits;
    int policy = MPOL_DEFAULT;
    if (!node || *node >= mask_bits ||
        ::syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL) != 0 || policy != MPOL_DEFAULT)
        return;
    const unsigned long mask = 1UL << *node;
    is_set_ = ::syscall(SYS_set_mempolicy, MPOL_PREFERRED, &mask, mask_bits + 1UL) == 0;
}

PreferredNumaNode::~PreferredNumaNode() {
    if (is_set_) ::syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0UL);
}

}  // namespace chorus
