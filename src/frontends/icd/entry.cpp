#include "frontends/icd/entry.hpp"

#include "base/log.hpp"

#include <new>

namespace chorus::icd {

cl_int current_status() noexcept {
    try {
        throw;
    } catch (const ApiError& refusal) {
        return refusal.status;
    } catch (const std::bad_alloc&) {
        return CL_OUT_OF_HOST_MEMORY;
    } catch (const std::exception& error) {
        Log::write(error.what());
        return CL_OUT_OF_RESOURCES;
    }
}

const cl_icd_dispatch& dispatch_table() {
    static const cl_icd_dispatch table = [] {
        cl_icd_dispatch filled{};
        for (const auto add :
             {add_platform_functions, add_device_functions, add_context_functions, add_queue_functions,
              add_event_functions, add_memory_functions, add_image_functions, add_sampler_functions,
              add_transfer_functions, add_map_functions, add_program_functions, add_kernel_functions,
              add_launch_functions, add_absent_functions}) {
            add(filled);
        }
        return filled;
    }();
    return table;
}

}  // namespace chorus::icd
