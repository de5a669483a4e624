/// A driver that ends the process as soon as it is loaded, as one does that does not match its kernel module.
#include <cstdlib>

namespace {

[[gnu::constructor]] void abort_at_loading() {
    std::abort();
}

}  // namespace
